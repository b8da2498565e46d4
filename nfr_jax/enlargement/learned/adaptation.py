"""Adapts a population's cells to the user's training people ("own people"), who have no labels.

Throughout, `people` holds each row's person number, counted from zero.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from nfr_jax.data.people import person_sums
from nfr_jax.enlargement.learned.denoising import at_least
from nfr_jax.enlargement.moments import augmented_moment, image_weights, within_scatter

ROUNDS = 3
FOLDS = 3
TEMPERATURE = 3.0  # faces are not quite Gaussian, so their likelihoods are overconfident
# For each statistic, the number of own people who together weigh as much as the population.
MIX_PRIOR = 30
MEAN_PRIOR = 80
COVARIANCE_PRIOR = 2000
# The extra coupling of cells that share a class; any two cells have a coupling of 1.
LIKENESS = 2 / 3
BLUR = 0.15  # the fraction of the mean covariance that is added while assigning people to cells
LEAST_VARIANCE = 0.3  # a floor on adapted variances, as a fraction of the population's


class Gaussians(NamedTuple):
    """One Gaussian per cell."""

    mix: np.ndarray  # (cells,), summing to one
    means: np.ndarray  # (cells, axes)
    covariances: np.ndarray  # (cells, axes, axes)


def adapt(
    population: Gaussians, shares: np.ndarray, rows: np.ndarray, people: np.ndarray
) -> tuple[Gaussians, np.ndarray]:
    """EM that starts from the population and uses it as its prior.

    Each fold of people is assigned using cells that were adapted to the other folds. Otherwise a
    cell would overfit the people who were first assigned to it, and they would never leave it.

    Args:
        population: the population's cells.
        shares: (cells, classes). Cells that share classes change together.
        rows: (n, axes), the own people's faces.
        people: each row's person.

    Returns:
        The adapted cells, and the (n, cells) probability that each row belongs to each cell.
    """
    kernel = 1 + LIKENESS * shares @ shares.T
    weights, chances = image_weights(people), np.empty((len(rows), len(shares)))
    folds = [np.flatnonzero(people % FOLDS == fold) for fold in range(FOLDS)]
    blur = BLUR * population.covariances.mean(0)
    judges = [population] * FOLDS
    for remaining in reversed(range(ROUNDS)):
        for fold, judge in zip(folds, judges, strict=True):
            chances[fold] = _chances(judge, rows[fold], people[fold])
        members = chances * weights[:, None]
        sums = [_sums(population.means, rows[fold], members[fold]) for fold in folds]
        total = np.sum(sums, axis=0)
        if remaining:
            others = (_updated(population, kernel, total - own) for own in sums)
            judges = [one._replace(covariances=one.covariances + blur) for one in others]
    adapted = _updated(population, kernel, total)
    floored = at_least(adapted.covariances, population.covariances, LEAST_VARIANCE)
    return adapted._replace(covariances=floored), chances


def within_covariance(rows: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, int]:
    """The covariance of faces about their person's mean, and its degrees of freedom."""
    scatter, freedom = within_scatter(rows, people)
    return scatter / freedom, freedom


def _chances(cells: Gaussians, rows: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The E step: (n, cells) probabilities, from the summed log-likelihoods of each person."""
    try:
        roots = np.linalg.cholesky(cells.covariances)
    except np.linalg.LinAlgError:  # own people who vary far less than the population does
        roots = np.linalg.cholesky(at_least(cells.covariances, np.eye(rows.shape[1]), 0.01))
    whiteners = np.linalg.inv(roots).mT.astype(np.float32)
    pairs = zip(cells.means.astype(np.float32), whiteners, strict=True)
    distances = np.stack([np.sum(((rows - m) @ w) ** 2, axis=1) for m, w in pairs], axis=1)
    likelihoods = -distances / 2 - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(1)
    evidence = person_sums(likelihoods * image_weights(people)[:, None], people)[people]
    return softmax(evidence / TEMPERATURE + np.log(cells.mix), axis=1)


def _sums(means: np.ndarray, rows: np.ndarray, members: np.ndarray) -> np.ndarray:
    """For each cell the weighted sum of [x - mean, 1]'[x - mean, 1]."""
    pairs = zip(means, members.T, strict=True)
    return np.stack([augmented_moment(rows - mean, weights, 1e-3) for mean, weights in pairs])


def _updated(population: Gaussians, kernel: np.ndarray, sums: np.ndarray) -> Gaussians:
    """The M step: kernel ridge regression, across cells, of how the own people differ."""
    sizes, offsets, scatters = sums[:, -1, -1], sums[:, -1, :-1], sums[:, :-1, :-1]

    def smoother(prior: float) -> np.ndarray:
        return kernel @ np.linalg.inv(prior * np.eye(len(sizes)) + sizes[:, None] * kernel)

    shifts = smoother(MEAN_PRIOR) @ offsets
    cross = shifts[:, :, None] * (offsets - sizes[:, None] * shifts / 2)[:, None]
    excess = scatters - cross - cross.mT - sizes[:, None, None] * population.covariances
    return Gaussians(
        (sizes + MIX_PRIOR * population.mix) / (sizes.sum() + MIX_PRIOR),
        population.means + shifts,
        population.covariances + np.tensordot(smoother(COVARIANCE_PRIOR), excess, axes=1),
    )
