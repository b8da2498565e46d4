"""Which people, images and attributes a configuration keeps."""

from collections.abc import Mapping

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.data.columns import plain_name
from nfr_jax.errors import InputError, unknown


def kept_rows(subjects: np.ndarray, config: ConfigDict) -> np.ndarray:
    """A mask of at most `data.subjects` people and `data.per_subject` images of each."""
    for key in ("subjects", "per_subject"):
        if config.data[key] < 0:
            raise InputError(f"data.{key} must be 0 (all) or more, not {config.data[key]}.")
    random = np.random.default_rng(config.seed)
    _, person, counts = np.unique(subjects, return_inverse=True, return_counts=True)
    person_rank = random.permutation(len(counts))[person]
    shuffled = random.permutation(len(person))
    grouped = shuffled[np.argsort(person[shuffled], kind="stable")]
    image_rank = np.empty_like(grouped)
    image_rank[grouped] = np.arange(len(grouped)) - np.repeat(counts.cumsum() - counts, counts)
    everything = len(subjects)
    return (person_rank < (config.data.subjects or everything)) & (
        image_rank < (config.data.per_subject or everything)
    )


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
