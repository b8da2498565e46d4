"""Quadratic discriminants, with each class's covariance shrunk towards the pooled one.

scikit-learn shrinks towards the identity only, and refuses a class with fewer rows than features.
"""

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.common.batching import padded
from nfr_jax.core.templates import Array
from nfr_jax.evaluation.attacker import AXIS_VIEWS, Attacker, Task

COLUMNS = 32  # widths are padded to a multiple of this, which affects all classes equally


@jax.jit
def _moments(rows: Array, weights: Array) -> tuple[jax.Array, jax.Array]:
    """The weighted mean and covariance."""
    mean = jnp.sum(weights * rows, axis=0) / weights.sum()
    scaled = jnp.sqrt(weights / weights.sum()) * (rows - mean)
    return mean, jnp.matmul(scaled.T, scaled, precision="highest")


def _class_moments(task: Task) -> list[tuple[jax.Array, jax.Array]]:
    rows, weights = np.concatenate(task.copies), np.tile(task.weights, len(task.copies))[:, None]
    members = (np.tile(task.labels == kind, len(task.copies)) for kind in np.unique(task.labels))
    return [_moments(padded(rows[one], columns=COLUMNS), padded(weights[one])) for one in members]


@jax.jit
def _cost(test: Array, mean: Array, covariance: Array) -> jax.Array:
    """Minus the log density of each row, up to a constant."""
    root = jnp.linalg.cholesky(covariance)
    standard = jax.scipy.linalg.solve_triangular(root, (test - mean).T, lower=True)
    return jnp.sum(standard**2, axis=0) / 2 + jnp.log(jnp.diag(root)).sum()


def predict(task: Task, *, pooling: float = 0.3, ridge: float = 0.3) -> np.ndarray:
    """Predicts the class whose Gaussian gives each test row the highest density.

    A class's covariance is (1 - pooling) own + pooling × pooled + ridge × mean variance × I. A
    `ridge` near 0 gives whitened distances, and 1 nearly Euclidean ones.
    """
    moments, test = jax.device_get(task.once(_class_moments)), padded(task.test, columns=COLUMNS)
    pooled = np.mean([covariance for _, covariance in moments], axis=0)
    floor = (ridge * np.trace(pooled) / task.test.shape[1] + 1e-12) * np.eye(len(pooled))
    costs = [
        _cost(test, mean, (1 - pooling) * covariance + pooling * pooled + floor)
        for mean, covariance in moments
    ]
    return np.unique(task.labels)[np.argmin(jax.device_get(costs), axis=0)[: len(task.test)]]


SPACE = {"pooling": (0.0, 1.0), "ridge": (1e-4, 1.0, "log-uniform")}
ATTACKERS = [Attacker(f"{view}_qda", view, predict, SPACE) for view in AXIS_VIEWS]
