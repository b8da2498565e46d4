"""Positive and negative templates, and their comparison (sections 3.1 and 3.2).

A template has L entries, or symbols, each of which is a bin number from 0 to k - 1.

Every function works under `jit` and `vmap`. Those that need no random key also take NumPy arrays
and then compute in NumPy, which sorts faster and does not copy secret values to a device.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common.errors import InputError

Array = Any  # a JAX or NumPy array

MAX_BINS = 16


def check_bins(bins: int) -> None:
    """Raises `InputError` unless 3 <= k <= 16. Two bins hide nothing, and 17 overflow four bits."""
    if bins == 2:
        raise InputError("bins=2 hides nothing: the negative is the complement. Use 3 or more.")
    if not isinstance(bins, int | np.integer) or not 3 <= bins <= MAX_BINS:
        raise InputError(f"bins must be a whole number from 3 to {MAX_BINS}, not {bins!r}.")


def bin_edges(enlarged: Array, bins: int) -> Array:
    """The (k - 1, L) edges that split each feature into k equally full bins (section 3.1.2).

    `enlarged` holds (n, L) enlarged training embeddings. Edge j is their j / k quantile.
    """
    check_bins(bins)
    ordered = enlarged.__array_namespace__().sort(enlarged.T, axis=-1).T
    position = np.arange(1, bins) * (len(enlarged) - 1) / bins
    return (ordered[np.floor(position).astype(int)] + ordered[np.ceil(position).astype(int)]) / 2


def discretise(enlarged: Array, edges: Array) -> Array:
    """The positive template: for each feature, the number of its edges that it exceeds.

    Maps (..., L) features and (k - 1, L) edges to (..., L) uint8. Equal edges leave a bin empty.
    """
    return sum((enlarged > edge).astype(np.uint8) for edge in edges)


def negate(positive: Array, draws: Array) -> Array:
    """The negative template (section 3.1.3): each entry is a bin other than the positive one.

    An entry is `draw` if draw < positive, and `draw + 1` otherwise. So draws that are uniform on
    0..k-2 choose uniformly among the other k - 1 bins.
    """
    return draws + (draws >= positive)


def digits(words: Array, base: int, count: int) -> Array:
    """The lowest `count` digits of each integer in `base`, as one flat uint8 array.

    The lowest digit of every integer comes first, then the second digit of every one, and so on.
    """
    places = []
    for _ in range(count):
        rest = words // base
        places.append((words - rest * base).astype(np.uint8))
        words = rest
    return words.__array_namespace__().concat(places)


def keyed_draws(key: jax.Array, length: int, bins: int) -> jax.Array:
    """`length` random draws on 0..k-2 for `negate`. Anyone with the key can repeat them.

    Keep the key secret: the draws let an attacker undo the negation.
    """
    base = bins - 1
    # Random bits are the main cost, so each 32-bit word supplies several draws. If the base is not
    # a power of two, 16 bits are left unused to keep the modulo bias under 2**-16.
    count = int((32 if base & (base - 1) == 0 else 16) / np.log2(base))
    words = jax.random.bits(key, (-(-length // count),), jnp.uint32)
    # Without the barrier, a GPU would generate a word again for each of its digits.
    powers = np.uint32(base) ** np.arange(count, dtype=np.uint32)[:, None]
    words = jax.lax.optimization_barrier(words)
    if base & (base - 1) == 0:
        return (
            (words >> np.log2(powers).astype(np.uint32) & base - 1)
            .astype(np.uint8)
            .ravel()[:length]
        )
    return digits(words, base, count)[:length]


def nhd(positive: ArrayLike, negative: ArrayLike) -> Array:
    """The normalised Hamming distance (equation 1): the fraction of entries that differ.

    A higher value means a better match, since a probe should avoid its own negative template.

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
    """`count / length` rounded to the nearest float32, so that all scoring code agrees exactly."""
    divisor: Array = np.float32(length)
    if isinstance(count, jax.Array):  # XLA would multiply by a rounded 1 / L
        divisor = jax.lax.optimization_barrier(jnp.full(count.shape, divisor))
    return count.astype(np.float32) / divisor
