"""Sets the keys of a configuration, for keywords in Python and for flags alike."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError, unknown


def dotted(section: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of nested sections with its full key, such as "data.path"."""
    for key, value in section.items():
        name = key if isinstance(key, str) else key.__name__.lower()  # a method's class
        if isinstance(value, Mapping | ConfigDict):
            yield from dotted(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def set_key(config: ConfigDict, key: str, value: Any, parse: Any = None) -> None:
    """Sets a dotted key. If `value` is a flag's text, `parse(text, type)` converts it."""
    if key not in (known := dict(dotted(config))):
        raise unknown("config key", key, known)
    path, _, name = key.rpartition(".")
    section = config[path] if path else config
    kind = section.get_type(name)
    value = parse(value, kind) if parse else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if kind is tuple:
        value = tuple(value) if isinstance(value, list | tuple | range) else (value,)
    elif callable(value) or hasattr(value, "_fields"):  # a class, a schedule or an optimiser
        with section.ignore_type():
            section[name] = value
        return
    try:
        section[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    except TypeError:
        raise InputError(f"{key} must be of type {kind.__name__}, not {value!r}.") from None
