"""Prepares the arrays that training samples from, and samples the batches.

"Own" people are the user's unlabelled training people, as opposed to the labelled population.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from nfr_jax.data.people import photo_counts, photo_numbers, require_repeated
from nfr_jax.enlargement.learned import groups
from nfr_jax.enlargement.learned.adaptation import Gaussians, adapt, within_covariance
from nfr_jax.enlargement.learned.losses import PAIRS, Batch, Material
from nfr_jax.enlargement.moments import MAX_IMAGES, image_weights, mean_weights
from nfr_jax.enlargement.population import Population

MAX_ROWS = 16_384  # the most own rows that are used

BATCH_CELLS = 64
BATCH_OWN = 512
NORMALS = 32_768
EVENNESS = 0.7  # cells are sampled in proportion to size^EVENNESS, which favours small ones

WITHIN_TRUST = 0.25  # the largest weight of the measured within-person covariance in `_within`
# An exponent that makes sampled genuine pairs less alike, as hard pairs cause errors.
HARDNESS = 1.65
OWN_RECOGNITION = 0.9  # the share of the adapted cells in the recognition loss
CONTRASTS = 48
OWN_CONTRASTS = 8
OWN_PRIOR = 400  # the number of own people at which `own_trust` is 0.5
# The weight of the leak among own people ramps up from zero between these values of `own_trust`.
# With fewer people, training would lower that leak by making them all alike, so they would match.
OWN_LEAK_TRUSTS = (0.35, 0.6)
TELLING_AXES = 6
TELLING_WEIGHT = 0.5


class Course(NamedTuple):
    """A `Material` of NumPy arrays, with its sampling probabilities and source statistics."""

    material: Material
    cell_chances: np.ndarray  # the sampling probability of each cell of the material
    own_chances: np.ndarray  # the sampling probability of each own row
    cells: Gaussians  # halfway between the population's and the adapted ones
    pooled: np.ndarray  # the covariance of faces within an adapted cell
    within: np.ndarray  # the covariance of photos within a person

    def batches(self, rng: np.random.Generator, steps: int) -> Batch:
        """Samples one batch per step, stratified so that each has nearly the exact mix of cells."""
        spots = (np.arange(BATCH_CELLS) + rng.random((steps, BATCH_CELLS))) / BATCH_CELLS
        cells = np.searchsorted(np.cumsum(self.cell_chances)[:-1], spots)
        starts = rng.integers(NORMALS - BATCH_CELLS * PAIRS, size=(steps, 2))
        own = rng.choice(len(self.own_chances), (steps, BATCH_OWN), p=self.own_chances)
        return Batch(*(positions.astype(np.int32) for positions in (cells, starts, own)))


def own_sample(rng: np.random.Generator, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of a size-limited sample of rows, and their randomly assigned person numbers."""
    names, people, counts = np.unique(subjects, return_inverse=True, return_counts=True)
    require_repeated(counts, "nfr_learned")
    rows = rng.permutation(len(subjects))
    people = rng.permutation(len(names))[people[rows]]
    numbers = photo_numbers(people)
    # More people help more than more photos per person, so take everybody's first two photos first.
    order = np.lexsort((people, photo_counts(people) == 1, numbers // 2))
    order = order[numbers[order] < MAX_IMAGES][:MAX_ROWS]
    return rows[order], np.unique(people[order], return_inverse=True)[1]


def own_trust(people: np.ndarray) -> float:
    """How well the own people represent all users, from 0 to 1.

    It is n / (n + OWN_PRIOR), where n is their effective number of independent images.
    """
    worth = image_weights(people).sum()
    return float(worth / (worth + OWN_PRIOR))


def prepare(
    rng: np.random.Generator, population: Population, rows: np.ndarray, people: np.ndarray
) -> Course:
    """Builds the training material. `rows` are the own faces in `population.coordinates`."""
    counts, tables = population.counts.astype(np.float64), population.tables
    given = Gaussians(counts / counts.sum(), population.means, population.covariances)
    adapted, chances = adapt(given, population.shares, rows, people)
    both = Gaussians(*(np.concatenate(pair) for pair in zip(given, adapted, strict=True)))
    drawn = np.concatenate([_evened(given.mix), _evened(adapted.mix)]) / 2

    within = _within(rows, people, population.spreads)
    roots, likeness = _pair_factors(both.covariances, within)
    pair_weights = both.mix * np.repeat([1 - OWN_RECOGNITION, OWN_RECOGNITION], len(counts))
    sides = [groups.differences(side.mix, tables, pairs=True) for side in (given, adapted)]
    contrasts = np.block([[sides[0], 0 * sides[0]], [0 * sides[1], sides[1]]]) / np.sqrt(2 * drawn)
    trust = own_trust(people)
    own_weight = trust * np.interp(trust, OWN_LEAK_TRUSTS, (0, 1))
    own_contrasts, own_chances = _own_contrasts(chances, mean_weights(people), tables)
    arrays = (
        both.means,
        roots,
        likeness,
        rng.standard_normal((NORMALS, rows.shape[1]), np.float32),
        pair_weights / drawn,
        groups.strongest(contrasts, CONTRASTS) / np.sqrt(drawn),
        _telling_axes(adapted, tables) * np.sqrt(TELLING_WEIGHT * trust),
        # Pad to a fixed shape, so that training compiles once for any number of people.
        np.resize(rows, (MAX_ROWS, rows.shape[1])),
        np.resize(own_contrasts * np.sqrt(own_weight), (MAX_ROWS, OWN_CONTRASTS)),
    )
    halfway = (array.reshape(2, -1, *array.shape[1:]).mean(0) for array in both[1:])
    return Course(
        Material(*(np.asarray(array, np.float32) for array in arrays)),  # type: ignore[arg-type]
        drawn,
        own_chances,
        Gaussians(drawn.reshape(2, -1).sum(0), *halfway),
        np.tensordot(adapted.mix, adapted.covariances, axes=1),
        within,
    )


def _evened(mix: np.ndarray) -> np.ndarray:
    return mix**EVENNESS / np.sum(mix**EVENNESS)


def _within(rows: np.ndarray, people: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The within-person covariance, shrunk towards one that is isotropic before whitening.

    The face model was trained for distances between its raw embeddings, which makes that a good
    prior.
    """
    measured, freedom = within_covariance(rows, people)
    variances = spreads.astype(np.float64) ** 2
    level = max(np.diag(measured) @ variances, 0.01 * variances.sum()) / len(variances)
    trust = WITHIN_TRUST * freedom / (freedom + 4 * len(variances))
    return trust * measured + (1 - trust) * np.diag(level / variances)


def _pair_factors(covariances: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Material.roots` and `Material.likeness`.

    Both use axes on which the cell's covariance and the within-person covariance are diagonal.
    """
    roots = np.linalg.cholesky(covariances)
    inverses = np.linalg.inv(roots)
    within_shares, axes = np.linalg.eigh(inverses @ within @ inverses.mT)
    return (roots @ axes).mT, np.clip(1 - within_shares, 0.05, 0.999) ** HARDNESS


def _own_contrasts(
    chances: np.ndarray, weights: np.ndarray, tables: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """`Material.own_contrasts` from predicted classes, and each row's sampling probability."""
    contrasts = groups.differences(weights, [chances @ table for table in tables], pairs=False)
    # Faces of rare classes weigh most in the contrasts, so they are drawn more often.
    drawn = np.sqrt(weights**2 + np.sum(contrasts**2, axis=0) / len(tables))
    drawn /= drawn.sum()
    kept = groups.strongest(contrasts / np.sqrt(drawn), OWN_CONTRASTS)
    return (kept / np.sqrt(drawn)).T, drawn


def _telling_axes(cells: Gaussians, tables: list[np.ndarray]) -> np.ndarray:
    """The linear discriminants of the classes, scaled so that faces have variance one on them.

    Classes are coarse, so even within a class, a face's position on these axes reveals something
    about its ancestry or age.
    """
    offsets = cells.means - cells.mix @ cells.means
    total = np.tensordot(cells.mix, cells.covariances, axes=1) + (offsets.T * cells.mix) @ offsets
    between = groups.differences(cells.mix, tables, pairs=False) @ offsets
    count = min(TELLING_AXES, sum(table.shape[1] - 1 for table in tables))
    axes = eigh(between.T @ between, total)[1][:, ::-1][:, :TELLING_AXES]
    return axes * (np.arange(TELLING_AXES) < count)
