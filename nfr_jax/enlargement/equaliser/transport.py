"""The shift and linear map of each part, which give all parts the same mean and covariance."""

import numpy as np
from scipy.linalg import polar

from nfr_jax.enlargement.moments import (
    at_least,
    denoised,
    image_weights,
    matrix_power,
    mean_weights,
    second_moment,
)

DISAGREEMENT_COST = 1.25  # the penalty per unit of squared covariance difference, in log ratio
GAIN = 1.3  # soft shares understate the differences between parts, so they are scaled up
VARIANCE_FLOOR = 0.2  # a fraction of the pooled variance; limits how far a map may stretch


def fit_transport(
    rows: np.ndarray, people: np.ndarray, shares: np.ndarray, ratios: np.ndarray, rank: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (parts, width) shifts and the (parts, width, rank) maps.

    Args:
        rows: (n, width) coordinates on discriminant axes, with unit variance.
        people: each row's person.
        shares: (n, parts), how much each row belongs to each part.
        ratios: each axis's total variance over its within-person variance.
        rank: the number of outputs.
    """
    part_weights = (shares.T + 1e-9) * mean_weights(people)
    part_weights /= part_weights.sum(axis=1, keepdims=True)
    shifts = part_weights @ rows
    # A row is shifted by a blend of several parts' means, which leaves some of each mean behind.
    # A second pass removes most of it. Solving for all of it would amplify sampling error.
    shifts += part_weights @ (rows - shares @ shifts)
    rows = rows - shares @ shifts
    # To correct a difference that is only noise would give new people one that attackers can read.
    counts = 1 / np.sum(part_weights**2 / image_weights(people), axis=1)
    covariances = denoised(np.stack([second_moment(rows, part) for part in part_weights]), counts)
    pooled = second_moment(rows, mean_weights(people)) + 1e-3 * np.eye(rows.shape[1])
    covariances = at_least(pooled + GAIN * (covariances - pooled), pooled, VARIANCE_FLOOR)
    outputs = output_directions(covariances, ratios, rank)
    return shifts, np.stack([transport_map(one, ratios, outputs) for one in covariances])


def output_directions(covariances: np.ndarray, ratios: np.ndarray, rank: int) -> np.ndarray:
    """(width, rank) orthonormal directions that separate people and on which parts differ little.

    They span the top eigenvectors of diag(log ratios) - DISAGREEMENT_COST * mean_j (C_j - C)^2,
    where C_j is a part's covariance and C is the mean of those.

    Where covariances differ, so do higher moments, which no linear map can equalise. Small parts
    count as much as large ones, as small classes do in an attacker's balanced accuracy.
    """
    differences = covariances - covariances.mean(axis=0)
    disagreement = np.mean(differences @ differences, axis=0)
    merit = np.diag(np.log(ratios)) - DISAGREEMENT_COST * disagreement
    span = np.linalg.eigh(merit)[1][:, -rank:]
    return span @ np.linalg.eigh(second_moment(span, ratios))[1][:, ::-1]


def transport_map(covariance: np.ndarray, ratios: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """One part's (width, rank) map. Its outputs are uncorrelated, and have ratios as variances."""
    # Many matrices whiten a covariance. Take the one that moves the axes of high ratio least: the
    # Gaussian optimal-transport map, when a step along an axis costs its ratio to the fourth power.
    root = matrix_power(covariance, 0.5, floor=0)
    white = np.linalg.solve(root, polar(root * (ratios / ratios.max()) ** 4)[0])
    # One step of subspace iteration turns the outputs towards what separates this part's people.
    variances = ratios @ outputs**2
    within = second_moment(white, 1 / ratios)
    turned = polar(np.linalg.solve(within, outputs / ratios[:, None] * variances))[0]
    return white @ turned * np.sqrt(variances)
