"""Votes among the nearest templates (kNN), or the best comparison scores (Osorio-Roig et al.)."""

import numpy as np

from nfr_jax.evaluation.attacker import Attacker, Task


def vote(task: Task, *, neighbours: int = 15, decay: float = 0.0) -> np.ndarray:
    """Votes fall with rank ** -decay, and each class has the same weight in all."""
    count = min(neighbours, task.test.shape[1])
    near = np.argpartition(task.test, count - 1)[:, :count]
    ranks = np.take_along_axis(task.test, near, 1).argsort(1).argsort(1) + 1.0
    classes, sizes = np.unique(task.labels, return_counts=True)
    votes = [np.sum((task.labels[near] == kind) * ranks**-decay, axis=1) for kind in classes]
    return classes[np.argmax(votes / sizes[:, None], axis=0)]


SPACE = {"neighbours": (3, 300, "log-uniform"), "decay": (0.0, 1.0)}
ATTACKERS = [Attacker("knn", "distances", vote, SPACE), Attacker("scores", "scores", vote, SPACE)]
