"""The two losses of the learned equaliser: recognition, and the leak."""

import jax
import jax.numpy as jnp

from nfr_jax.enlargement.learned.sampling import PAIRS, Batch, TrainingSet

SCORE_NOISE = 0.04  # the standard deviation that negation adds to a cosine, at k = 3 and L = 8,192


def recognition_loss(outputs: jax.Array, cell_weights: jax.Array, margin: float) -> jax.Array:
    """A soft hinge loss on genuine pairs, given the equaliser's outputs for `draw_pairs`.

    With s a genuine cosine in standard deviations of the impostor score, the loss is

        mean(softplus(2 (margin - s))) / 2 + |mean output|^2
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
    return weights @ jax.nn.softplus(2 * (margin - separations)) / 2 + jnp.sum(mean**2)


def leaks(
    data: TrainingSet,
    batch: Batch,
    outputs: jax.Array,
    own_outputs: jax.Array,
    *,
    mean_weight: float = 4.0,  # attackers learn a mean from far fewer people than a covariance
    own_moment_weight: float = 0.1,  # mostly sampling error, and fitting that would create a leak
) -> list[jax.Array]:
    """One batch's estimate of every difference between groups. The leak is their sum of squares.

    Outputs are whitened first, as an attacker would, so that shrinking an axis hides nothing. The
    weights are relative to 1 for the second moments of sampled faces.
    """
    cells, size, rank = outputs.shape
    centred = _centred(outputs.reshape(-1, rank))
    root = jnp.linalg.cholesky(centred.T @ centred / len(centred) + SCORE_NOISE**2 * jnp.eye(rank))
    whitener = jax.scipy.linalg.solve_triangular(root, jnp.eye(rank), lower=True).T
    white = (centred @ whitener).reshape(outputs.shape)
    contrasts = _centred(data.contrasts[:, batch.cells].T).T / cells
    moments = jnp.einsum("cni,cnj->cij", white, white).reshape(cells, -1) / size

    own = _centred(own_outputs) @ whitener
    own_contrasts = _centred(data.own_contrasts[batch.own]) / len(own)
    own_moments = (own_contrasts[:, :, None] * own[:, None]).reshape(len(own), -1).T @ own
    return [
        mean_weight**0.5 * contrasts @ white.mean(1),
        0.5**0.5 * contrasts @ moments,  # a symmetric matrix has each entry twice
        mean_weight**0.5 * own_contrasts.T @ own,
        (own_moment_weight / 2) ** 0.5 * own_moments,
    ]


def _centred(rows: jax.Array) -> jax.Array:
    return rows - rows.mean(0)
