"""Derives the randomness of each purpose from a run's one seed."""

import hashlib
import json
from typing import Any

import jax
import numpy as np


def digest(value: Any, convert: Any = None) -> str:
    """SHA-256 of anything that JSON can hold. `convert` is called on what it cannot."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=convert).encode()).hexdigest()


def derived_seed(seed: int, *purpose: Any) -> int:
    """A 31-bit seed for one purpose, unrelated to that of any other."""
    return int(digest([seed, *purpose])[:8], 16) >> 1


def derived_rng(seed: int, *purpose: Any) -> np.random.Generator:
    """A NumPy generator for one purpose."""
    return np.random.default_rng(derived_seed(seed, *purpose))


def derived_key(seed: int, *purpose: Any) -> jax.Array:
    """A JAX key for one purpose."""
    words = derived_rng(seed, *purpose).integers(2**32, size=2, dtype=np.uint32)
    return jax.random.wrap_key_data(jax.numpy.asarray(words))
