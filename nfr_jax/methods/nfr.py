"""Negative face recognition as in the paper (Terhörst et al. 2020), with a trained enlargement."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.people import photo_counts
from nfr_jax.errors import InputError, unknown
from nfr_jax.model.base import Params
from nfr_jax.model.negative import NegativeModel, check_form

MAX_SOFTMAX = 1 << 28  # weights; training holds four copies


class Nfr(NegativeModel):
    @classmethod
    def train(
        cls,
        rng: np.random.Generator,
        data: Dataset,
        *,
        bins: int = 3,
        length: int = 4096,
        epochs: int = 50,
        batch_size: int = 256,
        loss: str = "categorical",
    ) -> Params:
        from nfr_jax.enlargement import network  # using a model needs neither Flax nor Optax

        check_form(bins, length)
        if loss not in network.LOSSES:
            raise unknown("loss", loss, network.LOSSES)
        if epochs < 1 or batch_size < 2:
            raise InputError("Training needs epochs of 1 or more and a batch_size of 2 or more.")
        rows = photo_counts(data.subjects) >= 2
        kept, labels = np.unique(data.subjects[rows], return_inverse=True)
        if not 2 <= len(kept) <= MAX_SOFTMAX // length:
            raise InputError(
                f"nfr trains on 2 to {MAX_SOFTMAX // length:,} people with two or more images "
                f"each, and got {len(kept):,}."
            )
        inputs = unit(data.embeddings[rows])
        trained = network.train(
            rng, inputs, labels, length=length, epochs=epochs, batch_size=batch_size, loss=loss
        )
        return cls.with_edges(trained.export(), data, bins, length)

    @staticmethod
    def enlarge(params: Mapping[str, jax.Array], embeddings: jax.Array) -> jax.Array:
        units = unit(embeddings)
        for layer, activation in enumerate((jax.nn.relu, jax.nn.relu, jnp.tanh)):
            units = activation(units @ params[f"kernel{layer}"] + params[f"bias{layer}"])
        return units


METHOD = Nfr
