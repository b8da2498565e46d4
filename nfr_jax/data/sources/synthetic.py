"""Synthetic embeddings with known attributes, which need no download."""

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.data import generated
from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError


def load(config: ConfigDict) -> Dataset:
    """The data set that `config.synthetic` describes."""
    if config.data.path:
        raise InputError(
            f"{config.data.path} is not an embeddings file. For photos, add "
            "--config.data.source=folder."
        )
    rng, settings = np.random.default_rng(config.seed), config.synthetic
    population = generated.made_up(rng, settings.width, settings.noise)
    return population.sample(rng, settings.people, settings.images)
