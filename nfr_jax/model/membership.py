"""Tells whom a model was fitted on, though it stores no face and no name.

A method hides more of the people that it was fitted on, so an audit must leave them out.
"""

import zlib
from typing import Any

import numpy as np

from nfr_jax.data.dataset import Dataset
from nfr_jax.data.people import person_sums
from nfr_jax.model.profile import Profile, sample


def row_marks(embeddings: np.ndarray) -> np.ndarray:
    """A 32-bit checksum of each row, which is the same after saving the row as float16."""
    with np.errstate(over="ignore"):
        return np.array([zlib.crc32(row.astype(np.float16)) for row in embeddings], np.uint32)


def fitted_on(model: Any, data: Dataset) -> np.ndarray:
    """A mask of the rows of everybody who has a row that `model` was fitted on."""
    marked = np.isin(row_marks(data.embeddings), model.extras.marks)
    return np.isin(data.subjects, data.subjects[marked])


def same_people(profile: Profile, embeddings: np.ndarray, subjects: np.ndarray) -> bool:
    """Whether these are mostly the people behind `profile`, perhaps in other photos.

    The mean face of other people differs from the profile's by at least their own sampling error.
    In units of that error, its squared length on r axes is chi-squared with r degrees of freedom
    or more. The answer is yes if it is shorter than chance makes it once in a million times.
    """
    from scipy.special import chdtr

    rows, people = sample(embeddings, subjects)
    errors = person_sums(rows - rows.mean(0), people) / len(rows)
    _, sizes, axes = np.linalg.svd(errors, full_matrices=False)
    rank = min(len(errors) // 4, np.sum(sizes > 1e-3 * sizes[0]))
    gaps = axes[:rank] @ (rows.mean(0) - profile["mean"]) / sizes[:rank]
    return bool(rank and chdtr(rank, gaps @ gaps) < 1e-6)
