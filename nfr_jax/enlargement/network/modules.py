"""The enlargement network of section 4.4. The same module is used in training and afterwards."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

EPSILON = 1e-3  # Keras' value, which the authors used
MOMENTUM = 0.9  # Keras' 0.99 does not settle in the few hundred steps of a small data set


def dense(kernel: Any, bias: Any) -> nnx.Linear:
    """A dense layer that holds these arrays."""
    return nnx.Linear(
        *kernel.shape,
        kernel_init=lambda *_: jnp.asarray(kernel),
        bias_init=lambda *_: jnp.asarray(bias),
        rngs=nnx.Rngs(0),
    )


class Enlargement(nnx.Module):
    """Dense layers with ReLU, then L units with tanh, from `kernel0`, `bias0` and so on."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        depth = sum(name.startswith("kernel") for name in params)
        self.layers = nnx.List(
            dense(params[f"kernel{n}"], params[f"bias{n}"]) for n in range(depth)
        )

    def __call__(self, x: jax.Array, after: Callable = lambda _, x: x) -> jax.Array:
        """Maps (n, d) to (n, L). Training passes `after(number, x)` to run after each layer."""
        *hidden, last = self.layers
        for number, layer in enumerate(hidden):
            x = after(number, nnx.relu(layer(x)))
        return after(len(hidden), nnx.tanh(last(x)))


class Classifier(nnx.Module):
    """The enlargement with batch norm and dropout after each layer, and a softmax over people."""

    def __init__(self, rng: np.random.Generator, sizes: Sequence[int], dropout: float) -> None:
        weights = {}
        for n, shape in enumerate(itertools.pairwise(sizes)):
            # Glorot's, drawn by NumPy so that the secret is not limited to a 64-bit JAX key.
            bound = np.float32(np.sqrt(6 / sum(shape)))
            weights[f"kernel{n}"] = bound * (2 * rng.random(shape, np.float32) - 1)
            weights[f"bias{n}"] = np.zeros(shape[1], np.float32)
        self.head = dense(weights.pop(f"kernel{n}"), weights.pop(f"bias{n}"))
        self.enlargement, self.dropout = Enlargement(weights), dropout
        self.norms = nnx.List(
            nnx.BatchNorm(size, momentum=MOMENTUM, epsilon=EPSILON, rngs=nnx.Rngs(0))
            for size in sizes[1:-1]
        )

    def __call__(self, x: jax.Array, key: jax.Array) -> jax.Array:
        """The logits of the training identities."""
        ends = np.cumsum([norm.num_features for norm in self.norms])
        masks = jnp.split(_dropout_mask(key, len(x), ends[-1], self.dropout), ends[:-1], axis=1)

        def regularise(layer: int, x: jax.Array) -> jax.Array:
            return self.norms[layer](x) * masks[layer]

        return self.head(self.enlargement(x, regularise))

    def folded(self) -> dict[str, np.ndarray]:
        """The enlargement's arrays, with each batch norm folded into the next dense layer."""
        arrays, params = jax.device_get(nnx.to_pure_dict(nnx.state(self))), dict[str, Any]()
        for n, layer in arrays["enlargement"]["layers"].items():
            kernel, bias = layer["kernel"], layer["bias"]
            if norm := arrays["norms"].get(n - 1):
                gain = norm["scale"] / np.sqrt(norm["var"] + EPSILON)
                bias = bias + (norm["bias"] - gain * norm["mean"]) @ kernel
                kernel = gain[:, None] * kernel
            params |= {f"kernel{n}": kernel, f"bias{n}": bias}
        return params


def _dropout_mask(key: jax.Array, rows: int, width: int, rate: float) -> jax.Array:
    """What dropout multiplies by. One mask serves all layers, since each is slow to compile."""
    if rate != 0.5:
        return jax.random.bernoulli(key, 1.0 - rate, (rows, width)) / (1 - rate)
    # One random bit per unit will do. `bernoulli` draws 32, which slows training by an eighth.
    bits = jax.random.bits(key, (-(-rows // 8), width), jnp.uint8)
    return 2.0 * jnp.unpackbits(bits, axis=0, count=rows)
