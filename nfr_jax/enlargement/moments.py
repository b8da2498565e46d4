"""Means and covariances of embeddings, where one person may have several images.

Here `people` holds each row's person number, counted from zero. The equaliser's fitting code keeps
its rows sorted by that number.
"""

import numpy as np

IMAGE_CORRELATION = 0.4  # between two images of one person


def image_weights(people: np.ndarray) -> np.ndarray:
    """Each image's weight in independent samples: 1 / (1 + 0.4 (m - 1)) if its person has m."""
    return 1 / (1 + IMAGE_CORRELATION * (np.bincount(people)[people] - 1))


def mean_weights(people: np.ndarray) -> np.ndarray:
    """`image_weights`, scaled to sum to one, for taking means."""
    weights = image_weights(people)
    return weights / weights.sum()


def person_means(rows: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The mean row of each person. Rows must be sorted by person."""
    _, starts, counts = np.unique(people, return_index=True, return_counts=True)
    return np.add.reduceat(rows, starts) / counts[:, None]


def second_moment(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """sum_i weights[i] * outer(rows[i], rows[i]).

    This is the covariance if the rows are centred and the weights sum to one.
    """
    return (rows.T * weights) @ rows


def matrix_power(matrix: np.ndarray, exponent: float, floor: float = 1e-9) -> np.ndarray:
    """A power of one or more symmetric matrices. Eigenvalues below `floor` are first set to it."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, floor)[..., None, :] ** exponent) @ vectors.mT
