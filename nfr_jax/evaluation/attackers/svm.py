"""Support vector machines with an RBF kernel, computed from squared distances."""

from collections.abc import Callable

import numpy as np
from sklearn.svm import SVC, SVR

from nfr_jax.common.parallel import spans
from nfr_jax.evaluation.attacker import AXIS_VIEWS, Attacker, Task
from nfr_jax.evaluation.attackers._bagging import bags, balanced_vote
from nfr_jax.evaluation.linear import squared_distances

# Takes a bag (indices of training rows). Returns the squared distances from training rows to
# training rows, those from test rows to training rows, and the bag's indices in both matrices.
Distances = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


def _given(task: Task) -> Distances:
    return lambda bag: (task.train, task.test, bag)


def _between_axes(task: Task, whiten: float) -> Distances:
    task = task.whitened(whiten)

    def distances(bag: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = squared_distances(np.vstack([task.train[bag], task.test]), len(bag))
        return found[: len(bag)], found[len(bag) :], np.arange(len(bag))

    return distances


def _kernel(distances: np.ndarray, columns: np.ndarray, gamma: float) -> np.ndarray:
    """exp(-gamma * distance) in the given columns."""
    values = distances.take(columns, 1)
    values *= np.float32(-gamma)
    return np.exp(values, out=values)


def _outputs(
    machine: SVC | SVR, labels: np.ndarray, distances: tuple[np.ndarray, ...], gamma: float
) -> np.ndarray:
    """Fits `machine` on one bag, and returns its margins or estimates for the test rows."""
    train, test, bag = distances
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


def _classify(task: Task, distances: Distances, cost: float, gamma: float) -> np.ndarray:
    machine = SVC(C=cost, kernel="precomputed")
    return balanced_vote(
        task, lambda bag: _outputs(machine, task.labels[bag], distances(bag), gamma)
    )


def _estimate(task: Task, distances: Distances, cost: float, gamma: float) -> np.ndarray:
    centre, spread = np.median(task.labels), task.labels.std() or 1
    machine, values = SVR(C=cost, kernel="precomputed"), (task.labels - centre) / spread
    samples = bags(task.seed, np.zeros(len(values)))
    estimates = [_outputs(machine, values[bag], distances(bag), gamma) for bag in samples]
    return centre + spread * np.mean(estimates, axis=0)


def on_distances(task: Task, *, cost: float = 3.0, gamma: float = 0.5) -> np.ndarray:
    return _classify(task, _given(task), cost, gamma)


def on_axes(
    task: Task, *, cost: float = 1.0, gamma: float = 1.0, whiten: float = 0.5
) -> np.ndarray:
    return _classify(task, _between_axes(task, whiten), cost, gamma)


def regress_on_distances(task: Task, *, cost: float = 3.0, gamma: float = 0.5) -> np.ndarray:
    return _estimate(task, _given(task), cost, gamma)


def regress_on_axes(
    task: Task, *, cost: float = 1.0, gamma: float = 1.0, whiten: float = 0.5
) -> np.ndarray:
    return _estimate(task, _between_axes(task, whiten), cost, gamma)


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
        for view in AXIS_VIEWS
    ),
]
