"""Finds a method: one of the package's by name, or the caller's own class, module or file."""

import dataclasses
import os
from types import ModuleType
from typing import IO, Any

from nfr_jax.common import plugins
from nfr_jax.common.atomic import PathLike
from nfr_jax.common.errors import InputError
from nfr_jax.model import model_file
from nfr_jax.model.base import Model

PACKAGE = "nfr_jax.methods"


@dataclasses.dataclass(frozen=True)
class Method:
    """A `Model` subclass under the name that results and model files give it."""

    name: str
    kind: type[Model]
    outside: bool = False  # whether it comes from outside `nfr_jax.methods`


MethodLike = PathLike | type[Model] | ModuleType | Method


def method_names() -> list[str]:
    """The names of the files in `nfr_jax.methods`, including any that you add."""
    return plugins.names(PACKAGE)


def find_method(method: MethodLike) -> Method:
    """The method that a name, a class, a module, a module's name or a `.py` file stands for."""
    if isinstance(method, Method):
        return method
    if isinstance(method, type):
        if not issubclass(method, Model):
            raise InputError(f"{method.__name__} is no method: it must subclass nfr_jax.Model.")
        package, _, name = method.__module__.rpartition(".")
        if package == PACKAGE and name in method_names() and find_method(name).kind is method:
            return Method(name, method)
        return Method(method.__name__.lower(), method, outside=True)
    module = (
        method if isinstance(method, ModuleType) else plugins.find(PACKAGE, "method", str(method))
    )
    package, _, name = module.__name__.rpartition(".")
    return Method(name, _class_in(module, name), outside=package != PACKAGE)


def load(path: PathLike | IO[bytes], method: MethodLike | None = None) -> Model:
    """The model that `model.save` wrote.

    Args:
        path: the file, or a binary file object.
        method: its method, if that is from outside the package. A file never chooses code to run.
    """
    stream: Any = None
    if not isinstance(path, str | os.PathLike):
        path, stream = "the given stream", path
    fields = model_file.read(path, stream)
    name, outside = fields["method"], fields["extras"].outside
    if method is None:
        if outside or name not in method_names():
            raise InputError(
                f"{path} needs the method {name!r}, which is not in the package. Supply it: "
                "load(path, method=...), or --config.method=FILE.py."
            )
        return find_method(name).kind(**fields)
    given = find_method(method)
    if (given.kind.__name__ != outside) if outside else (given.name != name):
        raise InputError(f"{path} was fitted by {outside or name}, not by {given.name}.")
    return given.kind(**fields)


def _class_in(module: ModuleType, name: str) -> type[Model]:
    """The module's `METHOD`, or else the only `Model` subclass that it defines."""
    named = [module.METHOD] if hasattr(module, "METHOD") else None
    values = named or {
        value
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
    }
    classes = [value for value in values if isinstance(value, type) and issubclass(value, Model)]
    if len(classes) != 1:
        raise InputError(f"{name} must set METHOD to its subclass of nfr_jax.Model.")
    return classes[0]
