"""Cosine-sensitive noise: a random vector at cosine `theta`, of a length from 1 to 100."""

import math

import numpy as np

from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError
from nfr_jax.methods._noise import NoiseModel
from nfr_jax.model.base import Params
from nfr_jax.model.randomness import Key, normal, substream, uniform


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

    def protect(self, embeddings: np.ndarray, key: Key) -> np.ndarray:
        theta, along = self.options["theta"], unit(embeddings)
        noise = normal(key, *along.shape)
        across = unit(noise - np.sum(noise * along, axis=1, keepdims=True) * along)
        lengths = 1 + 99 * uniform(substream(key, 1), len(along), 1).astype(np.float32)
        return lengths * (theta * along + math.sqrt(1 - theta**2) * across)


METHOD = Csn
