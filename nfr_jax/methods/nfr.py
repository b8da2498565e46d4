"""Negative face recognition as in the paper (Terhörst et al. 2020), with a trained enlargement."""

import jax
import numpy as np

from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.people import photo_counts
from nfr_jax.errors import InputError
from nfr_jax.model.base import Params
from nfr_jax.model.negative import NegativeModel

MAX_SOFTMAX = 1 << 28  # weights in the softmax layer; training holds four copies of them


class Nfr(NegativeModel):
    late_options = ("bins",)
    trial_options = {"epochs": 1}

    @classmethod
    def train(
        cls,
        rng: np.random.Generator,
        data: Dataset,
        *,
        bins: int = 3,
        length: int = 4096,
        hidden: tuple[int, ...] = (256, 512),
        dropout: float = 0.5,
        learning_rate: float = 0.5,
        epochs: int = 50,
        batch_size: int = 256,
        loss: str = "categorical",
    ) -> Params:
        from nfr_jax.enlargement import network_training  # Flax and Optax are slow to import

        recipe = network_training.Recipe(
            hidden, length, dropout, learning_rate, epochs, batch_size, loss
        )
        rows = photo_counts(data.subjects) >= 2
        kept, labels = np.unique(data.subjects[rows], return_inverse=True)
        if not 2 <= len(kept) <= MAX_SOFTMAX // length:
            raise InputError(
                f"nfr trains on 2 to {MAX_SOFTMAX // length:,} people with two or more images "
                f"each, and got {len(kept):,}."
            )
        trained, losses = network_training.train(rng, unit(data.embeddings[rows]), labels, recipe)
        if not np.isfinite(losses).all():
            raise InputError("Training diverged: lower the learning_rate.")
        return cls.with_edges(trained.folded() | {"losses": losses}, data, bins, length)

    @staticmethod
    def enlarge(params: Params, embeddings: jax.Array) -> jax.Array:
        from nfr_jax.enlargement.network import Enlargement

        return Enlargement(params)(unit(embeddings))


METHOD = Nfr
