"""Reduces the sampling error in the covariances of a population's cells."""

import numpy as np

from nfr_jax.enlargement.moments import matrix_power

RIDGE = 0.01  # keeps covariances invertible; the whole population has variance one
LEAST_VARIANCE = 0.05  # a floor on a cell's variances, as a fraction of the pooled variance
NOISE = 1.15  # the sampling error of a covariance of faces, relative to that of Gaussian data


def at_least(covariances: np.ndarray, references: np.ndarray, share: float) -> np.ndarray:
    """`covariances`, raised in each direction where they fall below `share` of `references`."""
    roots = np.linalg.cholesky(references)
    inverses = np.linalg.inv(roots)
    return roots @ matrix_power(inverses @ covariances @ inverses.mT, 1, share) @ roots.mT


def denoised(covariances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Removes most sampling error from covariances that were estimated from `counts` rows each.

    Real differences follow a few patterns across the cells, such as women against men, while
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
