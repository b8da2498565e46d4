"""The statistics behind `fit_equaliser`: discriminant axes, then the parts and their maps.

Throughout, `people` numbers each row's person from zero, in rising order.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, polar
from scipy.optimize import isotonic_regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from nfr_jax.errors import InputError

MIN_AXES = 4
MAX_AXES = 512
MIN_DROPPED = 3  # room for gender and three ancestries
MAX_DROPPED = 12
AXIS_FOLDS = 5
VARIANCE_FLOOR = 0.25  # as a share of the mean variance
WITHIN_SHRINKAGE = 0.5
SCORE_NOISE = 0.056  # what negation adds to a cosine, at three bins and 4,096 symbols

MAX_PARTS = 7
PEOPLE_PER_PART = 20
TEMPERATURE = 2.5  # soft borders keep two images of one person from taking different maps
PART_FOLDS = 12
DISAGREEMENT_COST = 1.25  # what a squared covariance difference costs, in log ratio
GAIN = 1.2  # soft borders also blur the parts' differences, so correct a little more
PART_VARIANCE_FLOOR = 0.2  # of the pooled variance; bounds how far a map may stretch


class Discriminant(NamedTuple):
    """Axes in order of their ratio of total to within-person variance."""

    mean: np.ndarray
    axes: np.ndarray  # (width, n_axes), scaled to unit within-person variance
    ratios: np.ndarray
    unseen_ratios: np.ndarray  # on people left out of the fit: few people flatter their axes


class Budget(NamedTuple):
    """How much `separation` to keep: a share of what there is, but never more than is ample."""

    share: float
    ample: float


DEFAULT = Budget(share=0.915, ample=4.5)
STRICT = Budget(share=0.655, ample=3.0)


def fit_discriminant(rows: np.ndarray, people: np.ndarray) -> Discriminant:
    """Linear discriminant analysis of identities, within the span that the rows really fill."""
    weights = image_weights(people)
    mean = weights @ rows
    rows = rows - mean
    span = _real_span(second_moment(rows, weights))
    rows = rows @ span
    ratios, axes = _solve(rows, people)
    return Discriminant(mean, span @ axes, ratios, _unseen_ratios(rows, people))


def separation(ratios: np.ndarray) -> np.ndarray:
    """For each rank, the mean genuine cosine in standard deviations of the impostor score."""
    total = np.cumsum(ratios)
    genuine = np.cumsum(ratios - 1) / total
    return genuine / np.sqrt(np.cumsum(ratios**2) / total**2 + SCORE_NOISE**2)


def count_demographic(ratios: np.ndarray) -> int:
    """How many leading axes stand out. A trait that never varies within a person makes one."""
    most = min(MAX_DROPPED, len(ratios) // 3)
    return min(max(int(np.sum(ratios > 2.5 * ratios[most])), MIN_DROPPED), most)


def choose_axes(ratios: np.ndarray, demographic: int, budget: Budget) -> tuple[int, int]:
    """How many leading axes to drop, and how many of the next to keep.

    Leakage through covariances grows with the square of the rank, so keep as few as will do.
    A model with separation to spare first gives up more of its leading axes, which tell most.
    """
    spare = [
        dropped
        for dropped in range(demographic, min(MAX_DROPPED, len(ratios) // 3) + 1)
        if DEFAULT.share * separation(ratios[dropped:]).max() >= DEFAULT.ample
    ]
    dropped = max(spare, default=demographic)
    by_rank = separation(ratios[dropped:])
    enough = by_rank >= min(budget.share * by_rank.max(), budget.ample)
    return dropped, max(int(np.argmax(enough)) + 1, 2)


def image_weights(people: np.ndarray) -> np.ndarray:
    """Weights that sum to one. A person's images are correlated, so each counts for less."""
    weights = 1 / (1 + 0.4 * (np.bincount(people)[people] - 1))
    return weights / weights.sum()


def person_means(rows: np.ndarray, people: np.ndarray) -> np.ndarray:
    """One row for each person present."""
    _, starts, counts = np.unique(people, return_index=True, return_counts=True)
    return np.add.reduceat(rows, starts) / counts[:, None]


def second_moment(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted covariance of centred rows."""
    return (rows.T * weights) @ rows


def _real_span(covariance: np.ndarray) -> np.ndarray:
    """Face models leave many directions all but empty; whitening those would amplify noise."""
    variances, axes = np.linalg.eigh(covariance)
    # Capped, so that a few dominant directions cannot lift the floor over all the others.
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
    width = rows.shape[1]
    total = second_moment(rows, image_weights(people))
    scatter, freedom = _within_scatter(rows, people)
    within = scatter / max(freedom, 1)
    level = max(np.trace(within), 1e-3 * np.trace(total)) / width
    # The face model was trained for its own metric, so lean on that, the more with few images.
    trust = (1 - WITHIN_SHRINKAGE) * freedom / (freedom + width)
    ratios, axes = eigh(total, trust * within + (1 - trust) * level * np.eye(width))
    return ratios[::-1], axes[:, ::-1]


def _unseen_ratios(rows: np.ndarray, people: np.ndarray) -> np.ndarray:
    weights = image_weights(people)
    total, within = np.zeros((2, rows.shape[1]))
    for fold in range(AXIS_FOLDS):
        unseen = people % AXIS_FOLDS == fold
        projected = rows[unseen] @ _solve(rows[~unseen], people[~unseen])[1]
        total += weights[unseen] @ projected**2
        within += np.diag(_within_scatter(projected, people[unseen])[0])
    within /= len(rows) - (people[-1] + 1)
    ratios = total / np.maximum(within, 1e-3 * total)
    return np.maximum(isotonic_regression(ratios, increasing=False).x, 1.01)


def fit_mixture(
    rng: np.random.Generator, rows: np.ndarray, people: np.ndarray
) -> dict[str, np.ndarray]:
    """A tempered Gaussian mixture of people: logit = offset - |(row - centre) @ whitener|^2."""
    means = person_means(rows, people)
    parts = int(np.clip(len(means) // PEOPLE_PER_PART, 2, MAX_PARTS))
    mixture = GaussianMixture(parts, n_init=3, reg_covar=0.1, random_state=int(rng.integers(2**32)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # any smooth cover will do
        mixture.fit(means)
    whiteners = mixture.precisions_cholesky_
    return {
        "part_centres": mixture.means_,
        "part_whiteners": whiteners / np.sqrt(2 * TEMPERATURE),
        "part_offsets": (np.log(mixture.weights_) + np.linalg.slogdet(whiteners)[1]) / TEMPERATURE,
    }


def fit_transport(
    rows: np.ndarray, people: np.ndarray, shares: np.ndarray, ratios: np.ndarray, rank: int
) -> dict[str, np.ndarray]:
    """Shifts, and maps to `rank` outputs, that give every part the same mean and covariance.

    `rows` are white coordinates on discriminant axes, whose variance ratios are `ratios`.
    `shares` is (n, parts): how much each row belongs to each part.
    """
    weights = image_weights(people)
    average = (shares.T + 1e-9) * weights
    average /= average.sum(axis=1, keepdims=True)
    shifts = average @ rows
    # Blending leaves some of each mean behind. Removing it exactly would amplify its noise.
    shifts += average @ (rows - shares @ shifts)
    covariances = _part_covariances(rows - shares @ shifts, people, shares, average)
    # A small part counts as much as a large one, as a small class does for an attacker.
    outputs = quiet_directions(covariances, np.full(len(shifts), 1 / len(shifts)), ratios, rank)
    maps = [transport_map(covariance, ratios, outputs) for covariance in covariances]
    return {"part_shifts": shifts, "part_maps": np.stack(maps)}


def quiet_directions(
    covariances: np.ndarray, sizes: np.ndarray, ratios: np.ndarray, rank: int
) -> np.ndarray:
    """Orthonormal directions that separate people well and on which the parts already agree.

    Where covariances differ so do the higher moments, which no linear map can even out.
    """
    differences = covariances - np.tensordot(sizes, covariances, axes=1)
    disagreement = np.tensordot(sizes, differences @ differences, axes=1)
    merit = np.diag(np.log(ratios)) - DISAGREEMENT_COST * disagreement
    span = np.linalg.eigh(merit)[1][:, -rank:]
    return span @ np.linalg.eigh(second_moment(span, ratios))[1][:, ::-1]


def transport_map(covariance: np.ndarray, ratios: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """A part's map onto `outputs`: they come out uncorrelated, with their ratios as variances."""
    # Of all whitenings take the one that moves the strong axes least: the Gaussian
    # optimal-transport map, when a step along an axis costs its ratio to the fourth power.
    root = _power(covariance, 0.5, floor=0)
    white = np.linalg.solve(root, polar(root * (ratios / ratios.max()) ** 4)[0])
    # One step of subspace iteration turns the outputs towards what separates this part's people.
    variances = ratios @ outputs**2
    within = second_moment(white, 1 / ratios)
    turned = polar(np.linalg.solve(within, outputs / ratios[:, None] * variances))[0]
    return white @ turned * np.sqrt(variances)


def _part_covariances(
    rows: np.ndarray, people: np.ndarray, shares: np.ndarray, average: np.ndarray
) -> np.ndarray:
    weights = image_weights(people)
    colour = _power(second_moment(rows, weights), 0.5, floor=1e-3)
    features = _uncorrelated(shares, weights)
    contrasts = _contrasts(rows @ np.linalg.inv(colour), people, features)
    relative = np.eye(len(colour)) + np.tensordot(average @ features, contrasts, axes=1)
    return np.stack([colour @ _power(part, 1, PART_VARIANCE_FLOOR) @ colour for part in relative])


def _power(matrix: np.ndarray, exponent: float, floor: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, floor) ** exponent) @ vectors.T


def _uncorrelated(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Centred combinations of the shares with unit variance and no correlation."""
    centred = shares - weights @ shares
    values, vectors = np.linalg.eigh(second_moment(centred, weights))
    real = values > max(1e-3 * values.max(), 1e-9)
    return centred @ vectors[:, real] / np.sqrt(values[real])


def _contrasts(rows: np.ndarray, people: np.ndarray, features: np.ndarray) -> np.ndarray:
    """How the covariance of white rows changes with each feature, less its sampling error.

    Correcting a difference that is only noise would plant a leak. Folds of people measure the
    noise, and each combination of features is shrunk by its own signal-to-noise ratio (Efron
    and Morris, 1972), so that large real contrasts survive and those of small parts fade.
    """
    count, width = features.shape[1], rows.shape[1]
    weighted = features * image_weights(people)[:, None]
    folds = np.zeros((PART_FOLDS, count, width, width))
    for fold in range(PART_FOLDS):
        inside = people % PART_FOLDS == fold
        for feature, weights in enumerate(weighted[inside].T):
            moment = second_moment(rows[inside], weights)
            folds[fold, feature] = moment - weights.sum() * np.eye(width)
    total, errors = folds.sum(axis=0), folds - folds.mean(axis=0)
    noise = (
        np.tensordot(errors, errors, axes=([0, 2, 3], [0, 2, 3])) * PART_FOLDS / (PART_FOLDS - 1)
    )
    noise += 1e-9 * np.eye(count)
    powers, mixes = eigh(np.tensordot(total, total, axes=([1, 2], [1, 2])), noise)
    cleaned = np.zeros_like(total)
    for index in np.flatnonzero(powers > 1.03):
        contrast = np.tensordot(folds, mixes[:, index], axes=(1, 0))
        cleaned[index] = _shrink(contrast, signal=1 - 1 / powers[index])
    return np.tensordot(noise @ mixes, cleaned, axes=1)


def _shrink(folds: np.ndarray, signal: float) -> np.ndarray:
    """Denoise the sum of `folds`, of whose squared norm the share `signal` is real."""
    total = folds.sum(axis=0)
    values, vectors = np.linalg.eigh(total)
    # Real contrasts lie in few directions, which eigenvalues taken on unseen people bring out.
    unseen = np.zeros_like(values)
    for fold in folds:
        others = np.linalg.eigh(total - fold)[1]
        unseen += np.sum(fold @ others * others, axis=0)
    values = 0.4 * signal * values + 0.6 * isotonic_regression(unseen).x
    return min(GAIN, 1 / signal) * (vectors * values) @ vectors.T
