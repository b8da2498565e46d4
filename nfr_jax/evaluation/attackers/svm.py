"""Support vector machines with an RBF kernel, on a view of distances or of axes."""

import functools
from collections.abc import Callable

import numpy as np

from nfr_jax.common.parallel import spans
from nfr_jax.evaluation.attacker import AXIS_VIEWS, Attacker, Task, submatrix
from nfr_jax.evaluation.attackers._bagging import bags, balanced_vote
from nfr_jax.evaluation.attackers._dual import solve
from nfr_jax.evaluation.leakage import is_continuous

TOLERANCE = 0.01  # of the solver. A tenth of it is slower, and no more accurate.
TUBE = 0.1  # of a regression: the largest error that costs nothing, in standard deviations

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

    def outputs(bag: np.ndarray, fit: Callable, labels: np.ndarray) -> np.ndarray:
        """(test rows, machines): the margins of the machines that `fit` makes of the rows `bag`."""
        own, against = np.empty((len(bag), len(bag)), np.float32), kernel(bag)
        for rows in spans(len(bag), 64):
            own[rows] = against(train[bag[rows]])
        weights, biases = fit(own, labels[bag], cost)
        support = weights.any(1)
        against, weights = kernel(bag[support]), weights[support].astype(np.float32)
        return np.vstack([against(test[rows]) @ weights for rows in spans(len(test), 64)]) + biases

    if not is_continuous(task.labels):
        classes, labels = np.unique(task.labels, return_inverse=True)
        return balanced_vote(task, lambda bag: _votes(outputs(bag, _duels, labels), len(classes)))
    centre, spread = np.median(task.labels), task.labels.std() or 1
    values, samples = (task.labels - centre) / spread, bags(task.seed, np.zeros(len(task.labels)))
    estimates = [outputs(bag, _regression, values)[:, 0] for bag in samples]
    return centre + spread * np.mean(estimates, axis=0)


def _regression(kernel: np.ndarray, values: np.ndarray, cost: float) -> tuple[np.ndarray, float]:
    bounds = np.tile([-float(cost), cost], (len(values), 1))
    weights, bias = solve(kernel, values.astype(np.float64), bounds, TUBE, TOLERANCE)
    return weights[:, None], bias


def _pairs(classes: int) -> np.ndarray:
    """(duels, 2): the earlier and the later class of each duel."""
    return np.column_stack(np.triu_indices(classes, 1))


def _duels(kernel: np.ndarray, labels: np.ndarray, cost: float) -> tuple[np.ndarray, np.ndarray]:
    """The weights and biases of one machine per pair of classes. The later class is positive."""
    pairs = _pairs(labels.max() + 1)
    weights, biases = np.zeros((len(labels), len(pairs))), np.zeros(len(pairs))
    for place, pair in enumerate(pairs):
        rows = np.flatnonzero(np.isin(labels, pair))
        signs = np.where(labels[rows] == pair[1], 1.0, -1.0)
        bounds = cost * (signs[:, None] + [-1, 1]) / 2
        own = submatrix(kernel, rows, rows) if len(pairs) > 1 else kernel
        weights[rows, place], biases[place] = solve(own, signs, bounds, 0.0, TOLERANCE)
    return weights, biases


def _votes(margins: np.ndarray, classes: int) -> np.ndarray:
    """Each class's duels won, with its summed margins to break ties. One duel keeps its margin."""
    if classes == 2:
        return margins[:, 0]
    earlier, later = np.eye(classes)[_pairs(classes).T]
    sums = margins @ (later - earlier)
    return (margins > 0) @ later + (margins <= 0) @ earlier + sums / (3 * (abs(sums) + 1))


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
