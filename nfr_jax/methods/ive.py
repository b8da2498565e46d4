"""Incremental variable elimination (Terhörst et al. 2019): drop the most telling features."""

import jax.numpy as jnp
import numpy as np

from nfr_jax.core.templates import Array
from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError
from nfr_jax.methods._labels import labelled
from nfr_jax.model.base import Model, Params
from nfr_jax.model.randomness import Key
from nfr_jax.parallel import cores


class Ive(Model):
    supervised = True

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
        """Drops `drop` features, or else that `share` of them, `step` at a time."""
        from sklearn.ensemble import ExtraTreesClassifier

        width = data.embeddings.shape[1]
        drop = int(share * width) if drop is None else drop
        if not 0 <= drop < width or step < 1:
            raise InputError(f"ive drops 0 to {width - 1} features, not {drop}, in steps from 1.")
        kept = np.arange(width)
        while (left := drop - (width - len(kept))) > 0:
            importance = np.zeros(len(kept))
            for rows, classes in labelled(data):
                seed = int(rng.integers(2**31))
                trees = ExtraTreesClassifier(
                    50, min_samples_leaf=3, n_jobs=cores(), random_state=seed
                )
                importance += trees.fit(
                    data.embeddings[rows][:, kept], classes
                ).feature_importances_
            kept = np.delete(kept, np.argsort(-importance)[: min(step, left)])
        return {"kept": kept}

    def transform(self, embeddings: Array, key: Key) -> Array:
        return jnp.take(embeddings, self.params["kept"], axis=1)


METHOD = Ive
