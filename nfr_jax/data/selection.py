"""Which people, images and attributes a configuration keeps."""

from collections.abc import Mapping

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.data.columns import plain_name
from nfr_jax.data.people import sample_rows
from nfr_jax.errors import InputError, unknown


def kept_rows(subjects: np.ndarray, config: ConfigDict) -> np.ndarray:
    """A mask of at most `data.subjects` people and `data.per_subject` images of each."""
    for key in ("subjects", "per_subject"):
        if config.data[key] < 0:
            raise InputError(f"data.{key} must be 0 (all) or more, not {config.data[key]}.")
    people, photos = (config.data[key] or len(subjects) for key in ("subjects", "per_subject"))
    return sample_rows(np.random.default_rng(config.seed), subjects, people, photos)


def kept_attributes(
    attributes: Mapping[str, np.ndarray], config: ConfigDict
) -> dict[str, np.ndarray]:
    """Those named in `data.attributes`, or all."""
    names = [plain_name(name) for name in config.data.attributes] or list(attributes)
    for name in names:
        if not attributes:
            raise InputError(f"The data has no labels for {name!r}: name a table in data.labels.")
        if name not in attributes:
            raise unknown("attribute", name, attributes)
    return {name: attributes[name] for name in names}
