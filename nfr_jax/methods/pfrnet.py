"""PFRNet (Bortolato et al. 2020): an autoencoder whose code has a stored and a dropped part.

Training makes the means and second moments of the classes equal in the stored part and different in
the dropped part, so that the attributes move into the dropped part.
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
CLASS_ROWS = 64  # drawn from each class in each step
LEARNING_RATE = 2e-3


@jax.jit
def _stored(params: Params, embeddings: Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return apply(params["stored"], (unit(embeddings) - params["mean"]) / params["spread"])


def _moment_gaps(codes: jax.Array) -> jax.Array:
    """The squared gap between each class's first two moments and their mean over classes.

    `codes` is (classes, rows, width). The gap is measured on each half of the rows and the two are
    multiplied. Squaring a single gap would count its sampling noise too.
    """
    halves = codes.reshape(len(codes), 2, -1, codes.shape[-1])
    moments = jnp.stack([halves.mean(2), (halves**2).mean(2)])
    return (moments - moments.mean(1, keepdims=True)).prod(2)


def _loss(networks: Params, faces: jax.Array, groups: list[jax.Array], weight: float) -> jax.Array:
    def codes(rows: jax.Array) -> list[jax.Array]:
        return [apply(networks[part], rows) for part in ("stored", "dropped")]

    loss = jnp.mean((apply(networks["decoder"], jnp.hstack(codes(faces))) - faces) ** 2)
    for group in groups:
        stored, dropped = (
            code.reshape(*group.shape[:2], -1) for code in codes(group.reshape(-1, faces.shape[1]))
        )
        # Normalised, or training could lower this loss just by shrinking the code.
        loss += weight * _moment_gaps(stored / jnp.sqrt(jnp.mean(stored**2))).mean()
        loss += 0.01 * jnp.exp(-jnp.maximum(_moment_gaps(dropped), 0)).mean()
    return loss


@jax.jit
def _trained(networks: Params, faces: jax.Array, batches: Any, weight: float) -> Any:
    def loss(networks: Params, rows: Any) -> jax.Array:
        return _loss(networks, faces[rows[0]], [faces[group] for group in rows[1]], weight)

    return minimised(loss, networks, batches, LEARNING_RATE)


class PfrNet(Model):
    supervised = True
    trial_options = {"steps": 2}

    @classmethod
    def train(
        cls,
        rng: np.random.Generator,
        data: Dataset,
        *,
        weight: float = 1.0,
        dropped: int = 8,
        steps: int = 600,
    ) -> Params:
        """Trains the autoencoder, and returns the encoder of the stored part.

        `weight` scales the loss that matches the moments. `dropped` is the width of the dropped
        part.
        """
        width = data.width
        given = {"dropped": dropped, "weight": weight, "steps": steps}
        check_ranges(given, dropped=(1, width - 1), weight=(0, 1e9), steps=(1, 100_000))
        faces = unit(data.embeddings)
        mean, spread = faces.mean(0), np.sqrt(faces.var(0).mean()) + np.float32(1e-12)
        networks = {
            "stored": perceptron(rng, width, 2 * width, width - dropped),
            "dropped": perceptron(rng, width, width, dropped),
            "decoder": perceptron(rng, width, 2 * width, width),
        }
        groups = [
            np.stack([rng.choice(rows[of == n], (steps, CLASS_ROWS)) for n in np.unique(of)], 1)
            for rows, of in labelled(data)
        ]
        batches = rng.integers(len(faces), size=(steps, BATCH)), groups
        networks, losses = _trained(networks, (faces - mean) / spread, batches, weight)
        return {"stored": networks["stored"], "mean": mean, "spread": spread, "losses": losses}

    def transform(self, embeddings: Array, key: Key) -> Array:
        return _stored(self.params, embeddings)


METHOD = PfrNet
