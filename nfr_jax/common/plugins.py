"""Imports methods, attackers and data sources: the package's by name, or a user's own."""

import hashlib
import importlib
import importlib.util
import pkgutil
import sys
from pathlib import Path
from types import ModuleType

from nfr_jax.common.errors import unknown, users_code


def names(package: str) -> list[str]:
    """The sorted names of the modules in `package`, except those that start with an underscore."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return sorted(module.name for module in modules if not module.name.startswith("_"))


def find(package: str, kind: str, name: str, known: list[str] | None = None) -> ModuleType:
    """Imports `name`: a module of `package`, a `.py` file, or any other module.

    Errors call it a `kind`, such as "data source", and suggest one of the `known` names.
    """
    with users_code(f"Cannot import the {kind} {name}."):
        if name in names(package):
            return importlib.import_module(f"{package}.{name}")
        if name.endswith(".py"):
            return _from_file(Path(name).expanduser().resolve())
        parts = name.split(".")
        if all(map(str.isidentifier, parts)) and importlib.util.find_spec(parts[0]):
            return importlib.import_module(name)
    raise unknown(kind, name, known or names(package))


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
