"""Means and covariances of embeddings, where one person may have several images.

Here `people` holds each row's person number, counted from zero.
"""

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.data.people import MIN_REPEATED, person_means, photo_numbers

MAX_IMAGES = 10  # that fitting uses of one person
IMAGE_CORRELATION = 0.4  # between two images of one person
RIDGE = 0.01  # keeps covariances invertible; the whole population has variance one
LEAST_VARIANCE = 0.05  # a floor on a group's variances, as a fraction of the pooled variance
NOISE = 1.15  # the sampling error of a covariance of faces, relative to that of Gaussian data


def training_sample(
    rng: np.random.Generator, subjects: np.ndarray, most_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of a sample of rows, sorted by person, and their `people`.

    Those with several images get the lowest numbers, so `people % folds` spreads them evenly.
    """
    _, person, counts = np.unique(subjects, return_inverse=True, return_counts=True)
    if (repeated := np.sum(counts > 1)) < MIN_REPEATED:
        raise InputError(
            f"Equalising needs at least {MIN_REPEATED} people with two or more images each; "
            f"found {repeated}."
        )
    rows = rng.permutation(len(subjects))
    people = np.argsort(np.lexsort((rng.random(len(counts)), counts == 1)))[person[rows]]
    # More people help more than more photos per person, so take everybody's first two photos first.
    order = np.lexsort((people, (numbers := photo_numbers(people)) // 2))
    order = order[numbers[order] < MAX_IMAGES][:most_rows]
    order = order[np.argsort(people[order], kind="stable")]
    return rows[order], people[order]


def image_weights(people: np.ndarray) -> np.ndarray:
    """Each image's weight in independent samples: 1 / (1 + 0.4 (m - 1)) if its person has m."""
    return 1 / (1 + IMAGE_CORRELATION * (np.bincount(people)[people] - 1))


def mean_weights(people: np.ndarray) -> np.ndarray:
    """`image_weights`, scaled to sum to one, for taking means."""
    weights = image_weights(people)
    return weights / weights.sum()


def within_scatter(rows: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, int]:
    """The scatter matrix of rows about their person's mean, and its degrees of freedom."""
    means = person_means(rows, people)
    residuals = rows - means[np.unique(people, return_inverse=True)[1]]
    return residuals.T @ residuals, len(rows) - len(means)


def augmented_moment(rows: np.ndarray, weights: np.ndarray, least_weight: float) -> np.ndarray:
    """The weighted sum of outer([x, 1], [x, 1]): scatter, sum and total weight in one matrix.

    Rows of `least_weight` or less are skipped, which saves most of the work in a mixture.
    """
    inside = weights > least_weight
    extended = np.pad(rows[inside], ((0, 0), (0, 1)), constant_values=1)
    scaled = extended * np.sqrt(weights[inside, None])
    return scaled.T @ scaled


def second_moment(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """sum_i weights[i] * outer(rows[i], rows[i]).

    This is the covariance if the rows are centred and the weights sum to one.
    """
    return (rows.T * weights) @ rows


def matrix_power(matrix: np.ndarray, exponent: float, floor: float = 1e-9) -> np.ndarray:
    """A power of one or more symmetric matrices. Eigenvalues below `floor` are first set to it."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, floor)[..., None, :] ** exponent) @ vectors.mT


def at_least(covariances: np.ndarray, references: np.ndarray, share: float) -> np.ndarray:
    """`covariances`, raised in each direction where they fall below `share` of `references`."""
    roots = np.linalg.cholesky(references)
    inverses = np.linalg.inv(roots)
    return roots @ matrix_power(inverses @ covariances @ inverses.mT, 1, share) @ roots.mT


def denoised(covariances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Removes most sampling error from covariances that were estimated from `counts` rows each.

    Real differences follow a few patterns across the groups, such as women against men, while
    sampling error spreads evenly over all patterns. So each pattern is shrunk by the share of it
    that is noise (Efron and Morris, 1972).
    """
    axes = covariances.shape[-1]
    pooled = np.average(covariances, axis=0, weights=counts) + RIDGE * np.eye(axes)
    whitener = matrix_power(pooled, -0.5)
    differences = whitener @ (covariances - pooled) @ whitener
    spreads = np.maximum(1 + np.trace(differences, axis1=1, axis2=2) / axes, LEAST_VARIANCE)
    errors = (spreads * np.sqrt((axes**2 + axes) / counts))[:, None]
    scaled = differences.reshape(len(counts), -1) / errors
    strengths, patterns = np.linalg.eigh(scaled @ scaled.T)
    signal = 1 - NOISE / np.maximum(strengths, NOISE)
    cleaned = ((patterns * signal) @ patterns.T @ scaled * errors).reshape(covariances.shape)
    root = matrix_power(pooled, 0.5)
    return root @ matrix_power(np.eye(axes) + cleaned, 1, LEAST_VARIANCE) @ root
