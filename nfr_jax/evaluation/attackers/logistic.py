"""Logistic regression. `logreg` trains on templates, and `naive` on unprotected embeddings."""

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from nfr_jax.evaluation.attacker import Attacker, Task
from nfr_jax.evaluation.attackers._bagging import balanced_vote


def predict(task: Task, *, cost: float = 10.0) -> np.ndarray:
    def margins(rows: np.ndarray) -> np.ndarray:
        regression = LogisticRegression(alpha=1 / cost, max_iter=200)
        return regression.fit(task.train[rows], task.labels[rows]).decision_function(task.test)

    return balanced_vote(task, margins)


def regress(task: Task, *, cost: float = 10.0) -> np.ndarray:
    return Ridge(1 / cost, solver="lsqr").fit(task.train, task.labels).predict(task.test)


SPACE = {"cost": (0.01, 1000.0, "log-uniform")}
ATTACKERS = [
    Attacker("logreg", "span", predict, SPACE, regress=regress),
    Attacker("naive", "unprotected", predict, SPACE, regress=regress),
]
