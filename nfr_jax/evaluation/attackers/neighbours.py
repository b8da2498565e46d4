"""Votes among the nearest templates (kNN), or the best comparison scores (Osorio-Roig et al.)."""

import numpy as np

from nfr_jax.common.parallel import spans
from nfr_jax.evaluation.attacker import Attacker, Task


def _nearest(task: Task, neighbours: int, decay: float) -> tuple[np.ndarray, np.ndarray]:
    """The labels of each test row's neighbours, and their weights: rank ** -decay."""
    count = min(neighbours, task.test.shape[1])
    blocks = (task.test[rows] for rows in spans(len(task.test), 256))
    near = np.vstack([np.argpartition(block, count - 1)[:, :count].copy() for block in blocks])
    ranks = np.take_along_axis(task.test, near, 1).argsort(1).argsort(1) + 1.0
    return task.labels[near], ranks**-decay


def vote(task: Task, *, neighbours: int = 15, decay: float = 0.0) -> np.ndarray:
    """Predicts the class with the most votes, after dividing its votes by its training rows."""
    labels, weights = _nearest(task, neighbours, decay)
    classes, sizes = np.unique(task.labels, return_counts=True)
    votes = [np.sum((labels == kind) * weights, axis=1) for kind in classes]
    return classes[np.argmax(votes / sizes[:, None], axis=0)]


def median(task: Task, *, neighbours: int = 15, decay: float = 0.0) -> np.ndarray:
    """Predicts a continuous attribute as the weighted median of the neighbours' values."""
    labels, weights = _nearest(task, neighbours, decay)
    return np.quantile(labels, 0.5, axis=1, weights=weights, method="inverted_cdf")


SPACE = {"neighbours": (3, 300, "log-uniform"), "decay": (0.0, 1.0)}
ATTACKERS = [
    Attacker("knn", "distances", vote, SPACE, regress=median),
    Attacker("scores", "scores", vote, SPACE, regress=median),
]
