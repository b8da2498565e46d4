"""Quadratic discriminants, with each class's covariance shrunk towards the pooled one.

scikit-learn shrinks towards the identity only, and refuses a class with fewer rows than features.
"""

from collections.abc import Callable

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
def _log_densities(means: Array, whiteners: Array, rows: Array) -> jax.Array:
    """(rows, classes), up to a constant. `whiteners` are inverse Cholesky factors."""
    standard = jnp.matmul(rows - means[:, None], whiteners.mT, precision="highest")
    volumes = jnp.log(jnp.diagonal(whiteners, axis1=1, axis2=2)).sum(1)
    return volumes - jnp.sum(standard**2, axis=2).T / 2


def gaussians(task: Task, pooling: float, ridge: float) -> Callable[[np.ndarray], jax.Array]:
    """The function from rows to their log density in each class.

    A class's covariance is (1 - pooling) own + pooling × pooled + ridge × mean variance × I. A
    `ridge` near 0 gives whitened distances, and 1 nearly Euclidean ones.
    """
    means, own = map(np.stack, zip(*jax.device_get(task.once(_class_moments)), strict=True))
    pooled = own.mean(0)
    floor = (ridge * np.trace(pooled) / task.test.shape[1] + 1e-12) * np.eye(len(pooled))
    roots = np.linalg.cholesky((1 - pooling) * own + pooling * pooled + floor)
    fitted = jax.device_put((means, np.linalg.inv(roots)))
    return lambda rows: _log_densities(*fitted, padded(rows, len(rows), columns=COLUMNS))


def predict(task: Task, *, pooling: float = 0.3, ridge: float = 0.3) -> np.ndarray:
    """Predicts the class whose Gaussian gives each test row the highest density."""
    return np.unique(task.labels)[task.summed(gaussians(task, pooling, ridge)).argmax(1)]


SPACE = {"pooling": (0.0, 1.0), "ridge": (1e-4, 1.0, "log-uniform")}
ATTACKERS = [
    Attacker(f"{view}_qda", view, predict, SPACE) for view in (*AXIS_VIEWS, "patterns", "several")
]
