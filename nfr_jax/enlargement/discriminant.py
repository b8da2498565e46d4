"""The axes that best tell people apart, and how many of them the equaliser drops and keeps.

An axis's *ratio* is its total variance over its within-person variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import isotonic_regression

from nfr_jax.enlargement.moments import image_weights, person_means, second_moment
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


class Budget(NamedTuple):
    """How much `separation` to keep: `share` of the most there is, but no more than `ample`."""

    share: float
    ample: float


DEFAULT = Budget(share=0.915, ample=4.5)
STRICT = Budget(share=0.655, ample=3.0)


def fit_discriminant(rows: np.ndarray, people: np.ndarray) -> Discriminant:
    """Linear discriminant analysis of identities, within the directions in which rows vary."""
    weights = image_weights(people)
    mean = weights @ rows
    rows = rows - mean
    span = _varying_directions(second_moment(rows, weights))
    rows = rows @ span
    ratios, axes = _solve(rows, people)
    return Discriminant(mean, span @ axes / np.sqrt(ratios), ratios, _unseen_ratios(rows, people))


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


def _within_scatter(rows: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, int]:
    """The scatter of images about their person's mean, and its degrees of freedom."""
    means = person_means(rows, people)
    residuals = rows - means[np.unique(people, return_inverse=True)[1]]
    return residuals.T @ residuals, len(rows) - len(means)


def _solve(rows: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ratios, and their axes scaled to unit within-person variance."""
    width = rows.shape[1]
    total = second_moment(rows, image_weights(people))
    scatter, freedom = _within_scatter(rows, people)
    within = scatter / max(freedom, 1)
    level = max(np.trace(within), 1e-3 * np.trace(total)) / width
    # The face model was trained for plain distances, so the within-person covariance is shrunk
    # towards a sphere: by half, and by more when there are few images to estimate it from.
    trust = (1 - WITHIN_SHRINKAGE) * freedom / (freedom + width)
    ratios, axes = eigh(total, trust * within + (1 - trust) * level * np.eye(width))
    return ratios[::-1], axes[:, ::-1]


def _unseen_ratios(rows: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Cross-validated ratios, smoothed so that they never rise."""
    weights = image_weights(people)
    total, within = np.zeros((2, rows.shape[1]))
    for fold in range(FOLDS):
        unseen = people % FOLDS == fold
        projected = rows[unseen] @ _solve(rows[~unseen], people[~unseen])[1]
        total += weights[unseen] @ projected**2
        within += np.diag(_within_scatter(projected, people[unseen])[0])
    within /= len(rows) - (people[-1] + 1)
    ratios = total / np.maximum(within, 1e-3 * total)
    return np.maximum(isotonic_regression(ratios, increasing=False).x, 1.01)
