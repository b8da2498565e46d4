"""Random draws for references.

With a key, row i of a call draws from `fold_in(key, i)`, and repeats exactly. Without one, every
bit comes from the operating system's generator, so that there is no seed to guess or to steal.

Under a JAX transformation the draws are JAX arrays and need a key. Otherwise they are NumPy's.
"""

import functools
import math
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri

from nfr_jax.common import batching
from nfr_jax.common.errors import InputError
from nfr_jax.core.templates import Array, digits, keyed_draws

Key = jax.Array | None


def check_key(key: Key) -> None:
    """Refuses what is not a JAX key, such as a bare seed."""
    if key is not None and (not hasattr(key, "dtype") or np.shape(key) not in ((), (2,))):
        raise InputError("key must be None, or a key such as jax.random.key(0).")


def substream(key: Key, number: int) -> Key:
    """Derived key `number`. It is independent of the keys that rows draw from `key`."""
    return None if key is None else jax.random.fold_in(key, np.uint32(2**32 - 1 - number))


def draws(key: Key, rows: slice, length: int, bins: int) -> Array:
    """The random draws for negation: (rows, length) uint8, uniform from 0 to k - 2."""
    if key is not None:
        return _keyed(key, rows, keyed_draws, length, bins)
    return _system_digits((rows.stop - rows.start) * length, bins - 1).reshape(-1, length)


def uniform(key: Key, count: int, width: int) -> Array:
    """(count, width) float32, uniform inside the open interval from 0 to 1."""
    return _from_words(_to_uniform, key, count, width)


def normal(key: Key, count: int, width: int) -> Array:
    """(count, width) float32 from the standard normal distribution."""
    return _from_words(_to_normal, key, count, width)


@jax.jit
def _to_uniform(words: jax.Array) -> jax.Array:
    return ((words >> 9).astype(jnp.float32) + 0.5) / 2**23  # more bits could round up to 1


@jax.jit
def _to_normal(words: jax.Array) -> jax.Array:
    # float32 is coarse near 1, so the upper half mirrors the lower one.
    lower = ndtri((jnp.minimum(words, ~words).astype(jnp.float32) + 0.5) / 2.0**32)
    return jnp.where(words < ~words, lower, -lower)


def _from_words(convert: Callable, key: Key, count: int, width: int) -> Array:
    if key is None:
        words = np.frombuffer(_system_bytes(4 * count * width), np.uint32).reshape(count, width)
    else:
        words = _keyed(key, slice(0, count), jax.random.bits, (width,), jnp.uint32)
    return convert(words) if batching.tracing() else batching.by_rows(convert, words, 4096)


def _system_bytes(count: int) -> bytes:
    if batching.tracing():  # the bytes would be compiled in, and every call would use the same ones
        raise InputError("Under jit, vmap or grad, random templates need a key: pass one.")
    return os.urandom(count)


def _system_digits(count: int, base: int) -> np.ndarray:
    """`count` uniform digits from 0 to `base` - 1, from the operating system's generator.

    Each byte gives several digits. Bytes from the last multiple of base ** places upwards are
    rejected, since they would bias the digits.
    """
    places = max(places for places in range(1, 9) if base**places <= 256)
    rejected = bytes(range(256 - 256 % base**places, 256))
    needed, kept = math.ceil(count / places), b""
    while len(kept) < needed:
        fresh = _system_bytes((needed - len(kept)) * 256 // (256 - len(rejected)) + 64)
        kept += fresh.translate(None, rejected) if rejected else fresh
    return digits(np.frombuffer(kept, np.uint8, needed), base, places)[:count]


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _rows(key: jax.Array, first: int, count: int, draw: Callable, settings: tuple) -> jax.Array:
    numbers = first + jnp.arange(count)
    return jax.vmap(lambda row: draw(jax.random.fold_in(key, row), *settings))(numbers)


def _keyed(key: jax.Array, rows: slice, draw: Callable, *settings: Any) -> Array:
    count = rows.stop - rows.start
    if batching.tracing():
        return _rows(key, rows.start, count, draw, settings)
    return batching.by_rows(lambda n: _rows(key, n[0], len(n), draw, settings), np.r_[rows])
