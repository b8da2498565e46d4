"""Means and covariances of embeddings, where one person may have several images.

In the equaliser's fitting code, `people` numbers each row's person from zero, in rising order.
"""

import numpy as np

IMAGE_CORRELATION = 0.4  # between two images of one person


def image_weights(people: np.ndarray) -> np.ndarray:
    """How many independent samples each image is worth: one, or less if its person has others."""
    return 1 / (1 + IMAGE_CORRELATION * (np.bincount(people)[people] - 1))


def mean_weights(people: np.ndarray) -> np.ndarray:
    """`image_weights`, scaled to sum to one, for taking means."""
    weights = image_weights(people)
    return weights / weights.sum()


def person_means(rows: np.ndarray, people: np.ndarray) -> np.ndarray:
    """One row for each person present."""
    _, starts, counts = np.unique(people, return_index=True, return_counts=True)
    return np.add.reduceat(rows, starts) / counts[:, None]


def second_moment(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of outer products, which is the covariance if the rows are centred."""
    return (rows.T * weights) @ rows


def matrix_power(matrix: np.ndarray, exponent: float, floor: float = 1e-9) -> np.ndarray:
    """A power of a symmetric matrix, or of a stack, with eigenvalues raised to `floor` first."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, floor)[..., None, :] ** exponent) @ vectors.mT
