"""The data set that a configuration names."""

import dataclasses

from ml_collections import ConfigDict

from nfr_jax import plugins
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.read import is_embeddings_file, read_embeddings
from nfr_jax.data.selection import kept_attributes, kept_rows


def load_dataset(config: ConfigDict) -> Dataset:
    """Reads the embeddings file in `data.path`, or else runs `data.source`, and trims the rows."""
    if is_embeddings_file(config.data.path):
        dataset = read_embeddings(config.data.path, config.data.labels or None)
    else:
        source = plugins.find("nfr_jax.data.sources", "data source", config.data.source)
        dataset = source.load(config)
    dataset = dataclasses.replace(dataset, attributes=kept_attributes(dataset.attributes, config))
    rows = kept_rows(dataset.subjects, config)
    return dataset if rows.all() else dataset.take(rows)
