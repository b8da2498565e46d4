"""What the supervised methods share."""

from collections.abc import Iterator

import numpy as np

from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError


def labelled(data: Dataset) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each attribute, the rows that have a label and their class numbers."""
    for name, labels in data.attributes.items():
        rows = np.flatnonzero(labels != "")
        classes, numbers = np.unique(labels[rows], return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"To erase {name}, the training data needs two classes of it.")
        yield rows, numbers
