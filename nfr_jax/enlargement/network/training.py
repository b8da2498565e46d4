"""Trains the enlargement network to tell people apart (section 4.4)."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from nfr_jax.common.devices import COMPILER
from nfr_jax.common.errors import unknown
from nfr_jax.common.parallel import check_stopped
from nfr_jax.enlargement.descent import descend
from nfr_jax.enlargement.network.modules import Classifier


def _binary(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Keras' binary cross-entropy on a softmax, which is a mean over classes."""
    chances = jnp.clip(jax.nn.softmax(logits), 1e-7, 1 - 1e-7)
    hot = jax.nn.one_hot(labels, logits.shape[-1])
    return -(hot * jnp.log(chances) + (1 - hot) * jnp.log1p(-chances)).mean(-1)


LOSSES = {"categorical": optax.softmax_cross_entropy_with_integer_labels, "binary": _binary}


@functools.cache  # so that two trainings share what was compiled
def optimiser_of(name: Any, learning_rate: Any) -> optax.GradientTransformation:
    """Optax's optimiser of that name. Adadelta gets Keras' settings, which the authors used."""
    if not isinstance(name, str):  # it is one already
        return name
    if name not in dir(optax):
        raise unknown("optimiser", name, dir(optax))
    settings = {"rho": 0.95, "eps": 1e-7} if name == "adadelta" else {}
    return getattr(optax, name)(learning_rate, **settings)


def train(
    rng: np.random.Generator,
    network: Classifier,
    inputs: np.ndarray,
    labels: np.ndarray,
    *,
    optimiser: optax.GradientTransformation,
    epochs: int,
    batch_size: int,
    loss: str,
) -> tuple[Classifier, np.ndarray]:
    """`network` trained on the people numbered in `labels`, and its loss in each epoch."""
    if loss not in LOSSES:
        raise unknown("loss", loss, LOSSES)
    graph, weights, statistics = nnx.split(network, nnx.Param, nnx.BatchStat)  # type: ignore[misc]
    state, losses = (weights, statistics, jax.jit(optimiser.init)(weights)), []
    size = min(batch_size, len(inputs))
    for _ in range(epochs):
        # The last batch is filled from the first, so that every step has one shape.
        rows = np.resize(rng.permutation(len(inputs)), (-(-len(inputs) // size), size))
        keys = rng.integers(2**32, size=(len(rows), 2), dtype=np.uint32)
        state, values = _epoch(graph, optimiser, loss, state, (keys, inputs[rows], labels[rows]))
        losses.append(np.mean(np.asarray(values)))
        check_stopped()
    return nnx.merge(graph, *state[:2]), np.array(losses)


@functools.partial(jax.jit, static_argnums=(0, 1, 2), donate_argnums=3, compiler_options=COMPILER)
def _epoch(graph: Any, optimiser: Any, loss: str, state: Any, batches: Any) -> Any:
    """Runs a whole epoch in one call, since every call has to set up its scratch memory."""

    def objective(weights: Any, statistics: Any, batch: Any) -> tuple[jax.Array, Any]:
        network, (key, inputs, labels) = nnx.merge(graph, weights, statistics, copy=True), batch
        return LOSSES[loss](network(inputs, key), labels).mean(), nnx.state(network, nnx.BatchStat)

    return descend(objective, optimiser, state, batches)
