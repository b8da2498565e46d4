"""Imports methods, attackers and data sources by name, from a package or from a user's file."""

import contextlib
import hashlib
import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from nfr_jax.errors import InputError, brief, unknown


def names(package: str) -> list[str]:
    """The sorted names of the modules in `package`, except those that start with an underscore."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return sorted(module.name for module in modules if not module.name.startswith("_"))


def find(package: str, kind: str, name: str) -> ModuleType:
    """Imports the module `name` of `package`. Errors call it a `kind`, such as "data source"."""
    if name not in names(package):
        raise unknown(kind, name, names(package))
    with _importing(f"the {kind} {name}"):
        return importlib.import_module(f"{package}.{name}")


def find_outside(place: str) -> ModuleType | None:
    """Imports a `.py` file, or a module by its name. None if there is no such module."""
    with _importing(place):
        if place.endswith(".py"):
            return _from_file(Path(place).expanduser().resolve())
        parts = place.split(".")
        if all(map(str.isidentifier, parts)) and importlib.util.find_spec(parts[0]):
            return importlib.import_module(place)
    return None


def _from_file(path: Path) -> ModuleType:
    """Imports a file under a name that is hashed from its path and content.

    So it cannot shadow another module, and an edited file is imported afresh.
    """
    source = path.read_bytes()
    name = f"file_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}.{path.stem}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@contextlib.contextmanager
def _importing(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # somebody else's code may raise anything
        raise InputError(f"Cannot import {what}. {type(error).__name__}: {brief(error)}") from error
