"""Balances classes with one classifier per bag, a sample with equally many rows per class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nfr_jax.evaluation.attacker import Task

MAX_BAGS = 8
MAX_BAG_ROWS = 8192  # an SVM's kernel of this many rows takes a quarter of a gigabyte


def bags(seed: Any, labels: np.ndarray, most_rows: int = MAX_BAG_ROWS) -> np.ndarray:
    """(bags, rows) indices into `labels`. Each bag has equally many rows per class.

    There are enough bags to use most rows, up to `MAX_BAGS`.
    """
    rng = np.random.default_rng(seed)
    classes, counts = np.unique(labels, return_counts=True)
    each = min(int(counts.min()), most_rows // len(classes))
    count = np.clip(round(counts.max() / each), 1 + (each < counts.min()), MAX_BAGS)
    shuffled = [rng.permutation(np.flatnonzero(labels == kind)) for kind in classes]
    return np.sort(np.hstack([np.resize(rows, (count, each)) for rows in shuffled]))


def balanced_vote(task: Task, margins: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Predicts the test labels from the summed margins of one classifier per balanced bag.

    Class weights are not enough: a classifier that fits its rare class exactly still favours the
    common class on new rows, and can then score at chance although the templates leak.

    Args:
        task: the attack.
        margins: fits on the given training rows, and returns its decision function on `task.test`.
    """
    classes = np.unique(task.labels)
    total = np.sum([margins(rows) for rows in bags(task.seed, task.labels)], axis=0)
    return classes[total.argmax(1) if total.ndim > 1 else (total > 0).astype(int)]
