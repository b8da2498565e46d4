"""Positive and negative templates, and their comparison (sections 3.1 and 3.2).

Every function works under `jit` and `vmap`. Those that need no key also take NumPy arrays and then
stay on the host, where sorting is faster and secret values need no device copy.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.errors import InputError

Array = Any  # a JAX or NumPy array

MAX_BINS = 16


def check_bins(bins: int) -> None:
    """Refuses a k that hides nothing or does not fit four bit planes."""
    if bins == 2:
        raise InputError("bins=2 hides nothing: the negative is the complement. Use 3 or more.")
    if not isinstance(bins, int | np.integer) or not 3 <= bins <= MAX_BINS:
        raise InputError(f"bins must be a whole number from 3 to {MAX_BINS}, not {bins!r}.")


def bin_edges(enlarged: Array, bins: int) -> Array:
    """The (k - 1, L) quantiles that cut each of L training features into k bins (3.1.2)."""
    check_bins(bins)
    ordered = enlarged.__array_namespace__().sort(enlarged.T, axis=-1).T
    position = np.arange(1, bins) * (len(enlarged) - 1) / bins
    return (ordered[np.floor(position).astype(int)] + ordered[np.ceil(position).astype(int)]) / 2


def discretise(enlarged: Array, edges: Array) -> Array:
    """The positive template: how many edges each feature exceeds. Tied edges leave a bin empty."""
    return sum((enlarged > edge).astype(np.uint8) for edge in edges)


def negate(positive: Array, draws: Array) -> Array:
    """The negative template (3.1.3). Draws uniform on 0..k-2 pick among the k - 1 other bins."""
    return draws + (draws >= positive)


def digits(words: Array, base: int, count: int) -> Array:
    """The lowest `count` digits of each word, as one flat uint8 array."""
    places = []
    for _ in range(count):
        rest = words // base
        places.append((words - rest * base).astype(np.uint8))
        words = rest
    return words.__array_namespace__().concat(places)


def keyed_draws(key: jax.Array, length: int, bins: int) -> jax.Array:
    """One template's draws for `negate`. Whoever has the key can undo the negation."""
    base = bins - 1
    # Random bits dominate the cost, so each word gives several digits. Where the base is no
    # power of two, 16 bits stay unused, which keeps the bias under 2**-16.
    count = int((32 if base & (base - 1) == 0 else 16) / np.log2(base))
    words = jax.random.bits(key, (-(-length // count),), jnp.uint32)
    return digits(words, base, count)[:length]


def nhd(positive: ArrayLike, negative: ArrayLike) -> Array:
    """Equation 1: the share of entries in which two templates differ.

    The last axis holds the L symbols. Any axes before it broadcast, as in NumPy.

    >>> float(nhd([0, 1, 2, 2], [1, 1, 0, 1]))
    0.75
    """
    on_device = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves((positive, negative)))
    xp: Any = jnp if on_device else np
    first, second = xp.asarray(positive), xp.asarray(negative)
    if not first.ndim or first.shape[-1:] != second.shape[-1:] or not first.shape[-1]:
        raise InputError(f"nhd takes two templates of one length: {first.shape}, {second.shape}.")
    return share_of(xp.sum(first != second, axis=-1), first.shape[-1])


def share_of(count: Array, length: int) -> Array:
    """`count` / L as the nearest float32, so that every way of scoring gives the same bits."""
    divisor: Array = np.float32(length)
    if isinstance(count, jax.Array):  # XLA would multiply by a rounded 1 / L
        divisor = jax.lax.optimization_barrier(divisor)
    return count.astype(np.float32) / divisor
