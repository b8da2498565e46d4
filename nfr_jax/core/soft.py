"""NFR with gradients, for training an enlargement for the negative domain.

Binning and negation have no gradient. `soft_bins` replaces a symbol by a probability for each bin,
and `expected_nhd` replaces the random negation by its mean.
"""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from nfr_jax.common.errors import InputError


def soft_bins(enlarged: ArrayLike, edges: ArrayLike, temperature: ArrayLike) -> jax.Array:
    """The probability of each bin for each feature, after adding logistic noise to it.

    A feature v exceeds an edge e with probability sigmoid((v - e) / temperature). A bin's
    probability is that of exceeding its lower edge minus that of exceeding its upper edge. As the
    temperature falls, the result approaches the one-hot code of `discretise`.

    Args:
        enlarged: (..., L) features.
        edges: (k - 1, L), as from `bin_edges`.
        temperature: the scale of the noise, in the units of the features.

    Returns:
        (..., L, k), summing to one along the last axis.

    >>> soft_bins([0.0], [[0.0], [9.0]], temperature=0.1).round(2).tolist()
    [[0.5, 0.5, 0.0]]
    """
    values, cuts = jnp.asarray(enlarged), jnp.asarray(edges)
    if cuts.ndim != 2 or values.shape[-1:] != cuts.shape[1:]:
        raise InputError(f"Edges must be (k - 1, L), not {cuts.shape}, for {values.shape}.")
    above = jax.nn.sigmoid((values[..., None] - cuts.T) / temperature)
    return jnp.diff(-above, prepend=-1.0, append=0.0)


def expected_nhd(probe: ArrayLike, enrolled: ArrayLike) -> jax.Array:
    """The expected NHD between a probe and a random negative template (the mean of equation 4).

    If the two positive templates differ in D entries, the probe equals the negative template in
    each of those with probability 1 / (k - 1). So E[NHD] = 1 - E[D] / (L (k - 1)).

    Args:
        probe: (..., L, k) soft bins, or a one-hot positive template.
        enrolled: the same for the enrolled face, before negation. Leading axes broadcast.

    >>> one_hot = jax.nn.one_hot(jnp.array([[0, 1], [0, 2]]), 3)
    >>> float(expected_nhd(one_hot[0], one_hot[1]))
    0.75
    """
    first, second = jnp.asarray(probe), jnp.asarray(enrolled)
    if first.ndim < 2 or first.shape[-2:] != second.shape[-2:]:
        raise InputError(f"Soft bins must both be (..., L, k): {first.shape}, {second.shape}.")
    length, bins = first.shape[-2:]
    agreement = jnp.einsum("...lk,...lk->...", first, second, precision="highest") / length
    return 1 - (1 - agreement) / (bins - 1)
