"""Negative face recognition as in the paper (Terhörst et al. 2020), with a trained enlargement."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.people import repeated
from nfr_jax.model.base import Params
from nfr_jax.model.negative import NegativeModel
from nfr_jax.model.options import check_ranges

MAX_SOFTMAX = 1 << 28  # weights in the softmax layer; training holds four copies of them
MAX_WIDTH = 16_384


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
        optimiser: str = "adadelta",
        learning_rate: float = 0.5,
        epochs: int = 50,
        batch_size: int = 256,
        loss: str = "categorical",
    ) -> Params:
        """Trains the network on the people with two or more images.

        `optimiser` is any of Optax's. If it is given by name, it is made with `learning_rate`.
        """
        from nfr_jax.enlargement.network import modules, training  # Flax is slow to import

        rows = repeated(data.subjects)
        kept, labels = np.unique(data.subjects[rows], return_inverse=True)
        if not 2 <= len(kept) <= MAX_SOFTMAX // length:
            raise InputError(
                f"nfr trains on 2 to {MAX_SOFTMAX // length:,} people with two or more images "
                f"each, and got {len(kept):,}."
            )
        sizes = (data.width, *hidden, length, len(kept))
        trained, losses = training.train(
            rng,
            modules.Classifier(rng, sizes, dropout),
            unit(data.embeddings[rows]),
            labels,
            optimiser=training.optimiser_of(optimiser, learning_rate),
            epochs=epochs,
            batch_size=batch_size,
            loss=loss,
        )
        if not np.isfinite(losses).all():
            raise InputError("Training diverged: lower the learning_rate.")
        return cls.with_edges(trained.folded() | {"losses": losses}, data, bins, length)

    @classmethod
    def check_options(cls, options: Mapping[str, Any]) -> None:
        super().check_options(options)
        limits = {"epochs": (1, np.inf), "batch_size": (2, np.inf), "dropout": (0, 0.99)}
        check_ranges(options, **limits, learning_rate=(1e-12, 1e6), hidden=(1, MAX_WIDTH))

    @staticmethod
    def enlarge(params: Params, embeddings: jax.Array) -> jax.Array:
        from nfr_jax.enlargement.network.modules import Enlargement

        return Enlargement(params)(unit(embeddings))


METHOD = Nfr
