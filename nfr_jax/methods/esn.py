"""Euclidean-sensitive noise: the unit-length embedding plus a random vector of length `radius`."""

import jax
import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.core.templates import Array
from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset
from nfr_jax.methods._noise import NoiseModel
from nfr_jax.model.base import Params
from nfr_jax.model.randomness import Key, normal


@jax.jit
def _shifted(embeddings: Array, noise: Array, radius: float) -> jax.Array:
    return unit(embeddings) + radius * unit(noise)


class Esn(NoiseModel):
    dial = ("radius", 0.0, 16.0)

    @classmethod
    def train(
        cls,
        rng: np.random.Generator,
        data: Dataset,
        *,
        radius: float = 0.75,
        noise_probe: bool = False,
    ) -> Params:
        if not 0 <= radius < np.inf:
            raise InputError(f"radius is a length of 0 or more, not {radius}.")
        return {}

    def protect(self, embeddings: Array, key: Key) -> Array:
        return _shifted(embeddings, normal(key, *embeddings.shape), self.options["radius"])


METHOD = Esn
