"""Finished stages on disk, so that a run resumes where it stopped."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import nfr_jax
from nfr_jax.atomic import atomic_write
from nfr_jax.errors import InputError
from nfr_jax.experiments.provenance import versions
from nfr_jax.model.base import Model
from nfr_jax.model.registry import load

COMPUTING = ("core", "enlargement", "evaluation", "experiments", "matching", "methods", "model")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def derived_seed(seed: int, *purpose: Any) -> int:
    """A 31-bit seed for one purpose, unrelated to that of any other."""
    return int(_digest([seed, *purpose])[:8], 16) >> 1


def derived_rng(seed: int, *purpose: Any) -> np.random.Generator:
    """A NumPy generator for one purpose."""
    return np.random.default_rng(derived_seed(seed, *purpose))


def derived_key(seed: int, *purpose: Any) -> jax.Array:
    """A JAX key for one purpose."""
    words = derived_rng(seed, *purpose).integers(2**32, size=2, dtype=np.uint32)
    return jax.random.wrap_key_data(jax.numpy.asarray(words))


@dataclasses.dataclass(frozen=True)
class Stages:
    """A folder of results, each named by a digest of everything that it depends on."""

    folder: Path
    context: str

    @classmethod
    def open(cls, workdir: Path, *shared: Any) -> "Stages":
        """Stages that depend on `shared`, on the libraries, and on the code: forks edit it."""
        package = Path(nfr_jax.__file__).parent
        files = [file for part in COMPUTING for file in sorted((package / part).rglob("*.py"))]
        code = [file.read_text("utf-8") for file in (*files, *sorted(package.glob("*.py")))]
        return cls(workdir / "stages", _digest([shared, code, versions(), jax.default_backend()]))

    def result(self, name: Any, compute: Callable[[], Any]) -> Any:
        """The stored JSON value of a stage, computed first if need be."""
        path = self._path(name, ".json")
        if not path.exists():
            text = json.dumps(compute())
            with atomic_write(path) as file:
                file.write(text.encode())
        try:
            return json.loads(path.read_bytes())
        except ValueError:
            raise InputError(f"{path} is damaged. Delete it and run again.") from None

    def model(self, name: Any, fit: Callable[[], Model]) -> Model:
        """The stored model of a stage, fitted first if need be."""
        path = self._path(name, ".npz")
        if not path.exists():
            fit().save(path)
        return load(path)

    def _path(self, name: Any, suffix: str) -> Path:
        return self.folder / (_digest([self.context, name])[:32] + suffix)
