"""A model's parameters: read-only arrays in nested dicts, lists and tuples."""

from collections.abc import Mapping
from typing import Any, NoReturn

import jax
import numpy as np

from nfr_jax.common.errors import InputError

Params = Mapping[str, Any]


class ReadOnlyDict(dict):
    """A dict that refuses changes. Flax and JAX take it where they take a dict."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A model is immutable: make another with dataclasses.replace.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple:
        return type(self), (dict(self),)


jax.tree_util.register_pytree_with_keys(
    ReadOnlyDict,
    lambda node: ([(jax.tree_util.DictKey(k), node[k]) for k in sorted(node)], (*sorted(node),)),
    lambda keys, values: ReadOnlyDict(zip(keys, values, strict=True)),
)


def frozen(node: Any, path: str = "") -> Any:
    """A read-only NumPy copy. Values that JAX is tracing stay as they are."""
    if isinstance(node, Mapping):
        return ReadOnlyDict({key: frozen(child, f"{path}/{key}") for key, child in node.items()})
    if not path:
        raise InputError(f"Parameters must be a dict of arrays, not {type(node).__name__}.")
    if type(node) in (list, tuple) and not all(map(np.isscalar, node)):
        return type(node)(frozen(child, f"{path}/{n}") for n, child in enumerate(node))
    if hasattr(node, "shape"):
        (node,) = jax.tree.leaves(node)  # a Flax variable wraps its array
    if node is None or isinstance(node, jax.core.Tracer):
        return node
    if hasattr(node, "_fields") or (array := np.array(node)).dtype.kind not in "biufcSU":
        raise InputError(
            f"The parameter {path[1:]!r} is a {type(node).__name__}. Parameters are arrays of "
            "NumPy's types, in dicts, lists and tuples."
        )
    array.flags.writeable = False
    return array


def path_name(path: tuple) -> str:
    """A leaf's path as text, such as "dense/0/kernel"."""
    return jax.tree_util.keystr(path, simple=True, separator="/")


def flattened(params: Params) -> dict[str, np.ndarray]:
    """Every array under its `path_name`."""
    leaves = jax.tree.leaves_with_path(params)
    if len(arrays := {path_name(path): np.asarray(leaf) for path, leaf in leaves}) < len(leaves):
        raise InputError("Two parameters have the same path. Keep '/' out of their names.")
    return arrays
