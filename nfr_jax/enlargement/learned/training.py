"""The losses of the learned equaliser, and its training: first the gate, and then the maps."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax

from nfr_jax.common.devices import COMPILER
from nfr_jax.enlargement.descent import descend
from nfr_jax.enlargement.learned.maps import equalised, gate_logits
from nfr_jax.enlargement.learned.sampling import PAIRS, Batch, TrainingSet, draw_pairs

SCORE_NOISE = 0.04  # the standard deviation that negation adds to a cosine, at k = 3 and L = 8,192

Arrays = dict[str, Any]


@functools.partial(jax.jit, compiler_options=COMPILER)
def train_gate(
    start: Arrays, data: TrainingSet, batches: Batch, steps: int, temperature: float
) -> Arrays:
    """Trains the gate to predict the cell of sampled faces, and divides its logits afterwards."""
    optimiser = optax.adamw(lambda step: 1e-2 * (1 - step / steps), weight_decay=0.1)

    def objective(weights: Any, _: None, batch: Batch) -> tuple[jax.Array, None]:
        faces = draw_pairs(data, batch)
        logits = gate_logits(weights, faces.reshape(-1, faces.shape[-1]))
        # A population cell and its adapted copy have the same label.
        labels = jnp.repeat(batch.cells % logits.shape[1], faces.shape[1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), None

    gate = descend(objective, optimiser, (start, None, optimiser.init(start)), batches, steps)[0][0]
    return gate | {name: gate[name] / temperature for name in gate.keys() - {"units"}}


@functools.partial(jax.jit, compiler_options=COMPILER)
def train_maps(
    start: Arrays, data: TrainingSet, batches: Batch, steps: int, margin: float, leak_weight: float
) -> tuple[Arrays, jax.Array]:
    """Minimises recognition loss + `leak_weight` * leak. Returns the weights and each step's loss.

    The leak is |D|^2, where D holds the differences between groups from `leaks`. Squaring
    one batch's D would mostly measure sampling error. So the gradient is taken as 2 D . dD, with D
    averaged over earlier batches and only dD from the current one.
    """
    weights = dict(start)
    fixed = {"gate": weights.pop("gate")}

    def rate(step: jax.Array) -> jax.Array:
        return 2.5e-3 * jnp.minimum((step + 1) / 20, 1) * (1 - step / steps)

    optimiser = optax.adam(rate, b1=0.8, b2=0.99)  # low momentum, since the averaged D already lags

    def measure(weights: Any, batch: Batch) -> tuple[jax.Array, list[jax.Array]]:
        faces, own = draw_pairs(data, batch), data.own_rows[batch.own]
        rows = jnp.concatenate([faces.reshape(-1, own.shape[1]), own])
        outputs = equalised(fixed | weights, rows)
        drawn = outputs[: -len(own)].reshape(*faces.shape[:2], -1)
        recognition = recognition_loss(drawn, data.pair_weights[batch.cells], margin)
        return recognition, leaks(data, batch, drawn, outputs[-len(own) :])

    def objective(weights: Any, running: list[jax.Array], batch: Batch) -> tuple[jax.Array, Any]:
        recognition, found = measure(weights, batch)
        leak = leak_weight * optax.tree.vdot(running, found)
        doubled = 2 * leak - jax.lax.stop_gradient(leak)  # in its gradient, and not in its value
        return recognition + doubled, optax.incremental_update(found, running, step_size=0.15)

    shapes = jax.eval_shape(measure, weights, jax.tree.map(lambda array: array[0], batches))[1]
    first = weights, optax.tree.zeros_like(shapes), optimiser.init(weights)
    (weights, *_), history = descend(objective, optimiser, first, batches, steps)
    return fixed | weights, history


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
