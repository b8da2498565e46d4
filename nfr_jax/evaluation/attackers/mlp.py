"""A perceptron with one hidden layer, trained on class-balanced batches.

Where a view has several references per face, each batch draws from all of them.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from nfr_jax.common.batching import padded, padded_count
from nfr_jax.core.templates import Array
from nfr_jax.evaluation.attacker import AXIS_VIEWS, Attacker, Task

HIDDEN = 192
BATCH = 256
DRAWS = 16  # rows drawn in training per labelled face, so roughly the number of epochs
STEPS_PER_CALL = 32  # fixed, as are the padded widths, so that few shapes are compiled
LEARNING_RATE = 8e-3  # at the first step; it falls to zero in a straight line
OPTIMISER = optax.scale_by_adam()


@jax.jit
def _logits(layers: Any, rows: Array) -> jax.Array:
    (first, first_bias), (second, second_bias) = layers
    return jax.nn.relu(rows @ first + first_bias) @ second + second_bias


@jax.jit
def _trained(state: Any, batches: tuple[Array, Array, Array], decay: float) -> Any:
    def loss(layers: Any, rows: Array, labels: Array) -> jax.Array:
        fit = optax.softmax_cross_entropy_with_integer_labels(_logits(layers, rows), labels).mean()
        return fit + decay / (2 * BATCH) * sum(jnp.sum(kernel**2) for kernel, _ in layers)

    def step(state: Any, batch: Any) -> Any:
        (layers, moments), (rows, labels, rate) = state, batch
        directions, moments = OPTIMISER.update(jax.grad(loss)(layers, rows, labels), moments)
        return (optax.tree.add_scale(layers, -rate, directions), moments), None

    return jax.lax.scan(step, state, batches)[0]


def _layer(rng: np.random.Generator, inputs: int, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    bound = np.sqrt(6 / (inputs + outputs))
    drawn = rng.uniform(-bound, bound, (inputs + 1, outputs)).astype(np.float32)
    return drawn[1:], drawn[0]


def predict(task: Task, *, whiten: float = 1.0, decay: float = 0.3) -> np.ndarray:
    task, rng = task.whitened(whiten), np.random.default_rng(task.seed)
    classes, labels = np.unique(task.labels, return_inverse=True)
    weights = task.weights / np.bincount(labels, task.weights)[labels]
    gain = np.float32(np.sqrt(task.test.shape[1]))
    copies = padded(gain * task.copies, len(task.copies), columns=32)
    test = padded(gain * task.test, columns=32)
    layers = _layer(rng, test.shape[1], HIDDEN), _layer(rng, HIDDEN, padded_count(len(classes)))
    state, shape = (layers, jax.jit(OPTIMISER.init)(layers)), (STEPS_PER_CALL, BATCH)
    calls = max(1, round(DRAWS * len(labels) / np.prod(shape)))
    schedule = np.linspace(LEARNING_RATE, 0, calls * STEPS_PER_CALL, False, dtype=np.float32)
    for rates in np.split(schedule, calls):
        rows = rng.choice(len(labels), shape, p=weights / weights.sum())
        batches = copies[rng.integers(len(copies), size=shape), rows], labels[rows], rates
        state = _trained(state, batches, decay)
    return classes[np.asarray(_logits(state[0], test))[: len(task.test), : len(classes)].argmax(1)]


SPACE = {"whiten": [0.0, 1.0], "decay": [0.05, 0.3, 2.0]}
ATTACKERS = [Attacker(f"{view}_mlp", view, predict, SPACE) for view in AXIS_VIEWS]
