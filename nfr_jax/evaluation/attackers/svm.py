"""Support vector machines with an RBF kernel, on shared distances."""

import numpy as np
from sklearn.svm import SVC

from nfr_jax.evaluation.attacker import Attacker, Task
from nfr_jax.evaluation.attackers._whitening import VIEWS, whitened
from nfr_jax.evaluation.linear import squared_distances


def _classify(
    train: np.ndarray, labels: np.ndarray, test: np.ndarray, cost: float, gamma: float
) -> np.ndarray:
    machine = SVC(C=cost, kernel="precomputed", class_weight="balanced")
    return machine.fit(np.exp(-gamma * train), labels).predict(np.exp(-gamma * test))


def on_distances(task: Task, *, cost: float = 3.0, gamma: float = 0.5) -> np.ndarray:
    return _classify(task.train, task.labels, task.test, cost, gamma)


def on_axes(
    task: Task, *, cost: float = 1.0, gamma: float = 1.0, whiten: float = 0.5
) -> np.ndarray:
    task = whitened(task, whiten)
    train, test = (squared_distances(side, task.train) for side in (task.train, task.test))
    return _classify(train, task.labels, test, cost, gamma)


ATTACKERS = [
    Attacker(
        "svm",
        "distances",
        on_distances,
        {"cost": (0.1, 300.0, "log-uniform"), "gamma": (0.02, 5.0, "log-uniform")},
    ),
    *(
        Attacker(
            f"{view}_svm",
            view,
            on_axes,
            {
                "cost": (0.2, 50.0, "log-uniform"),
                "gamma": (0.1, 4.0, "log-uniform"),
                "whiten": (0.0, 1.0),
            },
        )
        for view in VIEWS
    ),
]
