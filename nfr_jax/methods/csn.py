"""Cosine-sensitive noise (CSN): a random vector at cosine `theta` to the embedding.

reference = r (theta x + sqrt(1 - theta²) n), where x is the embedding at unit length, n is a random
unit vector orthogonal to x, and r is uniform from 1 to 100.
"""

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.core.templates import Array
from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset
from nfr_jax.methods._noise import NoiseModel
from nfr_jax.model.base import Params
from nfr_jax.model.randomness import Key, normal, substream, uniform


@jax.jit
def _turned(embeddings: Array, noise: Array, theta: float, lengths: Array) -> jax.Array:
    along = unit(embeddings)
    across = unit(noise - jnp.sum(noise * along, axis=1, keepdims=True) * along)
    return lengths * (theta * along + jnp.sqrt(1 - theta**2) * across)


class Csn(NoiseModel):
    dial = ("theta", 1.0, 0.05)

    @classmethod
    def train(
        cls,
        rng: np.random.Generator,
        data: Dataset,
        *,
        theta: float = 0.8,
        noise_probe: bool = False,
    ) -> Params:
        if not 0 < theta <= 1:
            raise InputError(f"theta is a cosine above 0 and at most 1, not {theta}.")
        return {}

    def protect(self, embeddings: Array, key: Key) -> Array:
        noise, shares = (
            normal(key, *embeddings.shape),
            uniform(substream(key, 1), len(embeddings), 1),
        )
        return _turned(embeddings, noise, self.options["theta"], 1 + 99 * shares)


METHOD = Csn
