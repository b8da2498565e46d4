"""The two Optax training loops: first for the gate, then for the maps with the gate frozen."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from nfr_jax.common.devices import COMPILER
from nfr_jax.enlargement.learned import losses
from nfr_jax.enlargement.learned.modules import Gate, GatedEqualiser
from nfr_jax.enlargement.learned.sampling import Batch, TrainingSet, draw_pairs

Arrays = dict[str, Any]


@functools.partial(jax.jit, compiler_options=COMPILER)
def train_gate(start: Arrays, data: TrainingSet, batches: Batch) -> Arrays:
    """Trains the gate to predict the cell of sampled faces, and returns its weights."""
    graph, weights = nnx.split(Gate(start))
    optimiser = optax.adamw(optax.linear_schedule(1e-2, 0, len(batches.cells)), weight_decay=0.1)

    def loss(weights: Any, batch: Batch) -> jax.Array:
        faces = draw_pairs(data, batch)
        logits = nnx.merge(graph, weights)(faces.reshape(-1, faces.shape[-1]))
        # A population cell and its adapted copy have the same label.
        labels = jnp.repeat(batch.cells % logits.shape[1], faces.shape[1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(state: Any, batch: Batch) -> Any:
        weights, moments = state
        updates, moments = optimiser.update(jax.grad(loss)(weights, batch), moments, weights)
        return (optax.apply_updates(weights, updates), moments), None

    (weights, _), _ = jax.lax.scan(step, (weights, optimiser.init(weights)), batches)
    return nnx.to_pure_dict(weights)


@functools.partial(jax.jit, compiler_options=COMPILER)
def train_maps(
    start: Arrays, data: TrainingSet, batches: Batch, margin: float, leak_weight: float
) -> tuple[Arrays, jax.Array]:
    """Minimises recognition loss + `leak_weight` * leak. Returns the weights and each step's loss.

    The leak is |D|^2, where D holds the differences between groups from `losses.leaks`. Squaring
    one batch's D would mostly measure sampling error. So the gradient is taken as 2 D . dD, with D
    averaged over earlier batches and only dD from the current one.
    """
    graph, state = nnx.split(GatedEqualiser(start))
    gate, weights, *_ = nnx.split_state(state, nnx.PathContains("gate"), ...)
    steps = len(batches.cells)

    def rate(step: jax.Array) -> jax.Array:
        return 2.5e-3 * jnp.minimum((step + 1) / 20, 1) * (1 - step / steps)

    optimiser = optax.adam(rate, b1=0.8, b2=0.99)  # low momentum, since the averaged D already lags

    def measure(weights: Any, batch: Batch) -> tuple[jax.Array, list[jax.Array]]:
        faces, own = draw_pairs(data, batch), data.own_rows[batch.own]
        rows = jnp.concatenate([faces.reshape(-1, own.shape[1]), own])
        outputs = nnx.merge(graph, gate, weights)(rows)
        drawn = outputs[: -len(own)].reshape(*faces.shape[:2], -1)
        recognition = losses.recognition_loss(drawn, data.pair_weights[batch.cells], margin)
        return recognition, losses.leaks(data, batch, drawn, outputs[-len(own) :])

    def surrogate(weights: Any, running: list[jax.Array], batch: Batch) -> tuple[jax.Array, Any]:
        recognition, leaks = measure(weights, batch)
        leak = leak_weight * optax.tree.vdot(running, leaks)
        return recognition + 2 * leak, (leaks, recognition + leak)

    def step(state: Any, batch: Batch) -> Any:
        weights, moments, running = state
        gradients, (leaks, loss) = jax.grad(surrogate, has_aux=True)(weights, running, batch)
        updates, moments = optimiser.update(gradients, moments)
        running = optax.incremental_update(leaks, running, step_size=0.15)
        return (optax.apply_updates(weights, updates), moments, running), loss

    shapes = jax.eval_shape(measure, weights, jax.tree.map(lambda array: array[0], batches))[1]
    first = weights, optimiser.init(weights), optax.tree.zeros_like(shapes)
    (weights, _, _), history = jax.lax.scan(step, first, batches)
    return nnx.to_pure_dict(nnx.merge_state(gate, weights)), history
