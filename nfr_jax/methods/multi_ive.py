"""Multi-IVE (Melzi et al. 2023): IVE on principal components, of which the first few are kept."""

import jax.numpy as jnp
import numpy as np

from nfr_jax.core.templates import Array
from nfr_jax.data.dataset import Dataset
from nfr_jax.methods._elimination import kept_features, standardised
from nfr_jax.model.base import Model, Params
from nfr_jax.model.randomness import Key


class MultiIve(Model):
    supervised = True
    trial_options = {"step": 64}

    @classmethod
    def train(
        cls,
        rng: np.random.Generator,
        data: Dataset,
        *,
        share: float = 0.5,
        protected: int = 3,
        step: int = 3,
    ) -> Params:
        """Drops a `share` of the components, `step` at a time, but never the first `protected`.

        Components in which the faces do not vary count neither as kept nor as dropped.
        """
        faces, mean, spread = standardised(data)
        _, sizes, axes = np.linalg.svd(faces, full_matrices=False)
        axes = axes[sizes > 1e-2 * np.sqrt(np.mean(sizes**2))].T
        kept = kept_features(rng, data, faces @ axes, int(share * axes.shape[1]), step, protected)
        return {"mean": mean, "axes": axes[:, kept] / spread[:, None]}

    def transform(self, embeddings: Array, key: Key) -> Array:
        centred = embeddings - self.params["mean"]
        return jnp.matmul(centred, self.params["axes"], precision="highest")


METHOD = MultiIve
