"""Draws the batches of training: pairs of faces from the cells' Gaussians, and own people's faces.

"Own" people are the user's unlabelled training people, as opposed to the labelled population.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.core.templates import Array
from nfr_jax.enlargement.learned import groups
from nfr_jax.enlargement.learned.adaptation import Gaussians, adapt, memberships
from nfr_jax.enlargement.moments import image_weights, mean_weights, within_scatter
from nfr_jax.enlargement.population import Population

MAX_ROWS = 16_384  # the most own rows that are used
PAIRS = 8  # genuine pairs sampled per cell in a batch


class TrainingSet(NamedTuple):
    """What batches are drawn from. The cells are the population's, then their adapted copies."""

    chances: Array  # (cells,), each cell's sampling probability
    means: Array  # (cells, axes)
    roots: Array  # (cells, axes, axes): a face is mean + normal draws @ root
    likeness: Array  # (cells, axes): the correlation of each draw between photos of one person
    normals: Array  # (draws, axes), reused since new draws would cost as much as a step
    pair_weights: Array  # (cells,), each cell's weight in the recognition loss
    contrasts: Array  # (contrasts, cells), divided by each cell's sampling probability
    own_chances: Array  # (n,), each own row's sampling probability
    own_rows: Array  # (n, axes)
    own_contrasts: Array  # (n, contrasts), divided by each row's sampling probability


class Batch(NamedTuple):
    """Indices into a `TrainingSet`: the cells, the normal draws and the own rows of one step."""

    cells: Array
    starts: Array  # (2,) in `normals`
    own: Array


def batches(
    rng: np.random.Generator, data: TrainingSet, steps: int, cells: int = 64, own: int = 512
) -> Batch:
    """Samples one batch per step, stratified so that each has nearly the exact mix of cells."""
    own = own if data.own_contrasts.any() else 1  # a few people's faces have no weight in the loss
    spots = (np.arange(cells) + rng.random((steps, cells))) / cells
    return Batch(
        np.searchsorted(np.cumsum(data.chances)[:-1], spots),
        rng.integers(len(data.normals) - cells * PAIRS, size=(steps, 2)),
        rng.choice(MAX_ROWS, (steps, own), p=data.own_chances),
    )


def draw_pairs(data: TrainingSet, batch: Batch) -> jax.Array:
    """(cells, 2 * PAIRS, axes) synthetic faces, where faces i and i + PAIRS show one person."""
    count = len(batch.cells)
    first, change = (
        jax.lax.dynamic_slice_in_dim(data.normals, start, count * PAIRS).reshape(count, PAIRS, -1)
        for start in batch.starts
    )
    likeness = data.likeness[batch.cells][:, None]
    second = likeness * first + jnp.sqrt(1 - likeness**2) * change
    normals = jnp.concatenate([first, second], axis=1)
    return data.means[batch.cells][:, None] + normals @ data.roots[batch.cells]


def own_trust(people: np.ndarray) -> float:
    """How well the own people represent all users, from 0 to 1: a half for 400 single photos."""
    worth = image_weights(people).sum()
    return float(worth / (worth + 400))


def prepare(
    rng: np.random.Generator,
    population: Population,
    rows: np.ndarray,
    people: np.ndarray,
    *,
    evenness: float = 0.7,
    hardness: float = 1.65,
) -> tuple[TrainingSet, np.ndarray, np.ndarray]:
    """The training set, the covariance of faces within a cell, and that within a person.

    Args:
        rng: for the normal draws.
        population: the labelled cells.
        rows: the own faces in `population.coordinates`.
        people: each row's person, numbered from zero.
        evenness: cells are sampled in proportion to size^evenness, which favours small ones.
        hardness: an exponent that makes drawn genuine pairs less alike, as hard pairs cause errors.
    """
    counts, tables = population.counts.astype(np.float64), population.tables
    given = Gaussians(counts / counts.sum(), population.means, population.covariances)
    adapted, weights = given, image_weights(people)[:, None]
    for _ in range(2):  # adapted covariances would overfit, so that nobody ever changed their cell
        chances = memberships(adapted._replace(covariances=given.covariances), rows, people)
        adapted = adapt(given, population.shares, rows, chances * weights)
    both = Gaussians(*(np.concatenate(pair) for pair in zip(given, adapted, strict=True)))
    drawn = np.concatenate([mix / mix.sum() / 2 for mix in np.split(both.mix**evenness, 2)])

    # Pairs are drawn on axes where a cell's covariance and the within-person one are both diagonal.
    within, roots = _within(rows, people, population.spreads), np.linalg.cholesky(both.covariances)
    inverses = np.linalg.inv(roots)
    within_shares, axes = np.linalg.eigh(inverses @ within @ inverses.mT)

    sides = [groups.differences(side.mix, tables, pair_weight=0.2) for side in (given, adapted)]
    contrasts = np.block([[sides[0], 0 * sides[0]], [0 * sides[1], sides[1]]]) / np.sqrt(2 * drawn)
    own_contrasts, own_chances = _own_contrasts(chances, mean_weights(people), tables)
    # With few people, training would lower their leak by making them all match each other.
    own_weight = own_trust(people) * np.interp(own_trust(people), (0.35, 0.6), (0, 1))
    # Own rows are padded, so that training compiles once for any number of people.
    spare = ((0, MAX_ROWS - len(rows)), (0, 0))
    data = TrainingSet(
        chances=drawn,
        means=both.means,
        roots=(roots @ axes).mT,
        likeness=np.clip(1 - within_shares, 0.05, 0.999) ** hardness,
        normals=rng.standard_normal((32_768, rows.shape[1]), np.float32),
        pair_weights=both.mix * np.repeat([0.1, 0.9], len(counts)) / drawn,  # mostly adapted cells
        contrasts=groups.strongest(contrasts, 48) / np.sqrt(drawn),
        own_chances=np.pad(own_chances, spare[0]),
        own_rows=np.pad(rows, spare),
        own_contrasts=np.pad(own_contrasts * np.sqrt(own_weight), spare),
    )
    return data, np.tensordot(adapted.mix, adapted.covariances, axes=1), within


def _within(rows: np.ndarray, people: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The within-person covariance, shrunk mostly to one that is isotropic before whitening.

    The face model was trained for distances between its raw embeddings, which makes that a good
    prior.
    """
    (scatter, freedom), variances = within_scatter(rows, people), spreads.astype(np.float64) ** 2
    level = max(np.diag(scatter) @ variances / freedom, 0.01 * variances.sum()) / len(variances)
    trust = 0.25 * freedom / (freedom + 4 * len(variances))
    return trust * scatter / freedom + (1 - trust) * np.diag(level / variances)


def _own_contrasts(
    chances: np.ndarray, weights: np.ndarray, tables: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Contrasts between the own rows' predicted classes, and each row's sampling probability."""
    contrasts = groups.differences(weights, [chances @ table for table in tables], pair_weight=0)
    # Faces of rare classes weigh most in the contrasts, so they are drawn more often.
    drawn = np.sqrt(weights**2 + np.sum(contrasts**2, axis=0) / len(tables))
    drawn /= drawn.sum()
    return (groups.strongest(contrasts / np.sqrt(drawn), 8) / np.sqrt(drawn)).T, drawn
