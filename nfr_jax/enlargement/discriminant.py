"""The axes that best tell people apart, and how many of them the equaliser drops and keeps.

An axis's *ratio* is its total variance divided by its within-person variance. The *rank* is the
number of axes that are kept.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import isotonic_regression

from nfr_jax.common.errors import InputError
from nfr_jax.enlargement.moments import (
    image_weights,
    mean_weights,
    second_moment,
    within_scatter,
)

MIN_AXES = 4
MAX_AXES = 512
MIN_DROPPED = 3  # enough axes to hold gender and three ancestry groups
MAX_DROPPED = 12
OUTSTANDING = 2.5  # an axis is outstanding if its ratio is this many times an ordinary axis's
FOLDS = 5
VARIANCE_FLOOR = 0.25  # directions with less than this fraction of the mean variance are ignored
WITHIN_SHRINKAGE = 0.5
SCORE_NOISE = 0.056  # the standard deviation that negation adds to a cosine, at k = 3 and L = 4,096


class Discriminant(NamedTuple):
    """The discriminant axes, sorted from the highest ratio to the lowest."""

    mean: np.ndarray
    axes: np.ndarray  # (width, n_axes), scaled to unit total variance
    ratios: np.ndarray
    # Cross-validated ratios. With few people, `ratios` are overestimates.
    unseen_ratios: np.ndarray


class _Scatter(NamedTuple):
    """Scatter matrices of some people. They add up across folds, so rows are read only once."""

    total: np.ndarray  # about the overall mean, weighted by `image_weights`
    worth: float  # the sum of those weights
    within: np.ndarray  # about each person's mean
    freedom: int  # the degrees of freedom of `within`


class Budget(NamedTuple):
    """How much `separation` to keep: min(`share` * the highest possible, `ample`)."""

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
    """How well the first 1, 2, ... axes separate genuine from impostor scores.

    Each value is the mean genuine cosine divided by the standard deviation of the impostor score.
    With r the ratios of the axes used:

        (sum(r - 1) / sum(r)) / sqrt(sum(r^2) / sum(r)^2 + SCORE_NOISE^2)
    """
    total = np.cumsum(ratios)
    genuine = np.cumsum(ratios - 1) / total
    return genuine / np.sqrt(np.cumsum(ratios**2) / total**2 + SCORE_NOISE**2)


def count_outstanding(ratios: np.ndarray) -> int:
    """The number of leading axes with a ratio far above the rest, as is typical of attributes."""
    return int(np.sum(ratios > OUTSTANDING * ratios[_most_dropped(ratios)]))


def count_demographic(ratios: np.ndarray) -> int:
    """How many leading axes to treat as demographic: the outstanding ones, but at least a few."""
    return min(max(count_outstanding(ratios), MIN_DROPPED), _most_dropped(ratios))


def choose_axes(ratios: np.ndarray, budget: Budget) -> tuple[int, int]:
    """The number of leading axes to drop, and the number of following axes to keep.

    Leakage through covariances grows with the square of the rank, so this keeps the fewest axes
    that meet `budget`. If a face model has separation to spare, more than its demographic axes are
    dropped.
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
    """The principal axes with enough variance. Whitening nearly empty ones would amplify noise."""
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
    worth = image_weights(people)
    return _Scatter(second_moment(rows, worth), worth.sum(), *within_scatter(rows, people))


def _joined(folds: list[_Scatter]) -> _Scatter:
    return _Scatter._make(sum(field) for field in zip(*folds, strict=True))


def _solve(scatter: _Scatter, span: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ratios within `span`, and their axes scaled to unit within-person variance."""
    width, freedom = span.shape[1], scatter.freedom
    total = span.T @ scatter.total @ span / scatter.worth
    within = span.T @ scatter.within @ span / max(freedom, 1)
    level = max(np.trace(within), 1e-3 * np.trace(total)) / width
    # The face model was trained for unweighted distances, so shrink the within-person covariance
    # towards a multiple of the identity: by half, and by more when there are few images.
    trust = (1 - WITHIN_SHRINKAGE) * freedom / (freedom + width)
    ratios, axes = eigh(total, trust * within + (1 - trust) * level * np.eye(width))
    return ratios[::-1], span @ axes[:, ::-1]


def _unseen_ratios(folds: list[_Scatter], span: np.ndarray) -> np.ndarray:
    """Cross-validated ratios, smoothed so that they never rise from one axis to the next."""
    everybody = _joined(folds)
    total, within = np.zeros((2, span.shape[1]))
    for number, unseen in enumerate(folds):
        _, axes = _solve(_joined(folds[:number] + folds[number + 1 :]), span)
        total += np.sum(unseen.total @ axes * axes, axis=0) / everybody.worth
        within += np.sum(unseen.within @ axes * axes, axis=0) / everybody.freedom
    ratios = total / np.maximum(within, 1e-3 * total)
    return np.maximum(isotonic_regression(ratios, increasing=False).x, 1.01)
