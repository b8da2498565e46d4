"""Scores templates that were enrolled under one of M sign patterns, without knowing which.

Equation 1 would need M templates of the probe. Instead, both templates are decoded to the r values
that were enlarged, and the score is their highest cosine under any pattern. All the products are
of small whole numbers, so every device gives the same score.
"""

import dataclasses
from statistics import NormalDist

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.core.templates import Array

STEPS = 24  # per standard deviation of a decoded value, so that five of those fit in a byte
GAIN = 1.1  # lifts a face against its own reference to a score of 1, despite negation's noise


def hadamard(count: int, columns: np.ndarray) -> np.ndarray:
    """The given columns of the Hadamard matrix with `count` rows, which is a power of two.

    Two templates of one face reveal the product of their patterns. With random patterns that would
    name both. But any product of these rows is a row again, so each stays as likely as before.
    """
    return 1 - 2 * (np.bitwise_count(np.arange(count)[:, None] & columns) % 2).astype(np.float32)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Patterns:
    """What it takes to compare under sign patterns.

    Attributes:
        signs: (M / 2, r) of 1 and -1. The other patterns are their opposites.
        rotations: (r, L), the enlargement, in multiples of 1 / 256.
        bins: k.
    """

    signs: Array
    rotations: Array
    bins: int = dataclasses.field(metadata={"static": True})

    @property
    def every(self) -> Array:
        """All M patterns."""
        return self.signs.__array_namespace__().concat([self.signs, -self.signs])

    @jax.jit(static_argnames="negative")
    def decode(self, templates: Array, negative: bool = True) -> jax.Array:
        """(n, r) int8: the values behind (n, L) templates, in `STEPS`."""
        (rank, length), bins, normal = self.rotations.shape, self.bins, NormalDist()
        # How the mean centred symbol rises with its enlarged value. Negation turns that round.
        slope = 2 * sum(normal.pdf(normal.inv_cdf(edge / bins)) for edge in range(1, bins))
        slope *= -1 / (bins - 1) if negative else 1
        sums = (2 * templates.astype(jnp.float32) - (bins - 1)) @ self.rotations.T
        return jnp.rint(sums * (STEPS * rank / (slope * length))).clip(-127, 127).astype(jnp.int8)

    @jax.jit
    def distances(self, first: Array, second: Array) -> jax.Array:
        """(n, m) int32: L (1 - (1 - GAIN × the best cosine) / k), for two sets of decoded rows."""

        def best(row: jax.Array) -> jax.Array:
            flipped = self.signs.astype(jnp.int8) * row
            sums = jnp.einsum("pr,mr->pm", flipped, second, preferred_element_type=jnp.int32)
            return jnp.abs(sums).max(0)

        return self.scaled(jax.lax.map(best, first, batch_size=8))

    def scaled(self, sums: Array) -> Array:
        """Dot products of decoded rows, as `distances`. It takes NumPy's arrays, or JAX's."""
        rank, length = self.rotations.shape
        reach = length / self.bins
        rise = (sums.astype(np.float32) * (reach * GAIN / (STEPS**2 * rank))).astype(np.int32)
        return (rise + round(length - reach)).clip(0, length)

    def differing(self, probes: Array, references: Array) -> jax.Array:
        """`distances` between positive and negative templates. It takes the place of NHD × L."""
        return self.distances(self.decode(probes, negative=False), self.decode(references))
