"""Support vector machines with an RBF kernel, on shared distances."""

import dataclasses

import numpy as np
from sklearn.svm import SVC, SVR

from nfr_jax.evaluation.attacker import Attacker, Task, submatrix
from nfr_jax.evaluation.attackers._bagging import balanced_vote
from nfr_jax.evaluation.attackers._whitening import VIEWS, whitened
from nfr_jax.evaluation.linear import squared_distances


def _kernel(distances: np.ndarray, gamma: float) -> np.ndarray:
    """Overwrites `distances`, which are large."""
    distances *= np.float32(-gamma)
    return np.exp(distances, out=distances)


def _margins(
    train: np.ndarray, labels: np.ndarray, test: np.ndarray, cost: float, gamma: float
) -> np.ndarray:
    machine = SVC(C=cost, kernel="precomputed").fit(_kernel(train, gamma), labels)
    if len(machine.classes_) > 2:
        return machine.decision_function(_kernel(test, gamma))
    # The same as decision_function, as one product.
    support = _kernel(test.take(machine.support_, 1), gamma)
    return support @ machine.dual_coef_[0].astype(np.float32) + machine.intercept_


def on_distances(task: Task, *, cost: float = 3.0, gamma: float = 0.5) -> np.ndarray:
    def margins(rows: np.ndarray) -> np.ndarray:
        train, test = submatrix(task.train, rows, rows), task.test.take(rows, 1)
        return _margins(train, task.labels[rows], test, cost, gamma)

    return balanced_vote(task, margins)


def on_axes(
    task: Task, *, cost: float = 1.0, gamma: float = 1.0, whiten: float = 0.5
) -> np.ndarray:
    task = whitened(task, whiten)

    def margins(rows: np.ndarray) -> np.ndarray:
        train, test = _distances(task.train[rows], task.test)
        return _margins(train, task.labels[rows], test, cost, gamma)

    return balanced_vote(task, margins)


def regress_on_distances(task: Task, *, cost: float = 3.0, gamma: float = 0.5) -> np.ndarray:
    centre, spread = np.median(task.labels), task.labels.std() or 1
    machine = SVR(C=cost, kernel="precomputed")
    machine.fit(_kernel(task.train.copy(), gamma), (task.labels - centre) / spread)
    return centre + spread * machine.predict(_kernel(task.test.copy(), gamma))


def regress_on_axes(
    task: Task, *, cost: float = 1.0, gamma: float = 1.0, whiten: float = 0.5
) -> np.ndarray:
    task = whitened(task, whiten)
    train, test = _distances(task.train, task.test)
    pairwise = dataclasses.replace(task, train=train, test=test)
    return regress_on_distances(pairwise, cost=cost, gamma=gamma)


def _distances(train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
    return np.split(squared_distances(np.vstack([train, test]), len(train)), [len(train)])


DISTANCE_SPACE = {"cost": (0.1, 300.0, "log-uniform"), "gamma": (0.02, 5.0, "log-uniform")}
AXIS_SPACE = {
    "cost": (0.2, 50.0, "log-uniform"),
    "gamma": (0.1, 4.0, "log-uniform"),
    "whiten": (0.0, 1.0),
}
ATTACKERS = [
    Attacker("svm", "distances", on_distances, DISTANCE_SPACE, regress=regress_on_distances),
    *(
        Attacker(f"{view}_svm", view, on_axes, AXIS_SPACE, regress=regress_on_axes)
        for view in VIEWS
    ),
]
