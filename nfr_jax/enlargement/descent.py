"""Gradient descent with Optax, for every network that the package trains."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax


def descend(
    objective: Callable, optimiser: Any, state: tuple, batches: Any, steps: Any = None
) -> tuple[tuple, jax.Array]:
    """Takes one step per batch, and returns the new `state` and each step's loss.

    Args:
        objective: maps (weights, memory, batch) to the loss, and to the memory for the next step.
        optimiser: any of Optax's.
        state: the weights, the objective's memory (such as batch statistics), and the optimiser's.
        batches: arrays whose first axis is the step.
        steps: stops after this many. It may be traced, so that any number compiles once.
    """

    def step(number: jax.Array, carried: tuple) -> tuple[tuple, jax.Array]:
        (weights, memory, moments), losses = carried
        batch = jax.tree.map(lambda array: array[number], batches)
        (loss, kept), grads = jax.value_and_grad(objective, has_aux=True)(weights, memory, batch)
        # Some optimisers, such as those with a line search, also read the loss.
        more = {"value": loss, "grad": grads, "value_fn": lambda w: objective(w, memory, batch)[0]}
        update = optax.with_extra_args_support(optimiser).update
        updates, moments = update(grads, moments, weights, **more)
        return (optax.apply_updates(weights, updates), kept, moments), losses.at[number].set(loss)

    count, batches = len(jax.tree.leaves(batches)[0]), jax.tree.map(jnp.asarray, batches)
    return jax.lax.fori_loop(0, count if steps is None else steps, step, (state, jnp.zeros(count)))
