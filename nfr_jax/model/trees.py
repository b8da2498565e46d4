"""A model's parameters: arrays in nested dicts, lists and tuples."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import jax
import numpy as np

from nfr_jax.errors import InputError

Params = Mapping[str, Any]


@jax.tree_util.register_pytree_with_keys_class
class ReadOnlyDict(dict):
    """A dict that refuses changes. Flax and JAX take it where they take a dict."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A model is immutable: make another with dataclasses.replace.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple:
        return type(self), (dict(self),)

    def tree_flatten_with_keys(self) -> tuple[list, tuple]:
        keys = tuple(sorted(self))
        return [(jax.tree_util.DictKey(key), self[key]) for key in keys], keys

    @classmethod
    def tree_unflatten(cls, keys: tuple, values: Any) -> "ReadOnlyDict":
        return cls(zip(keys, values, strict=True))


def frozen(params: Params) -> Params:
    """A read-only NumPy copy. Values that JAX is tracing stay as they are."""
    if not isinstance(params, Mapping):
        raise InputError(f"Parameters must be a dict of arrays, not {type(params).__name__}.")
    return _mapped(_frozen_array, params, "")


def flattened(params: Params) -> dict[str, np.ndarray]:
    """Every array under its path, such as "dense/0/kernel"."""
    arrays: dict[str, np.ndarray] = {}

    def add(path: str, array: Any) -> None:
        if path in arrays:
            raise InputError(f"Two parameters have the path {path!r}.")
        arrays[path] = np.asarray(array)

    _mapped(add, params, "")
    return arrays


def outline(node: Any) -> Any:
    """The nesting without its arrays, in a form that JSON keeps."""
    if isinstance(node, Mapping):
        return {"dict": [[key, outline(child)] for key, child in node.items()]}
    if type(node) in (list, tuple):
        return {type(node).__name__: list(map(outline, node))}
    return None if node is None else "array"


def nested(shape: Any, arrays: Mapping[str, np.ndarray]) -> Params:
    """Rebuilds the parameters from the results of `outline` (as `shape`) and `flattened`."""

    def empty(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        ((kind, children),) = node.items()
        if kind == "dict":
            return {key: empty(child) for key, child in children}
        return (tuple if kind == "tuple" else list)(map(empty, children))

    return _mapped(lambda path, _: arrays[path], empty(shape), "")


def _mapped(function: Callable[[str, Any], Any], node: Any, path: str) -> Any:
    def child(key: Any, value: Any) -> Any:
        return _mapped(function, value, f"{path}/{key}" if path else str(key))

    if isinstance(node, Mapping):
        return ReadOnlyDict({key: child(key, value) for key, value in node.items()})
    if type(node) in (list, tuple) and not all(map(np.isscalar, node)):
        return type(node)(child(*item) for item in enumerate(node))
    return None if node is None else function(path, node)


def _frozen_array(path: str, value: Any) -> Any:
    leaves = jax.tree.leaves(value)
    if len(leaves) == 1 and getattr(value, "shape", None) is not None:
        value = leaves[0]  # a Flax variable wraps its array
    if isinstance(value, jax.core.Tracer):
        return value
    try:
        array = np.array(value)
    except (TypeError, ValueError):
        array = np.array(None)
    if array.dtype.kind not in "biufcSU" or hasattr(value, "_fields"):
        raise InputError(
            f"The parameter {path!r} is a {type(value).__name__}. Parameters are arrays of "
            "NumPy's types, in dicts, lists and tuples."
        )
    array.flags.writeable = False
    return array
