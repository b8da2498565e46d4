"""Logistic regression. `logreg` trains on templates, and `naive` on unprotected embeddings."""

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.linear_model import LogisticRegression, Ridge

from nfr_jax.evaluation.attacker import Attacker, Task
from nfr_jax.evaluation.attackers._bagging import balanced_vote


def _narrowed(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """The training and test rows in a basis of the training rows' span, if that is much narrower.

    The weights lie in that span, so the answers are the same, and each step reads less memory.
    """
    if 2 * len(task.train) > task.train.shape[1]:
        return task.train, task.test
    gram = task.train @ task.train.T
    gram.flat[:: len(gram) + 1] += 1e-4  # rows have unit length, and two may be equal
    root = np.linalg.cholesky(gram)
    return root, solve_triangular(root, task.train @ task.test.T, lower=True).T


def predict(task: Task, *, cost: float = 10.0) -> np.ndarray:
    train, test = task.once(_narrowed)

    def margins(rows: np.ndarray) -> np.ndarray:
        regression = LogisticRegression(alpha=1 / cost, max_iter=200)
        return regression.fit(train[rows], task.labels[rows]).decision_function(test)

    return balanced_vote(task, margins)


def regress(task: Task, *, cost: float = 10.0) -> np.ndarray:
    return Ridge(1 / cost, solver="lsqr").fit(task.train, task.labels).predict(task.test)


SPACE = {"cost": (0.01, 1000.0, "log-uniform")}
ATTACKERS = [
    Attacker("logreg", "templates", predict, SPACE, regress=regress),
    Attacker("naive", "unprotected", predict, SPACE, regress=regress),
]
