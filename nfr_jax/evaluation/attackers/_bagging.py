"""Class balance for margin classifiers."""

from collections.abc import Callable

import numpy as np

from nfr_jax.evaluation.attacker import Task

MAX_BAGS = 8


def balanced_vote(task: Task, margins: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Labels by the summed margins of classifiers that each learn from a balanced bag of rows.

    Class weights would not do: a classifier that fits its rare class exactly still leans to the
    common one, and can then sit at chance where the templates do leak.

    Args:
        task: the attack.
        margins: fits on the given training rows, and returns its decision function on `task.test`.
    """
    rng = np.random.default_rng(task.seed)
    classes, counts = np.unique(task.labels, return_counts=True)
    bags = min(round(counts.max() / counts.min()), MAX_BAGS)
    shuffled = [rng.permutation(np.flatnonzero(task.labels == kind)) for kind in classes]
    samples = np.hstack([np.resize(rows, (bags, counts.min())) for rows in shuffled])
    total = np.sum([margins(np.sort(rows)) for rows in samples], axis=0)
    return classes[total.argmax(1) if total.ndim > 1 else (total > 0).astype(int)]
