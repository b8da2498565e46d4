"""Incremental variable elimination (IVE, Terhörst et al. 2019).

It repeatedly drops the features that a random forest finds most useful for predicting attributes.
"""

import jax.numpy as jnp
import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import cores
from nfr_jax.core.templates import Array
from nfr_jax.data.attributes import labelled
from nfr_jax.data.dataset import Dataset
from nfr_jax.model.base import Model, Params
from nfr_jax.model.randomness import Key

TREES = 30  # as in the authors' example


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
        from sklearn.ensemble import RandomForestClassifier

        width = data.width
        drop = int(share * width) if drop is None else drop
        if not 0 <= drop < width or step < 1:
            raise InputError(f"ive drops 0 to {width - 1} features, not {drop}, in steps from 1.")
        mean, spread = data.embeddings.mean(0), data.embeddings.std(0)
        spread[spread == 0] = 1
        faces, kept = (data.embeddings - mean) / spread, np.arange(width)
        while (left := drop - (width - len(kept))) > 0:
            importance = np.zeros(len(kept))
            for rows, classes in labelled(data):
                seed = int(rng.integers(2**31))
                forest = RandomForestClassifier(TREES, n_jobs=cores(), random_state=seed)
                importance += forest.fit(faces[rows][:, kept], classes).feature_importances_
            kept = np.delete(kept, np.argsort(-importance)[: min(step, left)])
        return {"kept": kept, "mean": mean[kept], "spread": spread[kept]}

    def transform(self, embeddings: Array, key: Key) -> Array:
        kept = jnp.take(embeddings, self.params["kept"], axis=1)
        # A model of file format 1 has neither array, and stores the features as they are.
        return (kept - self.params.get("mean", 0)) / self.params.get("spread", 1)


METHOD = Ive
