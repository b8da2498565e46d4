"""Incremental variable elimination (IVE, Terhörst et al. 2019).

It repeatedly drops the features that a random forest finds most useful for predicting attributes.
"""

import jax.numpy as jnp
import numpy as np

from nfr_jax.core.templates import Array
from nfr_jax.data.dataset import Dataset
from nfr_jax.methods._elimination import kept_features, standardised
from nfr_jax.model.base import Model, Params
from nfr_jax.model.randomness import Key


class Ive(Model):
    supervised = True
    trial_options = {"step": 64}

    @classmethod
    def train(
        cls,
        rng: np.random.Generator,
        data: Dataset,
        *,
        drop: int | None = None,
        share: float = 0.5,
        step: int = 4,
    ) -> Params:
        """Standardises the features, and chooses which ones to keep.

        It drops `drop` features, or a `share` of them if `drop` is None. The forests are fitted
        again after every `step` features.
        """
        faces, mean, spread = standardised(data)
        drop = int(share * data.width) if drop is None else drop
        kept = kept_features(rng, data, faces, drop, step)
        return {"kept": kept, "mean": mean[kept], "spread": spread[kept]}

    def transform(self, embeddings: Array, key: Key) -> Array:
        kept = jnp.take(embeddings, self.params["kept"], axis=1)
        # A model of file format 1 has neither array, and stores the features as they are.
        return (kept - self.params.get("mean", 0)) / self.params.get("spread", 1)


METHOD = Ive
