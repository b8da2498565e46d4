"""The axes that best tell people apart, and how many of them the equaliser drops and keeps.

`separation.py` explains the *ratio* of an axis, and the *rank*.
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
from nfr_jax.enlargement.separation import lowest_rank, separation, to_keep

MIN_AXES = 4
MAX_AXES = 512
MIN_DROPPED = 3  # enough axes to hold gender and three ancestry groups
MAX_DROPPED = 12
OUTSTANDING = 2.5  # an axis is outstanding if its ratio is this many times an ordinary axis's
FOLDS = 5
DEFAULT, STRICT = (0.915, 4.5, 0.8), (0.655, 3.0, 0)  # the arguments of `separation.to_keep`
VARIANCE_FLOOR = 0.25  # directions with less than this fraction of the mean variance are ignored
WITHIN_SHRINKAGE = 0.5


class Discriminant(NamedTuple):
    """The discriminant axes, sorted from the highest ratio to the lowest."""

    mean: np.ndarray
    axes: np.ndarray  # (width, n_axes), scaled to unit total variance
    ratios: np.ndarray
    # Cross-validated ratios. With few people, `ratios` are overestimates.
    unseen_ratios: np.ndarray


def fit_discriminant(rows: np.ndarray, people: np.ndarray) -> Discriminant:
    """Linear discriminant analysis of identities, within the directions in which rows vary."""
    mean = mean_weights(people) @ rows
    centred, worth = rows - mean, image_weights(people)
    within, freedom = within_scatter(rows, people)
    total = second_moment(centred, worth)
    span = _varying_directions(total / worth.sum())
    ratios, axes = _solve(total / worth.sum(), within, freedom, span)
    unseen = np.zeros((2, span.shape[1]))
    for out in (people % FOLDS == fold for fold in range(FOLDS)):
        theirs = second_moment(centred[out], worth[out]), *within_scatter(rows[out], people[out])
        others = (total - theirs[0]) / worth[~out].sum(), within - theirs[1], freedom - theirs[2]
        _, found = _solve(*others, span)
        unseen += [np.sum(scatter @ found * found, axis=0) for scatter in theirs[:2]]
    spread, noise = unseen[0] / worth.sum(), unseen[1] / freedom
    # Smoothed, so that they never rise from one axis to the next.
    falling = isotonic_regression(spread / np.maximum(noise, 1e-3 * spread), increasing=False).x
    return Discriminant(mean, axes / np.sqrt(ratios), ratios, np.maximum(falling, 1.01))


def count_outstanding(ratios: np.ndarray) -> int:
    """The number of leading axes with a ratio far above the rest, as is typical of attributes."""
    return int(np.sum(ratios > OUTSTANDING * ratios[_most_dropped(ratios)]))


def count_demographic(ratios: np.ndarray) -> int:
    """How many leading axes to treat as demographic: the outstanding ones, but at least a few."""
    return min(max(count_outstanding(ratios), MIN_DROPPED), _most_dropped(ratios))


def choose_axes(ratios: np.ndarray, strict: bool, patterns: int) -> tuple[int, int]:
    """The number of leading axes to drop, and the number of following axes to keep.

    Leakage through covariances grows with the square of the rank, so this keeps the fewest axes
    that separate enough. If a face model has separation to spare, more than its demographic axes
    are dropped.
    """
    demographic = count_demographic(ratios)
    affordable = [
        dropped
        for dropped in range(demographic, _most_dropped(ratios) + 1)
        if DEFAULT[0] * separation(ratios[dropped:]).max() >= DEFAULT[1]
    ]
    dropped = max(affordable, default=demographic)
    by_rank = separation(ratios[dropped:])
    wanted = to_keep(by_rank, *(STRICT if strict else DEFAULT))
    return dropped, lowest_rank(by_rank, wanted, patterns, dropped)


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


def _solve(total: np.ndarray, scatter: np.ndarray, freedom: int, span: np.ndarray) -> tuple:
    """The ratios within `span`, and their axes scaled to unit within-person variance."""
    width, total = span.shape[1], span.T @ total @ span
    within = span.T @ scatter @ span / max(freedom, 1)
    level = max(np.trace(within), 1e-3 * np.trace(total)) / width
    # The face model was trained for unweighted distances, so shrink the within-person covariance
    # towards a multiple of the identity: by half, and by more when there are few images.
    trust = (1 - WITHIN_SHRINKAGE) * freedom / (freedom + width)
    ratios, axes = eigh(total, trust * within + (1 - trust) * level * np.eye(width))
    return ratios[::-1], span @ axes[:, ::-1]
