"""A method's options, which are the keyword-only parameters of its `train`."""

import dataclasses
import inspect
import json
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np

from nfr_jax.errors import InputError, unknown
from nfr_jax.model.registry import Method

_KINDS = (bool, int, float, str, tuple)


@dataclasses.dataclass(frozen=True)
class Option:
    """An option's default and type. The type is `object` if it cannot be inferred."""

    default: Any
    kind: type


def options_of(method: Method) -> dict[str, Option]:
    """Every option by name."""
    try:
        hints = typing.get_type_hints(method.kind.train)
    except NameError:  # an annotation names something that is imported for type checkers only
        hints = {}
    found = {}
    for name, parameter in inspect.signature(method.kind.train).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            if parameter.default is parameter.empty:
                raise InputError(f"The option {name} of {method.name} needs a default.")
            found[name] = Option(parameter.default, _kind(hints.get(name), parameter.default))
    return found


def resolve_options(method: Method, options: Mapping[str, Any]) -> dict[str, Any]:
    """The method's defaults updated with `options`, after checking names, types and values."""
    known = options_of(method)
    resolved = {name: option.default for name, option in known.items()}
    for name, given in options.items():
        if name not in known:
            raise unknown(f"option of {method.name}", name, known)
        value = given.item() if isinstance(given, np.generic) else given
        value, kind = tuple(value) if isinstance(value, list) else value, known[name].kind
        allowed = (int, float) if kind is float else kind
        if value is not known[name].default and not isinstance(value, allowed):
            raise InputError(f"{name} must be of type {kind.__name__}, not {value!r}.")
        resolved[name] = value
    try:
        json.dumps(resolved)
    except TypeError as error:  # a model file could not hold it
        raise InputError(
            f"Options of {method.name} are numbers, text or tuples: {error}."
        ) from None
    method.kind.check_options(resolved)
    return resolved


def _kind(hint: Any, default: Any) -> type:
    for candidate in (hint, *typing.get_args(hint), type(default)):
        if (kind := typing.get_origin(candidate) or candidate) in _KINDS:
            return kind
    return object
