"""The enlargement network of section 4.4, and its training."""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

HIDDEN = (256, 512)
# Keras' values, which the authors used.
EPSILON = 1e-3
ADADELTA = {"learning_rate": 0.5, "rho": 0.95, "eps": 1e-7}
WIDE = {"xla_cpu_prefer_vector_width": 512}  # where the processor has such vectors
MOMENTUM = 0.9  # Keras' 0.99 does not settle in the few hundred steps of a small data set


def _dropout(key: jax.Array, units: jax.Array) -> jax.Array:
    """Dropout at p = 0.5 from one random bit a unit, where `nnx.Dropout` would draw 32."""
    rows, width = units.shape
    words = jax.random.bits(key, (-(-rows // 32), 1, width), jnp.uint32)
    keep = (words >> jnp.arange(32, dtype=jnp.uint32)[:, None]) & 1
    return units * (2.0 * keep.reshape(-1, width)[:rows])


@jax.custom_vjp
def _product(units: jax.Array, kernel: jax.Array) -> jax.Array:
    """`units @ kernel`, with a gradient that stays on the fast path of XLA's CPU products."""
    return units @ kernel


def _product_gradient(saved: tuple[jax.Array, jax.Array], outer: jax.Array) -> Any:
    units, kernel = saved
    # Without the barrier XLA folds the transpose into the product, which takes twice as long.
    return outer @ kernel.T, jax.lax.optimization_barrier(units.T) @ outer


_product.defvjp(lambda units, kernel: (units @ kernel, (units, kernel)), _product_gradient)


def _dot_general(units: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    return _product(units, kernel)


class Network(nnx.Module):
    """Dense 256 ReLU, 512 ReLU and L tanh, each with batch norm and dropout, then a softmax."""

    def __init__(self, rng: np.random.Generator, width: int, length: int, people: int) -> None:
        def glorot(_: Any, shape: Any, dtype: Any = None) -> jax.Array:
            # Drawn on the host, so that the secret is not limited to a 64-bit JAX key.
            spread = np.float32(np.sqrt(6 / sum(shape)))
            return jax.device_put((2 * rng.random(shape, np.float32) - 1) * spread)

        sizes, rngs = (width, *HIDDEN, length, people), nnx.Rngs(0)
        self.dense = nnx.List(
            nnx.Linear(inputs, outputs, kernel_init=glorot, dot_general=_dot_general, rngs=rngs)
            for inputs, outputs in itertools.pairwise(sizes)
        )
        self.norms = nnx.List(
            nnx.BatchNorm(size, momentum=MOMENTUM, epsilon=EPSILON, rngs=rngs)
            for size in sizes[1:-1]
        )

    def __call__(self, key: jax.Array, units: jax.Array) -> jax.Array:
        """The logits of the training identities, in training mode."""
        activations = (jax.nn.relu, jax.nn.relu, jnp.tanh)
        for layer, activation in enumerate(activations):
            units = self.norms[layer](activation(self.dense[layer](units)))
            units = _dropout(jax.random.fold_in(key, layer), units)
        return self.dense[-1](units)

    def export(self) -> dict[str, np.ndarray]:
        """The three dense layers up to the tanh, with the batch norms between them folded in."""
        arrays = jax.device_get(nnx.to_pure_dict(nnx.state(self)))
        params: dict[str, np.ndarray] = {}
        for layer in range(3):
            kernel, bias = arrays["dense"][layer]["kernel"], arrays["dense"][layer]["bias"]
            if layer:
                norm = arrays["norms"][layer - 1]
                gain = norm["scale"] / np.sqrt(norm["var"] + EPSILON)
                bias = bias + (norm["bias"] - gain * norm["mean"]) @ kernel
                kernel = gain[:, None] * kernel
            params |= {f"kernel{layer}": kernel, f"bias{layer}": bias}
        return params


def _binary(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Keras' binary cross-entropy on a softmax, which is a mean over classes."""
    chances = jnp.clip(jax.nn.softmax(logits), 1e-7, 1 - 1e-7)
    hot = jax.nn.one_hot(labels, logits.shape[-1])
    return -(hot * jnp.log(chances) + (1 - hot) * jnp.log1p(-chances)).mean(-1)


LOSSES = {"categorical": optax.softmax_cross_entropy_with_integer_labels, "binary": _binary}


def _step(graph: Any, loss: str, state: Any, inputs: Any) -> Any:
    (weights, statistics, moments), (key, batch, labels) = state, inputs

    def objective(weights: Any, statistics: Any) -> tuple[jax.Array, Any]:
        network = nnx.merge(graph, weights, statistics, copy=True)
        value = LOSSES[loss](network(key, batch), labels).mean()
        return value, nnx.state(network, nnx.BatchStat)

    gradients, statistics = jax.grad(objective, has_aux=True)(weights, statistics)
    updates, moments = optax.adadelta(**ADADELTA).update(gradients, moments, weights)
    return (optax.apply_updates(weights, updates), statistics, moments), None


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=2, compiler_options=WIDE)
def _epoch(graph: Any, loss: str, state: Any, batches: Any) -> Any:
    """One call an epoch, since each call faults its scratch memory in anew."""
    return jax.lax.scan(functools.partial(_step, graph, loss), state, batches)[0]


def train(
    rng: np.random.Generator,
    inputs: np.ndarray,
    labels: np.ndarray,
    *,
    length: int,
    epochs: int,
    batch_size: int,
    loss: str,
) -> Network:
    """A network that has learnt to tell apart the people numbered in `labels`."""
    network = Network(rng, inputs.shape[1], length, int(labels.max()) + 1)
    graph = nnx.graphdef(network)
    weights, statistics = nnx.state(network, nnx.Param), nnx.state(network, nnx.BatchStat)
    state = weights, statistics, jax.jit(optax.adadelta(**ADADELTA).init)(weights)
    size = min(batch_size, len(inputs))
    for _ in range(epochs):
        # The last batch is filled from the first, so that every step has one shape.
        rows = np.resize(rng.permutation(len(inputs)), (-(-len(inputs) // size), size))
        keys = rng.integers(2**32, size=(len(rows), 2), dtype=np.uint32)
        state = _epoch(graph, loss, state, (keys, inputs[rows], labels[rows]))
    return nnx.merge(graph, *state[:2])
