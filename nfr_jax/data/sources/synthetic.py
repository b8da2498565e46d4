"""Generated people with planted attributes, which need no download."""

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.data import synthetic
from nfr_jax.data.dataset import Dataset


def load(config: ConfigDict) -> Dataset:
    """The data set that `config.synthetic` describes."""
    rng, settings = np.random.default_rng(config.seed), config.synthetic
    population = synthetic.made_up(rng, settings.width, settings.noise)
    return population.sample(rng, settings.people, settings.images)
