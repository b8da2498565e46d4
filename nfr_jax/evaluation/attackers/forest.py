"""A random forest, tuned on its out-of-bag votes."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from nfr_jax.evaluation.attacker import Attacker, Task
from nfr_jax.evaluation.attackers._once import once_per_task


def _coarse(rows: np.ndarray) -> np.ndarray:
    """In steps of an eighth of a standard deviation.

    Scaling to unit length makes every copy of a symbol a little different, and trees then take
    three times as long to sort them.
    """
    return np.rint(rows * np.float32(8 * np.sqrt(rows.shape[1])))


@once_per_task
def _columns(task: Task) -> np.ndarray:
    return np.asfortranarray(_coarse(task.train))  # a tree reads one feature at a time


def _grow(
    task: Task, trees: int, share: float, leaf: int, features: float
) -> RandomForestClassifier:
    _, counts = np.unique(task.labels, return_counts=True)
    width = task.train.shape[1]
    forest = RandomForestClassifier(
        trees,
        min_samples_leaf=leaf,
        max_features=int(np.clip(features * np.sqrt(width), 1, width)),
        # Each tree draws a balanced sample; a larger one would only repeat the rarest class.
        class_weight="balanced",
        max_samples=max(int(share * counts.min() * len(counts)), 2),
        random_state=task.seed,
    )
    return forest.fit(_columns(task), task.labels)


def predict(task: Task, *, leaf: int = 3, features: float = 1.0) -> np.ndarray:
    return _grow(task, 100, 1, leaf, features).predict(_coarse(task.test))


def out_of_bag(task: Task, *, leaf: int, features: float) -> np.ndarray:
    """Like scikit-learn's `oob_score`, which copies each tree's unseen rows and so is slower."""
    # Half samples make a tree cheaper, and leave it more rows to vote on.
    forest = _grow(task, 16, 0.5, leaf, features)
    votes = np.zeros((len(task.labels), len(forest.classes_)))
    for tree, seen in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        shares = tree.predict_proba(_columns(task), check_input=False)
        shares[seen] = 0
        votes += shares
    return forest.classes_[votes.argmax(1)]


SPACE = {"leaf": (1, 30, "log-uniform"), "features": (0.3, 2.0, "log-uniform")}
ATTACKERS = [Attacker("rf", "templates", predict, SPACE, out_of_bag)]
