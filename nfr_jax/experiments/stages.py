"""Saves each finished step of a run (a *stage*) on disk, so that the run can resume."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from nfr_jax.atomic import atomic_write
from nfr_jax.errors import reading
from nfr_jax.experiments import results
from nfr_jax.experiments.provenance import versions
from nfr_jax.model.base import Model
from nfr_jax.model.registry import Method, load

T = TypeVar("T")


def digest(value: Any) -> str:
    """SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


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


@dataclasses.dataclass(frozen=True)
class Stages:
    """A folder of results. Each is named by a digest of the data, settings and code behind it."""

    folder: Path
    context: str

    @classmethod
    def open(cls, workdir: Path) -> "Stages":
        """The stages in `workdir` that match the current library versions and kind of device."""
        return cls(workdir / "stages", digest([versions(), jax.default_backend()]))

    def result(self, inputs: Any, kind: type[T], compute: Callable[[], T]) -> T:
        """The stored record of a stage, computed first if need be."""
        path = self._path(inputs, ".json")
        if not path.exists():
            text = results.as_json(compute())
            with atomic_write(path) as file:
                file.write(text.encode())
        with reading(path, "a finished stage, which is safe to delete"):
            return results.from_json(path.read_bytes(), kind)

    def model(self, inputs: Any, method: Method, fit: Callable[[], Model]) -> Model:
        """The stored model of a stage, fitted first if need be."""
        path = self._path(inputs, ".npz")
        if not path.exists():
            fit().save(path)
        return load(path, method)

    def _path(self, inputs: Any, suffix: str) -> Path:
        return self.folder / (digest([self.context, inputs])[:32] + suffix)
