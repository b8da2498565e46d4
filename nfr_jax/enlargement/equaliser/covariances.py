"""Estimates the covariance of each part of the equaliser's mixture, with little sampling error.

If a map corrects a difference that is only noise, it gives new people a difference that they did
not have, which an attacker can detect. So a part's covariance is estimated as the pooled covariance
plus *contrasts*: differences between parts, each shrunk according to its measured noise.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import isotonic_regression

from nfr_jax.enlargement.moments import matrix_power, mean_weights, second_moment

FOLDS = 12
MIN_POWER = 1.03  # a contrast whose squared norm is below this many times its noise's is dropped
GAIN = 1.2  # soft membership understates differences, so contrasts are scaled up a little
VARIANCE_FLOOR = 0.2  # a fraction of the pooled variance; limits how far a map may stretch


def part_covariances(
    rows: np.ndarray, people: np.ndarray, shares: np.ndarray, part_weights: np.ndarray
) -> np.ndarray:
    """The (parts, width, width) covariances of the parts.

    Args:
        rows: (n, width), centred.
        people: each row's person.
        shares: (n, parts), how much each row belongs to each part.
        part_weights: (parts, n), such that `part_weights @ rows` is each part's mean.
    """
    weights = mean_weights(people)
    root = matrix_power(second_moment(rows, weights), 0.5, floor=1e-3)
    features = _uncorrelated(shares, weights)
    contrasts = _contrasts(rows @ np.linalg.inv(root), people, features)
    relative = np.eye(len(root)) + np.tensordot(part_weights @ features, contrasts, axes=1)
    return np.stack([root @ matrix_power(part, 1, VARIANCE_FLOOR) @ root for part in relative])


def _uncorrelated(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Centred combinations of the shares with unit variance and no correlation."""
    centred = shares - weights @ shares
    values, vectors = np.linalg.eigh(second_moment(centred, weights))
    varying = values > max(1e-3 * values.max(), 1e-9)
    return centred @ vectors[:, varying] / np.sqrt(values[varying])


def _contrasts(rows: np.ndarray, people: np.ndarray, features: np.ndarray) -> np.ndarray:
    """How the covariance of whitened rows changes with each feature.

    The spread between folds of people measures the noise. Each combination of features is shrunk
    by its own signal-to-noise ratio (Efron and Morris, 1972), so large real contrasts are kept
    and the noisy ones of small parts are not.
    """
    count, width = features.shape[1], rows.shape[1]
    weighted = features * mean_weights(people)[:, None]
    folds = np.zeros((FOLDS, count, width, width))
    for fold in range(FOLDS):
        inside = people % FOLDS == fold
        for feature, weights in enumerate(weighted[inside].T):
            moment = second_moment(rows[inside], weights)
            folds[fold, feature] = moment - weights.sum() * np.eye(width)
    total, errors = folds.sum(axis=0), folds - folds.mean(axis=0)
    noise = np.tensordot(errors, errors, axes=([0, 2, 3], [0, 2, 3])) * FOLDS / (FOLDS - 1)
    noise += 1e-9 * np.eye(count)
    powers, mixes = eigh(np.tensordot(total, total, axes=([1, 2], [1, 2])), noise)
    cleaned = np.zeros_like(total)
    for index in np.flatnonzero(powers > MIN_POWER):
        contrast = np.tensordot(folds, mixes[:, index], axes=(1, 0))
        cleaned[index] = _shrink(contrast, signal=1 - 1 / powers[index])
    return np.tensordot(noise @ mixes, cleaned, axes=1)


def _shrink(folds: np.ndarray, signal: float) -> np.ndarray:
    """Denoise the sum of `folds`, given that the share `signal` of its squared norm is real."""
    total = folds.sum(axis=0)
    values, vectors = np.linalg.eigh(total)
    # A real contrast has a few large eigenvalues, which uniform shrinkage would reduce too much. So
    # blend in cross-validated ones: each fold measured along the other folds' eigenvectors.
    unseen = np.zeros_like(values)
    for fold in folds:
        others = np.linalg.eigh(total - fold)[1]
        unseen += np.sum(fold @ others * others, axis=0)
    values = 0.4 * signal * values + 0.6 * isotonic_regression(unseen).x
    return min(GAIN, 1 / signal) * (vectors * values) @ vectors.T
