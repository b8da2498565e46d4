"""Logistic regression."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from nfr_jax.evaluation.attacker import Attacker, Task
from nfr_jax.evaluation.attackers._bagging import balanced_vote


def predict(task: Task, *, cost: float = 10.0) -> np.ndarray:
    def margins(rows: np.ndarray) -> np.ndarray:
        regression = LogisticRegression(C=cost, max_iter=200)
        return regression.fit(task.train[rows], task.labels[rows]).decision_function(task.test)

    return balanced_vote(task, margins)


ATTACKERS = [Attacker("logreg", "templates", predict, {"cost": (0.01, 1000.0, "log-uniform")})]
