"""KRaM (Basu Roy Chowdhury et al. 2023): a network that scatters the faces of each class.

The *rate* of n unit vectors Z of d values is R(Z, K) = ½ log det(I + d / (n ε) · Z Zᵀ ⊙ K). With K
all ones, it measures the volume that they fill. With K marking the pairs that share a class, it
measures the volume within classes. Training raises the second, and holds the first at its start.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.core.templates import Array
from nfr_jax.core.vectors import unit
from nfr_jax.data.attributes import labelled
from nfr_jax.data.dataset import Dataset
from nfr_jax.methods._perceptron import apply, minimised, perceptron
from nfr_jax.model.base import Model, Params
from nfr_jax.model.options import check_ranges
from nfr_jax.model.randomness import Key

BATCH = 256
EPSILON = 0.5  # as in the authors' code


@jax.jit
def _erased(params: Params, embeddings: Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return unit(apply(params["layers"], unit(unit(embeddings) - params["mean"])))


def rate(rows: jax.Array, kernel: Any) -> jax.Array:
    """R(Z, K)."""
    count, width = rows.shape
    matrix = jnp.eye(count) + width / (count * EPSILON) * (rows @ rows.T) * kernel
    return jnp.log(jnp.diag(jnp.linalg.cholesky(matrix))).sum()


@jax.jit
def _trained(start: Params, faces: Array, classes: Array, batches: Array, *settings: float) -> Any:
    weight, learning_rate = settings

    def loss(layers: Any, rows: jax.Array) -> jax.Array:
        before, own = unit(unit(faces[rows]) - start["mean"]), classes[:, rows]
        after = _erased({**start, "layers": layers}, faces[rows])
        alike = jnp.mean(own[:, :, None] == own[:, None], axis=0)
        return weight * jnp.abs(rate(after, 1) - rate(before, 1)) - rate(after, alike)

    return minimised(loss, start["layers"], batches, learning_rate)


class Kram(Model):
    supervised = True
    trial_options = {"steps": 2}

    @classmethod
    def train(
        cls,
        rng: np.random.Generator,
        data: Dataset,
        *,
        weight: float = 0.5,
        learning_rate: float = 1e-4,
        steps: int = 400,
    ) -> Params:
        """Trains the network. `weight` scales the loss that holds the volume."""
        given = {"weight": weight, "learning_rate": learning_rate, "steps": steps}
        check_ranges(given, weight=(0, 1e3), learning_rate=(1e-9, 1), steps=(1, 100_000))
        # A row without a label is a class of its own.
        classes = np.tile(-1 - np.arange(len(data)), (len(known := list(labelled(data))), 1))
        for codes, (rows, found) in zip(classes, known, strict=True):
            codes[rows] = found
        layers = perceptron(rng, *[data.width] * 4)
        start = {"layers": layers, "mean": unit(data.embeddings).mean(0)}
        size = min(BATCH, len(data))
        batches = np.stack([rng.choice(len(data), size, replace=False) for _ in range(steps)])
        layers, losses = _trained(start, data.embeddings, classes, batches, weight, learning_rate)
        return start | {"layers": layers, "losses": losses}

    def transform(self, embeddings: Array, key: Key) -> Array:
        return _erased(self.params, embeddings)


METHOD = Kram
