"""The small network that the trained rivals are built from, and its training."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def perceptron(rng: np.random.Generator, *sizes: int) -> list[dict[str, np.ndarray]]:
    """Random weights for dense layers between these widths."""

    def layer(inputs: int, outputs: int) -> dict[str, np.ndarray]:
        kernel = rng.standard_normal((inputs, outputs), np.float32) / np.float32(inputs**0.5)
        return {"kernel": kernel, "bias": np.zeros(outputs, np.float32)}

    return list(itertools.starmap(layer, itertools.pairwise(sizes)))


def apply(layers: Any, units: jax.Array) -> jax.Array:
    """The outputs of `perceptron`'s layers, with a ReLU after each but the last."""
    for layer in layers[:-1]:
        units = jax.nn.relu(units @ layer["kernel"] + layer["bias"])
    return units @ layers[-1]["kernel"] + layers[-1]["bias"]


def minimised(loss: Callable, weights: Any, batches: Any, rate: float) -> tuple[Any, jax.Array]:
    """The weights after one step of Adam per batch on `loss(weights, batch)`, and each loss."""
    import optax  # slow to import, and a study loads every method

    from nfr_jax.enlargement.descent import descend

    optimiser = optax.adam(optax.cosine_decay_schedule(rate, len(jax.tree.leaves(batches)[0])))
    state = weights, None, optimiser.init(weights)
    state, losses = descend(lambda w, _, batch: (loss(w, batch), None), optimiser, state, batches)
    return state[0], losses
