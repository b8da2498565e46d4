"""Support vector machines with an RBF kernel, on shared distances."""

import numpy as np
from sklearn.svm import SVC

from nfr_jax.evaluation.attacker import Attacker, Task
from nfr_jax.evaluation.attackers._bagging import balanced_vote
from nfr_jax.evaluation.attackers._whitening import VIEWS, whitened
from nfr_jax.evaluation.linear import squared_distances


def _margins(
    train: np.ndarray, labels: np.ndarray, test: np.ndarray, cost: float, gamma: float
) -> np.ndarray:
    machine = SVC(C=cost, kernel="precomputed").fit(np.exp(-gamma * train), labels)
    return machine.decision_function(np.exp(-gamma * test))


def on_distances(task: Task, *, cost: float = 3.0, gamma: float = 0.5) -> np.ndarray:
    def margins(rows: np.ndarray) -> np.ndarray:
        train, test = task.train[rows].take(rows, 1), task.test.take(rows, 1)
        return _margins(train, task.labels[rows], test, cost, gamma)

    return balanced_vote(task, margins)


def on_axes(
    task: Task, *, cost: float = 1.0, gamma: float = 1.0, whiten: float = 0.5
) -> np.ndarray:
    task = whitened(task, whiten)

    def margins(rows: np.ndarray) -> np.ndarray:
        own = task.train[rows]
        train, test = (squared_distances(side, own) for side in (own, task.test))
        return _margins(train, task.labels[rows], test, cost, gamma)

    return balanced_vote(task, margins)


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
