"""Support vector machines with an RBF kernel, on a view of distances or of axes."""

import functools
from collections.abc import Callable

import numpy as np
from sklearn.svm import SVC, SVR

from nfr_jax.common.parallel import spans
from nfr_jax.evaluation.attacker import AXIS_VIEWS, Attacker, Task
from nfr_jax.evaluation.attackers._bagging import bags, balanced_vote
from nfr_jax.evaluation.leakage import is_continuous

TOLERANCE = 0.01  # of the solver. A tenth of it changes one answer in a thousand.

Kernel = Callable[[np.ndarray], np.ndarray]  # rows to their kernel with some training rows


def predict(
    task: Task, *, cost: float = 3.0, gamma: float = 0.5, whiten: float | None = None
) -> np.ndarray:
    """Labels, or a continuous attribute's values. Without `whiten`, the task holds distances."""
    if whiten is None:
        train, test, kernel = task.train, task.test, functools.partial(_of_distances, gamma)
    else:
        task = task.whitened(whiten)
        train, test = _lifted(task.train), _lifted(task.test)
        kernel = functools.partial(_of_vectors, gamma, train)

    def outputs(machine: SVC | SVR, labels: np.ndarray, bag: np.ndarray) -> np.ndarray:
        """Fits `machine` on the training rows `bag`, and returns its margins for the test rows."""
        own = np.empty((len(bag), len(bag)))  # libsvm takes float64, and would otherwise copy
        against = kernel(bag)
        for rows in spans(len(bag), 64):
            own[rows] = against(train[bag[rows]])
        machine.fit(own, labels[bag])
        blocks = (test[rows] for rows in spans(len(test), 256))
        if len(machine.dual_coef_) > 1:  # more than two classes
            return np.concatenate([machine.decision_function(against(one)) for one in blocks])
        # What decision_function or predict would give, as one product.
        against, weights = kernel(bag[machine.support_]), machine.dual_coef_[0].astype(np.float32)
        return np.concatenate([against(one) @ weights for one in blocks]) + machine.intercept_

    if not is_continuous(task.labels):
        classifier = SVC(C=cost, kernel="precomputed", tol=TOLERANCE)
        return balanced_vote(task, lambda bag: outputs(classifier, task.labels, bag))
    centre, spread = np.median(task.labels), task.labels.std() or 1
    machine, values = SVR(C=cost, kernel="precomputed"), (task.labels - centre) / spread
    estimates = [outputs(machine, values, bag) for bag in bags(task.seed, np.zeros(len(values)))]
    return centre + spread * np.mean(estimates, axis=0)


def _of_distances(gamma: float, columns: np.ndarray) -> Kernel:
    return lambda rows: np.exp(np.float32(-gamma) * rows.take(columns, 1))


def _lifted(rows: np.ndarray) -> np.ndarray:
    """(x, |x|², 1), whose product with (-2y, 1, |y|²) is the squared distance from x to y."""
    return np.column_stack([rows, np.vecdot(rows, rows), np.ones(len(rows), np.float32)])


def _of_vectors(gamma: float, train: np.ndarray, columns: np.ndarray) -> Kernel:
    others = train[columns]
    others = np.float32(-gamma) * np.hstack([-2 * others[:, :-2], others[:, [-1, -2]]])
    return lambda rows: np.exp(rows @ others.T)


on_axes = functools.partial(predict, cost=1.0, gamma=1.0, whiten=0.5)
DISTANCE_SPACE = {"cost": (0.1, 300.0, "log-uniform"), "gamma": (0.02, 5.0, "log-uniform")}
AXIS_SPACE = {
    "cost": (0.2, 50.0, "log-uniform"),
    "gamma": (0.1, 4.0, "log-uniform"),
    "whiten": (0.0, 1.0),
}
ATTACKERS = [Attacker("svm", "distances", predict, DISTANCE_SPACE, regress=predict)]
ATTACKERS += [Attacker(f"{v}_svm", v, on_axes, AXIS_SPACE, regress=on_axes) for v in AXIS_VIEWS]
