"""Saves each finished step of a run (a *stage*) on disk, so that the run can resume."""

import dataclasses
import functools
import hashlib
import sys
import threading
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from nfr_jax.common.atomic import atomic_write
from nfr_jax.common.downloads import file_digest
from nfr_jax.common.errors import PACKAGE, is_users, reading
from nfr_jax.experiments import results
from nfr_jax.experiments.provenance import versions
from nfr_jax.experiments.seeds import digest
from nfr_jax.model.base import Model
from nfr_jax.model.registry import Method, load


class Stages:
    """A folder of results. Each is named by a digest of the data, settings and code behind it.

    The code is the package's source, less the methods that a stage does not use, and the source of
    the classes and functions among its inputs.
    """

    def __init__(self, workdir: Path) -> None:
        apart = {*PACKAGE.glob("methods/[!_]*.py"), *PACKAGE.glob("report/*.py")}
        shared = _sources(set(PACKAGE.rglob("*.py")) - apart)
        self._context = [versions(), jax.default_backend(), shared]
        self._folder, self._run = workdir / "stages", uuid.uuid4().hex
        self._code = functools.cache(self._source_of)  # a file may be edited during the run
        self._fitting: dict[Path, threading.Lock] = {}

    def result(self, inputs: Any, kind: Any, compute: Callable[[], Any]) -> Any:
        """The stored record of a stage, computed first if need be."""
        path = self.path(inputs, ".json")
        if not path.exists():
            text = results.as_json(compute())
            with atomic_write(path) as file:
                file.write(text.encode())
        with reading(path, "a finished stage, which is safe to delete"):
            return results.from_json(path.read_bytes(), kind)

    def model(self, inputs: Any, method: Method, fit: Callable[[], Model]) -> Model:
        """The stored model of a stage, fitted first if need be."""
        path = self.path([method, inputs], ".npz")
        with self._fitting.setdefault(path, threading.Lock()):  # folds may share a model
            if not path.exists():
                fit().save(path)
        return load(path, method)

    def path(self, inputs: Any, suffix: str) -> Path:
        """The file of the stage that has these inputs."""
        return self._folder / (digest([self._context, inputs], self._described)[:32] + suffix)

    def _described(self, value: Any) -> Any:
        if isinstance(value, type):
            return list(map(self._code, value.mro()[:-1]))
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, np.ndarray):
            return hashlib.sha256(value.tobytes()).hexdigest()
        if hasattr(value, "digest"):
            return value.digest()
        return vars(value) if dataclasses.is_dataclass(value) else self._code(value)

    def _source_of(self, code: Any) -> Any:
        """Identifies a class or function by its source, or else for this run alone.

        One that is made in a notebook, a script or a function may depend on any variable there.
        """
        name, module = getattr(code, "__qualname__", "<>"), sys.modules.get(code.__module__)
        file = getattr(module, "__file__", None)
        if not file or "<" in name or code.__module__ == "__main__":
            return [self._run, id(code)]
        files = {file}
        if is_users(file):  # it may use any other file of the user's
            loaded = (vars(one).get("__file__") for one in list(sys.modules.values()) if one)
            files |= set(filter(is_users, filter(None, loaded)))
            files |= set(Path(file).parent.glob("*.py"))
        return [name, _sources(map(Path, files))]


def _sources(files: Iterable[Path]) -> str:
    return digest(sorted({file_digest(file) for file in files if file.is_file()}))
