"""Synthetic embeddings with known attributes, which need no download."""

from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError
from nfr_jax.data import generated
from nfr_jax.data.dataset import Dataset


def load(config: ConfigDict) -> Dataset:
    """The data set that `config.synthetic` describes."""
    if config.data.path:
        raise InputError(
            f"{config.data.path} is not an embeddings file. For photos, add "
            "--config.data.source=folder."
        )
    return generated.synthetic_people(**config.synthetic, seed=config.seed)
