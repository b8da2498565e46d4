"""A Gaussian mixture of people with full covariances, fitted by cross-fitted EM.

A full covariance has so many parameters that it overfits whichever people it is estimated from, so
plain EM stays at its random start. Here each person is scored by Gaussians estimated from other
people, so EM strengthens only the differences that generalise to new people.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import softmax

from nfr_jax.data.people import person_sums
from nfr_jax.enlargement.moments import augmented_moment, image_weights

FOLDS = 5
STEPS = 40
COVARIANCE_PRIOR = 1.5  # the weight of the pooled covariance, in people per dimension
CENTRE_PRIOR = 10.0  # the weight of the overall mean, in people
RIDGE = 0.01  # keeps the pooled covariance invertible


class Mixture(NamedTuple):
    """The log odds of part k for a row x are offsets[k] - |(x - centres[k]) @ whiteners[k]|^2."""

    centres: np.ndarray  # (parts, width)
    whiteners: np.ndarray  # (parts, width, width)
    offsets: np.ndarray  # (parts,)

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """(n, parts) log odds."""
        parts = zip(self.centres, self.whiteners, strict=True)
        whitened = ((rows - centre) @ whitener for centre, whitener in parts)
        return self.offsets - np.column_stack([np.einsum("ni,ni->n", w, w) for w in whitened])


def fit_mixture(
    rng: np.random.Generator,
    rows: np.ndarray,
    people: np.ndarray,
    start: np.ndarray,
    steps: int = STEPS,
) -> tuple[Mixture, np.ndarray]:
    """Fit a mixture in which all the images of one person belong to the same part.

    Args:
        rng: assigns people to new folds at each step.
        rows: (n, width), centred, with variances near one.
        people: each row's person, numbered from zero.
        start: (people, parts) shares, such as guessed classes or `rng.dirichlet` draws.
        steps: the number of EM steps.

    Returns:
        The mixture, and each row's (n, parts) log odds from a fit that left its person out.
    """
    rows = rows.astype(np.float32)
    weights, shares = image_weights(people), start
    logits = np.empty((len(rows), start.shape[1]))
    for _ in range(steps):
        fold_of = (rng.permutation(len(shares)) % FOLDS)[people]
        folds = [np.flatnonzero(fold_of == fold) for fold in range(FOLDS)]
        members = (shares[people].T * weights).astype(np.float32)
        moments = [[augmented_moment(rows[f], part, 1e-4) for part in members[:, f]] for f in folds]
        total = np.sum(moments, axis=0)
        for fold, own in zip(folds, moments, strict=True):
            logits[fold] = _gaussians(total - own).logits(rows[fold])
        # Sum the log-likelihoods of a person's images, but add each part's log prior only once.
        log_sizes = np.log(total[:, -1, -1] + CENTRE_PRIOR)
        evidence = person_sums((logits - log_sizes) * weights[:, None], people)
        shares = softmax(evidence + log_sizes, axis=1)
    return _gaussians(total), logits


def _gaussians(moments: np.ndarray) -> Mixture:
    """The M step. Each covariance is shrunk towards the pooled one, most for small parts."""
    sums, sizes, width = moments[:, -1, :-1], moments[:, -1, -1], moments.shape[1] - 1
    centres = sums / (sizes[:, None] + CENTRE_PRIOR)
    scatters = moments[:, :-1, :-1] - centres[:, :, None] * sums[:, None]
    pooled = scatters.sum(axis=0) / sizes.sum() + RIDGE * np.eye(width, dtype=np.float32)
    prior = COVARIANCE_PRIOR * width
    covariances = (scatters + prior * pooled) / (sizes[:, None, None] + prior)
    whiteners = np.stack([lapack.strtri(lapack.spotrf(2 * one)[0])[0] for one in covariances])
    log_volumes = np.log(np.diagonal(whiteners, axis1=1, axis2=2)).sum(axis=1)
    return Mixture(centres, whiteners, np.log(sizes + CENTRE_PRIOR) + log_volumes)
