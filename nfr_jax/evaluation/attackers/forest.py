"""A random forest on class-balanced samples, tuned on its out-of-bag votes."""

import numpy as np

from nfr_jax.common.parallel import spans
from nfr_jax.evaluation.attacker import Attacker, Task
from nfr_jax.evaluation.attackers._trees import add_votes

SMALL_SAMPLE = 300  # rows
TRIAL_TREES = 12


def _columns(task: Task) -> np.ndarray:
    columns = np.empty(task.train.shape[::-1], np.uint8)  # a tree reads one feature at a time
    for some in spans(len(columns), 256):
        columns[some] = task.train[:, some].copy().T  # the copy fits in the processor's cache
    return columns


def _sample_size(task: Task) -> int:
    """How many rows each tree draws: half of a class-balanced sample, or all of a small one.

    Trees on half samples take half the time and differ more, so their vote is as accurate.
    """
    _, counts = np.unique(task.labels, return_counts=True)
    balanced = int(counts.min() * len(counts))
    return max(balanced // 2, min(balanced, SMALL_SAMPLE))


def _vote(task: Task, trees: int, leaf: int, features: float, out_of_bag: bool) -> np.ndarray:
    rng, width = np.random.default_rng(task.seed), task.train.shape[1]
    classes, labels, sizes = np.unique(task.labels, return_inverse=True, return_counts=True)
    chances, tried = 1 / (len(classes) * sizes[labels]), max(int(features * np.sqrt(width)), 1)
    votes = np.zeros((len(task.test), len(classes)))
    for draws in rng.multinomial(_sample_size(task), chances, trees):
        asked = np.flatnonzero(draws == 0) if out_of_bag else np.arange(len(votes))
        add_votes(votes, task.test, asked, task.once(_columns), labels, draws, leaf, tried, rng)
    return classes[votes.argmax(1)]


def predict(task: Task, *, leaf: int = 3, features: float = 1.0) -> np.ndarray:
    trees = 100 if _sample_size(task) > 2 * SMALL_SAMPLE else 200  # small trees are cheap
    return _vote(task, trees, leaf, features, out_of_bag=False)


def out_of_bag(task: Task, *, leaf: int, features: float) -> np.ndarray:
    """Predicts each training row from the trees that did not train on it."""
    return _vote(task, TRIAL_TREES, leaf, features, out_of_bag=True)


SPACE = {"leaf": (1, 30, "log-uniform"), "features": (0.3, 2.0, "log-uniform")}
ATTACKERS = [Attacker("rf", "levels", predict, SPACE, out_of_bag)]
