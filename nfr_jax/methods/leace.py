"""LEACE (Belrose et al. 2023): the smallest change that hides the classes from linear classifiers.

template = x - W⁺ P W (x - mean), where x is the embedding at unit length, W whitens it, and P
projects onto the cross-covariance of the whitened embeddings with the one-hot labels.
"""

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.core.templates import Array
from nfr_jax.core.vectors import unit
from nfr_jax.data.attributes import labelled
from nfr_jax.data.dataset import Dataset
from nfr_jax.model.base import Model, Params
from nfr_jax.model.randomness import Key


@jax.jit
def _erase(params: Params, embeddings: Array) -> jax.Array:
    x = unit(embeddings)
    change = jnp.matmul(x - params["mean"], params["erased"], precision="highest")
    return (x - change).astype(jnp.float32)


class Leace(Model):
    supervised = True

    @classmethod
    def train(cls, rng: np.random.Generator, data: Dataset) -> Params:
        x = unit(data.embeddings.astype(np.float64))
        variances, axes = np.linalg.eigh(np.cov(x, rowvar=False))
        real = variances > 1e-10 * variances[-1]
        whiten = axes[:, real] / np.sqrt(variances[real])
        crosses = []
        for rows, classes in labelled(data):
            hot = np.eye(classes.max() + 1)[classes]
            crosses.append(x[rows].T @ (hot - hot.mean(0)) / len(rows))
        revealing = whiten.T @ np.hstack(crosses)
        erased = whiten @ revealing @ np.linalg.pinv(revealing, rtol=1e-8) @ np.linalg.pinv(whiten)
        return {"mean": x.mean(0), "erased": erased}

    def transform(self, embeddings: Array, key: Key) -> Array:
        return _erase(self.params, embeddings)


METHOD = Leace
