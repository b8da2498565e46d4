"""A method's options, which are the keyword-only parameters of its `train`."""

import inspect
import json
import typing
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from nfr_jax.common.errors import InputError, unknown
from nfr_jax.model.registry import Method

_KINDS = (bool, int, float, str, tuple)


def options_of(method: Method) -> dict[str, tuple[Any, type]]:
    """Every option's default and type. The type is `object` if it cannot be inferred."""
    try:
        hints = typing.get_type_hints(method.kind.train)
    except NameError:  # an annotation names something that is imported for type checkers only
        hints = {}
    found = {}
    for name, parameter in inspect.signature(method.kind.train).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            if parameter.default is parameter.empty:
                raise InputError(f"The option {name} of {method.name} needs a default.")
            found[name] = parameter.default, _kind(hints.get(name), parameter.default)
    return found


def resolve_options(method: Method, options: Mapping[str, Any]) -> dict[str, Any]:
    """The method's defaults updated with `options`, after checking names, types and values."""
    known = options_of(method)
    resolved = {name: default for name, (default, _) in known.items()}
    for name, given in options.items():
        if name not in known:
            raise unknown(f"option of {method.name}", name, known)
        value = given.item() if isinstance(given, np.generic) else given
        value, (default, kind) = tuple(value) if isinstance(value, list) else value, known[name]
        allowed = (int, float) if kind is float else kind
        if not (value is default or isinstance(value, allowed) or is_code(value)):
            raise InputError(f"{name} must be of type {kind.__name__}, not {value!r}.")
        resolved[name] = value
    try:
        json.dumps(recorded(resolved))
    except TypeError as error:  # a model file could not hold it
        raise InputError(f"Options are numbers, text, tuples or functions: {error}.") from None
    method.kind.check_options(resolved)
    return resolved


def check_ranges(options: Mapping[str, Any], **ranges: tuple[float, float]) -> None:
    """Refuses a number in `options` that lies outside its range. Other values are passed over."""
    for name, (low, high) in ranges.items():
        for value in jax.tree.leaves(options.get(name)):
            if not (callable(value) or isinstance(value, int | float) and low <= value <= high):
                raise InputError(f"{name} must be from {low:,g} to {high:,g}, not {value!r}.")


def is_code(value: Any) -> bool:
    """Whether a value holds functions, as Optax's optimisers and schedules do."""
    return any(map(callable, jax.tree.leaves(value)))


def recorded(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as models and results keep them. Only `train` gets those that are code."""
    return {name: "custom" if is_code(value) else value for name, value in options.items()}


def _kind(hint: Any, default: Any) -> type:
    for candidate in (hint, *typing.get_args(hint), type(default)):
        if (kind := typing.get_origin(candidate) or candidate) in _KINDS:
            return kind
    return object
