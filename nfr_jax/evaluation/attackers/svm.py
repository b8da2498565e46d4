"""Support vector machines with an RBF kernel, computed from squared distances."""

import functools
from typing import Any

import numpy as np
from sklearn.svm import SVC, SVR

from nfr_jax.common.parallel import spans
from nfr_jax.evaluation.attacker import AXIS_VIEWS, Attacker, Task
from nfr_jax.evaluation.attackers._bagging import bags, balanced_vote
from nfr_jax.evaluation.leakage import is_continuous
from nfr_jax.evaluation.linear import squared_distances

TOLERANCE = 0.01  # of the solver. A tenth of it changes one answer in a thousand.


def predict(
    task: Task, *, cost: float = 3.0, gamma: float = 0.5, whiten: float | None = None
) -> np.ndarray:
    """Labels, or a continuous attribute's values. Without `whiten`, the task holds distances."""
    task = task if whiten is None else task.whitened(whiten)

    def outputs(machine: SVC | SVR, labels: np.ndarray, bag: np.ndarray) -> np.ndarray:
        if whiten is None:
            return _outputs(machine, labels[bag], task.train, task.test, bag, gamma)
        found = squared_distances(np.vstack([task.train[bag], task.test]), len(bag))
        train, test = np.split(found, [len(bag)])
        return _outputs(machine, labels[bag], train, test, np.arange(len(bag)), gamma)

    if not is_continuous(task.labels):
        classifier = SVC(C=cost, kernel="precomputed", tol=TOLERANCE)
        return balanced_vote(task, lambda bag: outputs(classifier, task.labels, bag))
    centre, spread = np.median(task.labels), task.labels.std() or 1
    machine, values = SVR(C=cost, kernel="precomputed"), (task.labels - centre) / spread
    estimates = [outputs(machine, values, bag) for bag in bags(task.seed, np.zeros(len(values)))]
    return centre + spread * np.mean(estimates, axis=0)


def _kernel(distances: np.ndarray, columns: np.ndarray, gamma: float) -> np.ndarray:
    """exp(-gamma * distance) in the given columns."""
    values = distances.take(columns, 1)
    values *= np.float32(-gamma)
    return np.exp(values, out=values)


def _outputs(
    machine: SVC | SVR, labels: Any, train: np.ndarray, test: np.ndarray, bag: Any, gamma: float
) -> np.ndarray:
    """Fits `machine` on the rows `bag` of `train`, and returns its margins for the rows of `test`.

    Both hold squared distances to the training rows.
    """
    kernel = np.empty((len(bag), len(bag)))  # libsvm takes float64, and would otherwise copy
    for rows in spans(len(bag), 64):
        kernel[rows] = _kernel(train[bag[rows]], bag, gamma)
    machine.fit(kernel, labels)
    del kernel

    def block(rows: slice) -> np.ndarray:
        if len(machine.dual_coef_) > 1:  # more than two classes
            return machine.decision_function(_kernel(test[rows], bag, gamma))
        # What decision_function or predict would give, as one product.
        support = _kernel(test[rows], bag[machine.support_], gamma)
        return support @ machine.dual_coef_[0].astype(np.float32) + machine.intercept_

    return np.concatenate([block(rows) for rows in spans(len(test), 512)])


on_axes = functools.partial(predict, cost=1.0, gamma=1.0, whiten=0.5)
DISTANCE_SPACE = {"cost": (0.1, 300.0, "log-uniform"), "gamma": (0.02, 5.0, "log-uniform")}
AXIS_SPACE = {
    "cost": (0.2, 50.0, "log-uniform"),
    "gamma": (0.1, 4.0, "log-uniform"),
    "whiten": (0.0, 1.0),
}
ATTACKERS = [Attacker("svm", "distances", predict, DISTANCE_SPACE, regress=predict)]
ATTACKERS += [Attacker(f"{v}_svm", v, on_axes, AXIS_SPACE, regress=on_axes) for v in AXIS_VIEWS]
