"""Subjects and labels that are passed as arrays."""

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.errors import InputError


def as_text(values: ArrayLike, what: str, count: int) -> np.ndarray:
    """`values` as `count` texts, with "" for a missing one. One value stands for every row."""
    array = np.asarray(values)
    if array.shape not in ((), (count,)):
        raise InputError(f"Got {count} embeddings, but {what} of shape {array.shape}.")
    text = array.astype(str)
    if array.dtype.kind in "Of":
        import pandas as pd  # knows every spelling of a missing value

        text = np.where(pd.isna(array), "", text)
    return np.broadcast_to(text, count)


def as_subjects(values: ArrayLike, count: int) -> np.ndarray:
    """`as_text`, where every row must name its person."""
    subjects = as_text(values, "subjects", count)
    if (subjects == "").any():
        raise InputError(f"Row {np.argmax(subjects == '') + 1} (counted from 1) has no subject.")
    return subjects
