"""Adapts a population's cells to the user's training people ("own people"), who have no labels."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from nfr_jax.data.people import person_sums
from nfr_jax.enlargement.moments import at_least, augmented_moment, image_weights


class Gaussians(NamedTuple):
    """One Gaussian per cell."""

    mix: np.ndarray  # (cells,), summing to one
    means: np.ndarray  # (cells, axes)
    covariances: np.ndarray  # (cells, axes, axes)


def memberships(
    cells: Gaussians, rows: np.ndarray, people: np.ndarray, temperature: float = 3.0
) -> np.ndarray:
    """The (n, cells) probability that each row's person, numbered in `people`, is in each cell.

    Faces are not quite Gaussian, so their log-likelihoods are divided by a `temperature`.
    """
    roots = np.linalg.cholesky(cells.covariances)
    pairs = zip(cells.means, np.linalg.inv(roots).mT.astype(np.float32), strict=True)
    distances = np.stack([np.sum(((rows - m) @ w) ** 2, axis=1) for m, w in pairs], axis=1)
    likelihoods = -distances / 2 - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(1)
    evidence = person_sums(likelihoods * image_weights(people)[:, None], people)[people]
    return softmax(evidence / temperature + np.log(cells.mix), axis=1)


def adapt(
    cells: Gaussians,
    shares: np.ndarray,
    rows: np.ndarray,
    members: np.ndarray,
    priors: tuple[float, float, float] = (30, 80, 2000),
) -> Gaussians:
    """Moves the cells towards the own people, by kernel ridge regression across cells.

    Args:
        cells: the population's.
        shares: (cells, classes). Cells that share classes change together.
        rows: (n, axes), the own people's faces.
        members: (n, cells), each row's weight in each cell.
        priors: how many own people weigh as much as the population in the mix, in a mean and in a
            covariance.
    """
    pairs = zip(cells.means, members.T, strict=True)
    sums = np.stack([augmented_moment(rows - mean, weights, 1e-3) for mean, weights in pairs])
    sizes, offsets, scatters = sums[:, -1, -1], sums[:, -1, :-1], sums[:, :-1, :-1]
    kernel = 1 + 2 / 3 * shares @ shares.T

    def smoother(prior: float) -> np.ndarray:
        return kernel @ np.linalg.inv(prior * np.eye(len(sizes)) + sizes[:, None] * kernel)

    mix_prior, mean_prior, covariance_prior = priors
    shifts = smoother(mean_prior) @ offsets
    cross = shifts[:, :, None] * (offsets - sizes[:, None] * shifts / 2)[:, None]
    excess = scatters - cross - cross.mT - sizes[:, None, None] * cells.covariances
    covariances = cells.covariances + np.tensordot(smoother(covariance_prior), excess, axes=1)
    return Gaussians(
        (sizes + mix_prior * cells.mix) / (sizes.sum() + mix_prior),
        cells.means + shifts,
        at_least(covariances, cells.covariances, 0.3),  # the regression may undershoot zero
    )
