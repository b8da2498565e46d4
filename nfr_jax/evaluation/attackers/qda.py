"""Quadratic discriminants, with each class's covariance shrunk towards the pooled one.

scikit-learn shrinks towards the identity only, and refuses a class with fewer rows than features.
"""

import numpy as np

from nfr_jax.evaluation.attacker import Attacker, Task
from nfr_jax.evaluation.attackers._whitening import VIEWS


def predict(task: Task, *, pooling: float = 0.3, ridge: float = 0.01) -> np.ndarray:
    """`ridge` adds a share of the mean variance: near 0 is whitened, and 1 nearly plain."""
    classes, width = np.unique(task.labels), task.test.shape[1]
    groups = [task.copies[:, task.labels == kind].reshape(-1, width) for kind in classes]
    covariances = np.array([np.atleast_2d(np.cov(rows.T, bias=True)) for rows in groups])
    pooled = covariances.mean(0)
    floor = (ridge * np.trace(pooled) / width + 1e-12) * np.eye(width)
    costs = []
    for rows, covariance in zip(groups, covariances, strict=True):
        root = np.linalg.cholesky((1 - pooling) * covariance + pooling * pooled + floor)
        standard = (task.test - rows.mean(0)) @ np.linalg.inv(root).T
        costs.append(np.sum(standard**2, axis=1) / 2 + np.log(np.diag(root)).sum())
    return classes[np.argmin(costs, axis=0)]


SPACE = {"pooling": (0.0, 1.0), "ridge": (1e-4, 1.0, "log-uniform")}
ATTACKERS = [Attacker(f"{view}_qda", view, predict, SPACE) for view in VIEWS]
