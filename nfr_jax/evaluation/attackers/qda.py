"""Quadratic discriminants, with each class's covariance shrunk towards the pooled one.

scikit-learn shrinks towards the identity only, and refuses a class with fewer rows than features.
"""

import numpy as np

from nfr_jax.evaluation.attacker import Attacker, Task
from nfr_jax.evaluation.attackers._whitening import VIEWS


def _moments(task: Task, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean and covariance of every copy of `rows`."""
    points = task.copies[:, rows].reshape(-1, task.test.shape[1])
    weights = np.tile(task.weights[rows], len(task.copies))
    covariance = np.atleast_2d(np.cov(points.T, bias=True, aweights=weights))
    return np.average(points, axis=0, weights=weights), covariance


def predict(task: Task, *, pooling: float = 0.3, ridge: float = 0.3) -> np.ndarray:
    """`ridge` adds a share of the mean variance: near 0 is whitened, and 1 nearly plain."""
    classes, width = np.unique(task.labels), task.test.shape[1]
    means, covariances = zip(
        *(_moments(task, task.labels == kind) for kind in classes), strict=True
    )
    pooled = np.mean(covariances, axis=0)
    floor = (ridge * np.trace(pooled) / width + 1e-12) * np.eye(width)
    costs = []
    for mean, covariance in zip(means, covariances, strict=True):
        root = np.linalg.cholesky((1 - pooling) * covariance + pooling * pooled + floor)
        standard = (task.test - mean) @ np.linalg.inv(root).T
        costs.append(np.sum(standard**2, axis=1) / 2 + np.log(np.diag(root)).sum())
    return classes[np.argmin(costs, axis=0)]


SPACE = {"pooling": (0.0, 1.0), "ridge": (1e-4, 1.0, "log-uniform")}
ATTACKERS = [Attacker(f"{view}_qda", view, predict, SPACE) for view in VIEWS]
