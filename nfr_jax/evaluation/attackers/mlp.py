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
from nfr_jax.enlargement.descent import descend
from nfr_jax.evaluation.attacker import AXIS_VIEWS, Attacker, Task
from nfr_jax.evaluation.attackers.qda import gaussians

HIDDEN = 192
BATCH = 256
DRAWS = 16  # rows drawn in training per labelled face, so roughly the number of epochs
STEPS_PER_CALL = 32  # fixed, as are the padded widths, so that few shapes are compiled
LEARNING_RATE = 8e-3  # at the first step; it falls to zero in a straight line
_first_moments = jax.jit(optax.adam(lambda _: LEARNING_RATE).init)


@jax.jit
def _logits(layers: Any, rows: Array) -> jax.Array:
    (first, first_bias), (second, second_bias) = layers
    return jax.nn.relu(rows @ first + first_bias) @ second + second_bias


@jax.jit
def _trained(state: Any, batches: tuple[Array, Array], decay: float, steps: int) -> Any:
    def objective(layers: Any, _: None, batch: Any) -> tuple[jax.Array, None]:
        logits, squares = _logits(layers, batch[0]), sum(jnp.sum(w**2) for w, _ in layers)
        fit = optax.softmax_cross_entropy_with_integer_labels(logits, batch[1]).mean()
        return fit + decay / (2 * BATCH) * squares, None

    optimiser = optax.adam(lambda step: LEARNING_RATE * (1 - step / steps))
    return descend(objective, optimiser, state, batches)[0]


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
    layers = _layer(rng, copies.shape[-1], HIDDEN), _layer(rng, HIDDEN, padded_count(len(classes)))
    state, shape = (layers, None, _first_moments(layers)), (STEPS_PER_CALL, BATCH)
    calls = max(1, round(DRAWS * len(labels) / np.prod(shape)))
    for _ in range(calls):
        rows = rng.choice(len(labels), shape, p=weights / weights.sum())
        batches = copies[rng.integers(len(copies), size=shape), rows], labels[rows]
        state = _trained(state, batches, decay, calls * STEPS_PER_CALL)

    # A class's density is its probability times the density of all faces. Only a sum needs that.
    faces = None if task.signs is None else gaussians(task, pooling=0.7, ridge=0.3)

    def log_density(rows: np.ndarray) -> jax.Array:
        logits = _logits(state[0], padded(gain * rows, len(rows), columns=32))
        return _joint(logits, faces(rows)) if faces else logits

    return classes[task.summed(log_density)[:, : len(classes)].argmax(1)]


@jax.jit
def _joint(logits: jax.Array, by_class: jax.Array) -> jax.Array:
    return jax.nn.log_softmax(logits) + jax.nn.logsumexp(by_class, axis=1, keepdims=True)


SPACE = {"whiten": [0.0, 1.0], "decay": [0.05, 0.3, 2.0]}
ATTACKERS = [Attacker(f"{view}_mlp", view, predict, SPACE) for view in (*AXIS_VIEWS, "patterns")]
