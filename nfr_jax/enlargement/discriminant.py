"""The axes that best tell people apart, and how many of them the equaliser drops and keeps.

An axis's *ratio* is its total variance over its within-person variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import isotonic_regression

from nfr_jax.enlargement.moments import image_weights, mean_weights, person_means, second_moment
from nfr_jax.errors import InputError

MIN_AXES = 4
MAX_AXES = 512
MIN_DROPPED = 3  # room for gender and three ancestries
MAX_DROPPED = 12
OUTSTANDING = 2.5  # times the ratio of an ordinary axis
FOLDS = 5
VARIANCE_FLOOR = 0.25  # as a share of the mean variance
WITHIN_SHRINKAGE = 0.5
SCORE_NOISE = 0.056  # what negation adds to a cosine, at three bins and 4,096 symbols


class Discriminant(NamedTuple):
    """Axes in falling order of their ratio."""

    mean: np.ndarray
    axes: np.ndarray  # (width, n_axes), scaled to unit total variance
    ratios: np.ndarray
    # Measured on people left out of the fit, since `ratios` are too high when people are few.
    unseen_ratios: np.ndarray


class _Scatter(NamedTuple):
    """Sums over some people. Those of several folds add up, so the rows are read only once."""

    total: np.ndarray  # about the overall mean, each image weighted by its worth
    worth: float
    within: np.ndarray  # about each person's mean
    freedom: int  # the degrees of freedom of `within`


class Budget(NamedTuple):
    """How much `separation` to keep: `share` of the most there is, but no more than `ample`."""

    share: float
    ample: float


DEFAULT = Budget(share=0.915, ample=4.5)
STRICT = Budget(share=0.655, ample=3.0)


def fit_discriminant(rows: np.ndarray, people: np.ndarray) -> Discriminant:
    """Linear discriminant analysis of identities, within the directions in which rows vary."""
    mean = mean_weights(people) @ rows
    masks = (people % FOLDS == fold for fold in range(FOLDS))
    folds = [_scatter(rows[mask] - mean, people[mask]) for mask in masks]
    everybody = _joined(folds)
    span = _varying_directions(everybody.total / everybody.worth)
    ratios, axes = _solve(everybody, span)
    return Discriminant(mean, axes / np.sqrt(ratios), ratios, _unseen_ratios(folds, span))


def separation(ratios: np.ndarray) -> np.ndarray:
    """For each rank, the mean genuine cosine in standard deviations of the impostor score."""
    total = np.cumsum(ratios)
    genuine = np.cumsum(ratios - 1) / total
    return genuine / np.sqrt(np.cumsum(ratios**2) / total**2 + SCORE_NOISE**2)


def count_outstanding(ratios: np.ndarray) -> int:
    """How many leading axes have a ratio far above the rest, as the axis of an attribute has."""
    return int(np.sum(ratios > OUTSTANDING * ratios[_most_dropped(ratios)]))


def count_demographic(ratios: np.ndarray) -> int:
    """How many leading axes to treat as demographic: the outstanding ones, but at least a few."""
    return min(max(count_outstanding(ratios), MIN_DROPPED), _most_dropped(ratios))


def choose_axes(ratios: np.ndarray, budget: Budget) -> tuple[int, int]:
    """How many leading axes can be dropped, and how many of the next are enough to keep.

    Leakage through covariances grows with the square of the rank, so keep as few as will do.
    A face model with more separation than is needed can drop more than its demographic axes.
    """
    demographic = count_demographic(ratios)
    affordable = [
        dropped
        for dropped in range(demographic, _most_dropped(ratios) + 1)
        if DEFAULT.share * separation(ratios[dropped:]).max() >= DEFAULT.ample
    ]
    dropped = max(affordable, default=demographic)
    by_rank = separation(ratios[dropped:])
    enough = by_rank >= min(budget.share * by_rank.max(), budget.ample)
    return dropped, max(int(np.argmax(enough)) + 1, 2)


def _most_dropped(ratios: np.ndarray) -> int:
    return min(MAX_DROPPED, len(ratios) // 3)


def _varying_directions(covariance: np.ndarray) -> np.ndarray:
    """Face models leave many directions almost empty, and whitening those would amplify noise."""
    variances, axes = np.linalg.eigh(covariance)
    # Variances are capped so that a few very large ones cannot lift the floor above all others.
    floor = VARIANCE_FLOOR * np.minimum(variances, np.quantile(variances, 0.9)).mean()
    span = axes[:, variances > max(floor, 1e-12)]
    if span.shape[1] < MIN_AXES:
        raise InputError(
            f"Equalising needs embeddings that vary in at least {MIN_AXES} directions; "
            f"these vary in {span.shape[1]}."
        )
    return span[:, -MAX_AXES:]


def _scatter(rows: np.ndarray, people: np.ndarray) -> _Scatter:
    worth, means = image_weights(people), person_means(rows, people)
    residuals = rows - means[np.unique(people, return_inverse=True)[1]]
    within = residuals.T @ residuals
    return _Scatter(second_moment(rows, worth), worth.sum(), within, len(rows) - len(means))


def _joined(folds: list[_Scatter]) -> _Scatter:
    return _Scatter._make(sum(field) for field in zip(*folds, strict=True))


def _solve(scatter: _Scatter, span: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ratios within `span`, and their axes scaled to unit within-person variance."""
    width, freedom = span.shape[1], scatter.freedom
    total = span.T @ scatter.total @ span / scatter.worth
    within = span.T @ scatter.within @ span / max(freedom, 1)
    level = max(np.trace(within), 1e-3 * np.trace(total)) / width
    # The face model was trained for plain distances, so the within-person covariance is shrunk
    # towards a sphere: by half, and by more when there are few images to estimate it from.
    trust = (1 - WITHIN_SHRINKAGE) * freedom / (freedom + width)
    ratios, axes = eigh(total, trust * within + (1 - trust) * level * np.eye(width))
    return ratios[::-1], span @ axes[:, ::-1]


def _unseen_ratios(folds: list[_Scatter], span: np.ndarray) -> np.ndarray:
    """Cross-validated ratios, smoothed so that they never rise."""
    everybody = _joined(folds)
    total, within = np.zeros((2, span.shape[1]))
    for number, unseen in enumerate(folds):
        _, axes = _solve(_joined(folds[:number] + folds[number + 1 :]), span)
        total += np.sum(unseen.total @ axes * axes, axis=0) / everybody.worth
        within += np.sum(unseen.within @ axes * axes, axis=0) / everybody.freedom
    ratios = total / np.maximum(within, 1e-3 * total)
    return np.maximum(isotonic_regression(ratios, increasing=False).x, 1.01)
