"""Votes among the nearest templates (kNN), or the best comparison scores (Osorio-Roig et al.)."""

import numpy as np

from nfr_jax.common.parallel import spans
from nfr_jax.evaluation.attacker import Attacker, Task

MOST = 300  # neighbours


def _ranked(task: Task) -> np.ndarray:
    """The labels of each test row's neighbours, nearest first."""
    count, found = min(MOST, task.test.shape[1]), []
    for rows in spans(len(task.test), 256):
        near = np.argpartition(task.test[rows], count - 1)[:, :count]
        order = np.take_along_axis(task.test[rows], near, 1).argsort(1)
        found.append(np.take_along_axis(near, order, 1))
    return task.labels[np.vstack(found)]


def _nearest(task: Task, neighbours: int, decay: float) -> tuple[np.ndarray, np.ndarray]:
    """The labels of each test row's neighbours, and the weight of each rank: rank ** -decay."""
    labels = task.once(_ranked)[:, :neighbours]
    return labels, np.arange(1.0, labels.shape[1] + 1) ** -decay


def vote(task: Task, *, neighbours: int = 15, decay: float = 0.0) -> np.ndarray:
    """Predicts the class with the most votes, after dividing its votes by its training rows."""
    labels, weights = _nearest(task, neighbours, decay)
    classes, sizes = np.unique(task.labels, return_counts=True)
    votes = [(labels == kind) @ weights for kind in classes]
    return classes[np.argmax(votes / sizes[:, None], axis=0)]


def median(task: Task, *, neighbours: int = 15, decay: float = 0.0) -> np.ndarray:
    """Predicts a continuous attribute as the weighted median of the neighbours' values."""
    labels, weights = _nearest(task, neighbours, decay)
    return np.quantile(labels, 0.5, axis=1, weights=weights, method="inverted_cdf")


SPACE = {"neighbours": (3, MOST, "log-uniform"), "decay": (0.0, 1.0)}
ATTACKERS = [
    Attacker("knn", "distances", vote, SPACE, regress=median),
    Attacker("scores", "scores", vote, SPACE, regress=median),
]
