"""Trains the enlargement network to tell people apart (section 4.4)."""

import dataclasses
import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from nfr_jax.devices import COMPILER
from nfr_jax.enlargement.network import Enlargement, dense
from nfr_jax.errors import InputError, unknown

# Keras' values, which the authors used.
EPSILON = 1e-3
ADADELTA = {"rho": 0.95, "eps": 1e-7}
MOMENTUM = 0.9  # Keras' 0.99 does not settle in the few hundred steps of a small data set
MAX_WIDTH = 16_384


def _binary(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Keras' binary cross-entropy on a softmax, which is a mean over classes."""
    chances = jnp.clip(jax.nn.softmax(logits), 1e-7, 1 - 1e-7)
    hot = jax.nn.one_hot(labels, logits.shape[-1])
    return -(hot * jnp.log(chances) + (1 - hot) * jnp.log1p(-chances)).mean(-1)


LOSSES = {"categorical": optax.softmax_cross_entropy_with_integer_labels, "binary": _binary}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The options of `nfr` that shape training."""

    hidden: tuple[int, ...]
    length: int
    dropout: float
    learning_rate: float
    epochs: int
    batch_size: int
    loss: str

    def __post_init__(self) -> None:
        if self.loss not in LOSSES:
            raise unknown("loss", self.loss, LOSSES)
        if self.epochs < 1 or self.batch_size < 2:
            raise InputError("Training needs epochs of 1 or more and a batch_size of 2 or more.")
        if not all(isinstance(width, int) and 1 <= width <= MAX_WIDTH for width in self.hidden):
            raise InputError(f"hidden lists widths from 1 to {MAX_WIDTH}, not {self.hidden}.")
        if not 0 <= self.dropout < 1 or not 0 < self.learning_rate < np.inf:
            raise InputError("dropout must be from 0 to below 1, and learning_rate above 0.")


def _kept(key: jax.Array, rows: int, width: int, rate: float) -> jax.Array:
    """(rows, width): 1 for each unit that dropout keeps, and 0 for the others."""
    if rate != 0.5:
        return jax.random.bernoulli(key, 1.0 - rate, (rows, width))
    # One random bit per unit will do, where `bernoulli` draws 32.
    words = jax.random.bits(key, (-(-rows // 32), 1, width), jnp.uint32)
    return ((words >> jnp.arange(32, dtype=jnp.uint32)[:, None]) & 1).reshape(-1, width)[:rows]


class Classifier(nnx.Module):
    """The enlargement with batch norm and dropout after each layer, and a softmax over people."""

    def __init__(self, rng: np.random.Generator, sizes: tuple[int, ...], dropout: float) -> None:
        def glorot(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
            # Drawn by NumPy, so that the secret is not limited to a 64-bit JAX key.
            spread = np.float32(np.sqrt(6 / sum(shape)))
            return (2 * rng.random(shape, np.float32) - 1) * spread, np.zeros(shape[1], np.float32)

        *layers, head = map(glorot, itertools.pairwise(sizes))
        self.enlargement, self.head, self.dropout = (
            Enlargement(_named(layers)),
            dense(*head),
            dropout,
        )
        self.norms = nnx.List(
            nnx.BatchNorm(size, momentum=MOMENTUM, epsilon=EPSILON, rngs=nnx.Rngs(0))
            for size in sizes[1:-1]
        )

    def __call__(self, key: jax.Array, units: jax.Array) -> jax.Array:
        """The logits of the training identities."""

        # One draw serves all layers, since each draw is slow to compile.
        ends = np.cumsum([norm.num_features for norm in self.norms])
        kept = jnp.split(_kept(key, len(units), ends[-1], self.dropout), ends[:-1], axis=1)

        def regularise(layer: int, units: jax.Array) -> jax.Array:
            return self.norms[layer](units) * (kept[layer] / (1 - self.dropout))

        return self.head(self.enlargement(units, regularise))

    def folded(self) -> dict[str, np.ndarray]:
        """The enlargement's arrays, with each batch norm folded into the next dense layer."""
        arrays, layers = jax.device_get(nnx.to_pure_dict(nnx.state(self))), []
        for number, layer in sorted(arrays["enlargement"]["layers"].items()):
            kernel, bias = layer["kernel"], layer["bias"]
            if number:
                norm = arrays["norms"][number - 1]
                gain = norm["scale"] / np.sqrt(norm["var"] + EPSILON)
                bias = bias + (norm["bias"] - gain * norm["mean"]) @ kernel
                kernel = gain[:, None] * kernel
            layers.append((kernel, bias))
        return _named(layers)


def _named(layers: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, np.ndarray]:
    return {
        f"{name}{number}": array
        for number, layer in enumerate(layers)
        for name, array in zip(("kernel", "bias"), layer, strict=True)
    }


def _optimiser(recipe: Recipe) -> optax.GradientTransformation:
    return optax.adadelta(recipe.learning_rate, **ADADELTA)


def _step(graph: Any, recipe: Recipe, state: Any, inputs: Any) -> Any:
    (weights, statistics, moments), (key, batch, labels) = state, inputs

    def objective(weights: Any, statistics: Any) -> tuple[jax.Array, Any]:
        network = nnx.merge(graph, weights, statistics, copy=True)
        value = LOSSES[recipe.loss](network(key, batch), labels).mean()
        return value, nnx.state(network, nnx.BatchStat)

    (loss, statistics), gradients = jax.value_and_grad(objective, has_aux=True)(weights, statistics)
    updates, moments = _optimiser(recipe).update(gradients, moments, weights)
    return (optax.apply_updates(weights, updates), statistics, moments), loss


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=2, compiler_options=COMPILER)
def _epoch(graph: Any, recipe: Recipe, state: Any, batches: Any) -> Any:
    """Runs a whole epoch in one call, since every call has to set up its scratch memory."""
    return jax.lax.scan(functools.partial(_step, graph, recipe), state, batches)


def train(
    rng: np.random.Generator, inputs: np.ndarray, labels: np.ndarray, recipe: Recipe
) -> tuple[Classifier, np.ndarray]:
    """A network that tells apart the people numbered in `labels`, and its loss in each epoch."""
    sizes = (inputs.shape[1], *recipe.hidden, recipe.length, int(labels.max()) + 1)
    network = Classifier(rng, sizes, recipe.dropout)
    graph = nnx.graphdef(network)
    weights, statistics = nnx.state(network, nnx.Param), nnx.state(network, nnx.BatchStat)
    shapes = jax.eval_shape(_optimiser(recipe).init, weights)
    moments = jax.tree.map(lambda like: jax.device_put(np.zeros(like.shape, like.dtype)), shapes)
    state, losses = (weights, statistics, moments), []
    size = min(recipe.batch_size, len(inputs))
    for _ in range(recipe.epochs):
        # The last batch is filled from the first, so that every step has one shape.
        rows = np.resize(rng.permutation(len(inputs)), (-(-len(inputs) // size), size))
        keys = rng.integers(2**32, size=(len(rows), 2), dtype=np.uint32)
        state, loss = _epoch(graph, recipe, state, (keys, inputs[rows], labels[rows]))
        losses.append(loss)
    return nnx.merge(graph, *state[:2]), np.mean(jax.device_get(losses), axis=1)
