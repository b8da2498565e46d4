"""Finds the one-file extensions of a package: methods, attackers and data sources."""

import importlib
import pkgutil
from types import ModuleType

from nfr_jax.errors import unknown


def names(package: str) -> list[str]:
    """The modules of `package`, less those whose name starts with an underscore."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return sorted(module.name for module in modules if not module.name.startswith("_"))


def find(package: str, kind: str, name: str) -> ModuleType:
    """Imports the module `name` of `package`; `kind` is what an error calls it."""
    if name not in names(package):
        raise unknown(kind, name, names(package))
    return importlib.import_module(f"{package}.{name}")
