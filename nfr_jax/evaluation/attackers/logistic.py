"""Logistic regression."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from nfr_jax.evaluation.attacker import Attacker, Task


def predict(task: Task, *, cost: float = 10.0) -> np.ndarray:
    regression = LogisticRegression(C=cost, class_weight="balanced", max_iter=200)
    return regression.fit(task.train, task.labels).predict(task.test)


ATTACKERS = [Attacker("logreg", "templates", predict, {"cost": (0.01, 1000.0, "log-uniform")})]
