"""Samples pairs of synthetic faces, and computes the recognition loss and the leak on them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from nfr_jax.core.templates import Array

PAIRS = 8  # genuine pairs sampled per cell in a batch
MARGIN = 4.0  # the target genuine score, in standard deviations of the impostor score
SHARPNESS = 2.0
CENTRING = 1.0  # the weight of the outputs' squared mean
SCORE_NOISE = 0.04  # the standard deviation that negation adds to a cosine, at k = 3 and L = 8,192
# Weights of the leak's terms, relative to 1 for the second moments of sampled faces.
MEAN_WEIGHT = 4.0  # attackers learn a mean from far fewer people than a covariance
OWN_MEAN_WEIGHT = 4.0
OWN_MOMENT_WEIGHT = 0.1  # mostly sampling error, and fitting that would create a leak


class Material(NamedTuple):
    """The arrays that training batches are sampled from.

    The cells are the population's, followed by their adapted copies. "Own" rows are the user's
    unlabelled training faces.
    """

    means: jax.Array  # (cells, axes)
    roots: jax.Array  # (cells, axes, axes): a face is mean + normal draws @ root
    likeness: jax.Array  # (cells, axes): the correlation of each draw between photos of one person
    normals: jax.Array  # (draws, axes), reused since new draws would cost as much as a step
    pair_weights: jax.Array  # (cells,), each cell's weight in the recognition loss
    contrasts: jax.Array  # (contrasts, cells), divided by each cell's sampling probability
    telling_axes: jax.Array  # (axes, few), along which classes differ most
    own_rows: jax.Array  # (n, axes)
    own_contrasts: jax.Array  # (n, contrasts), divided by each row's sampling probability


class Batch(NamedTuple):
    """Indices into a `Material`: the cells, the normal draws and the own rows of one step."""

    cells: Array
    starts: Array  # (2,) in `normals`
    own: Array


def draw_pairs(material: Material, batch: Batch) -> jax.Array:
    """Samples PAIRS synthetic people per cell, with two faces each.

    Returns:
        (cells, 2 * PAIRS, axes), where faces i and i + PAIRS show the same person.
    """
    count = len(batch.cells)
    first, change = (
        jax.lax.dynamic_slice_in_dim(material.normals, start, count * PAIRS).reshape(
            count, PAIRS, -1
        )
        for start in batch.starts
    )
    likeness = material.likeness[batch.cells][:, None]
    second = likeness * first + jnp.sqrt(1 - likeness**2) * change
    normals = jnp.concatenate([first, second], axis=1)
    return material.means[batch.cells][:, None] + normals @ material.roots[batch.cells]


def recognition_loss(outputs: jax.Array, cell_weights: jax.Array) -> jax.Array:
    """A soft hinge loss on genuine pairs, given the equaliser's outputs for `draw_pairs`.

    With s a genuine cosine in standard deviations of the impostor score, the loss is

        mean(softplus(SHARPNESS * (MARGIN - s))) / SHARPNESS + CENTRING * |mean output|^2
    """
    rank = outputs.shape[-1]
    first, second = (side.reshape(-1, rank) for side in jnp.split(outputs, 2, axis=1))
    weights = jnp.repeat(cell_weights / cell_weights.sum(), PAIRS) / PAIRS
    # Remove the mean output, which would raise impostor cosines as much as genuine ones.
    mean = weights @ (first + second) / 2
    first, second = first - mean, second - mean
    moment = ((first.T * weights) @ first + (second.T * weights) @ second) / 2
    # The impostor variance: the mean squared cosine of all pairs, minus same-person pairs.
    impostor = jnp.maximum(jnp.sum(moment**2) - 0.75 * jnp.sum(weights**2), 0.5 / rank)
    separations = jnp.sum(first * second, axis=1) / jnp.sqrt(impostor + SCORE_NOISE**2)
    shortfall = weights @ jax.nn.softplus(SHARPNESS * (MARGIN - separations)) / SHARPNESS
    return shortfall + CENTRING * jnp.sum(mean**2)


def leaks(
    material: Material, batch: Batch, faces: jax.Array, outputs: jax.Array, own_outputs: jax.Array
) -> list[jax.Array]:
    """One batch's estimate of every difference between groups. The leak is their sum of squares.

    Outputs are whitened first, as an attacker would, so that shrinking an axis hides nothing.
    """
    cells, size, rank = outputs.shape
    centred = (outputs - outputs.mean((0, 1))).reshape(-1, rank)
    root = jnp.linalg.cholesky(centred.T @ centred / len(centred) + SCORE_NOISE**2 * jnp.eye(rank))
    whitener = jax.scipy.linalg.solve_triangular(root, jnp.eye(rank), lower=True).T
    white = (centred @ whitener).reshape(outputs.shape)
    contrasts = _centred(material.contrasts[:, batch.cells].T).T / cells
    moments = jnp.einsum("cni,cnj->cij", white, white).reshape(cells, -1) / size
    positions = faces.reshape(len(centred), -1) @ material.telling_axes

    own = _centred(own_outputs) @ whitener
    own_contrasts = _centred(material.own_contrasts[batch.own]) / len(own)
    own_moments = (own_contrasts[:, :, None] * own[:, None]).reshape(len(own), -1).T @ own
    return [
        MEAN_WEIGHT**0.5 * contrasts @ white.mean(1),
        0.5**0.5 * contrasts @ moments,  # a symmetric matrix has each entry twice
        positions.T @ white.reshape(-1, rank) / len(centred),
        OWN_MEAN_WEIGHT**0.5 * own_contrasts.T @ own,
        (OWN_MOMENT_WEIGHT / 2) ** 0.5 * own_moments,
    ]


def _centred(rows: jax.Array) -> jax.Array:
    return rows - rows.mean(0)
