"""A random forest, tuned on its out-of-bag votes."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from nfr_jax.common.parallel import spans
from nfr_jax.evaluation.attacker import Attacker, Task

SMALL_SAMPLE = 300  # rows
TRIAL_TREES = 12


def _coarse(rows: np.ndarray) -> np.ndarray:
    """Rounds unit-length rows to steps of an eighth of a feature's standard deviation.

    After scaling to unit length, the same symbol has a slightly different value in each row.
    Without rounding, trees take three times as long to sort those values.
    """
    return np.rint(rows * np.float32(8 * np.sqrt(rows.shape[1])))


def _columns(task: Task) -> np.ndarray:
    columns = np.empty_like(task.train, order="F")  # a tree reads one feature at a time
    for rows in spans(len(columns), 64):
        columns[rows] = _coarse(task.train[rows])
    return columns


def _sample_size(task: Task) -> int:
    """How many rows each tree draws: half of a class-balanced sample, or all of a small one.

    Trees on half samples take half the time and differ more, so their vote is as accurate.
    """
    _, counts = np.unique(task.labels, return_counts=True)
    balanced = int(counts.min() * len(counts))
    return max(balanced // 2, min(balanced, SMALL_SAMPLE))


def _grow(task: Task, trees: int, leaf: int, features: float) -> RandomForestClassifier:
    width = task.train.shape[1]
    forest = RandomForestClassifier(
        trees,
        min_samples_leaf=leaf,
        max_features=int(np.clip(features * np.sqrt(width), 1, width)),
        class_weight="balanced",
        max_samples=_sample_size(task),
        random_state=task.seed,
    )
    return forest.fit(task.once(_columns), task.labels)


def predict(task: Task, *, leaf: int = 3, features: float = 1.0) -> np.ndarray:
    trees = 100 if _sample_size(task) > 2 * SMALL_SAMPLE else 150  # small trees are cheap
    return _grow(task, trees, leaf, features).predict(_coarse(task.test))


def out_of_bag(task: Task, *, leaf: int, features: float) -> np.ndarray:
    """Predicts each training row from the trees that did not train on it.

    scikit-learn's `oob_score` does the same more slowly, since it copies each tree's unseen rows.
    """
    forest = _grow(task, TRIAL_TREES, leaf, features)
    votes = np.zeros((len(task.labels), len(forest.classes_)))
    for tree, seen in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        shares = tree.predict_proba(task.once(_columns), check_input=False)
        shares[seen] = 0
        votes += shares
    return forest.classes_[votes.argmax(1)]


SPACE = {"leaf": (1, 30, "log-uniform"), "features": (0.3, 2.0, "log-uniform")}
ATTACKERS = [Attacker("rf", "templates", predict, SPACE, out_of_bag)]
