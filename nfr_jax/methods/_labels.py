"""Attribute labels as class numbers, for the supervised methods."""

from collections.abc import Iterator

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.data.continuous import as_numbers
from nfr_jax.data.dataset import Dataset


def labelled(data: Dataset) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each attribute, the rows that have a label and their class numbers.

    The classes of a continuous attribute are its quartiles.
    """
    for name, labels in data.attributes.items():
        if (values := as_numbers(labels)) is not None:
            quartile = np.digitize(values, np.nanquantile(values, [0.25, 0.5, 0.75]))
            labels = np.where(np.isnan(values), "", quartile.astype(str))
        rows = np.flatnonzero(labels != "")
        classes, numbers = np.unique(labels[rows], return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"To erase {name}, the training data needs two classes of it.")
        yield rows, numbers
