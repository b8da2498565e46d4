"""The enlargement network of section 4.4. The same module is used in training and afterwards."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx


@jax.custom_jvp
def _product(units: jax.Array, kernel: jax.Array) -> jax.Array:
    """`units @ kernel`, with a gradient that stays on the fast path of XLA's CPU products."""
    return units @ kernel


@_product.defjvp
def _product_tangent(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    (units, kernel), (units_dot, kernel_dot) = primals, tangents
    # Without the barrier XLA folds this transpose into the gradient, which takes twice as long.
    columns = jax.lax.optimization_barrier(units.T)
    return units @ kernel, units_dot @ kernel + jnp.tensordot(columns, kernel_dot, (0, 0))


def _dot_general(units: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    return _product(units, kernel)


def dense(kernel: Any, bias: Any) -> nnx.Linear:
    """A dense layer that holds these arrays."""
    return nnx.Linear(
        *kernel.shape,
        kernel_init=lambda *_: jnp.asarray(kernel),
        bias_init=lambda *_: jnp.asarray(bias),
        dot_general=_dot_general,
        rngs=nnx.Rngs(0),
    )


class Enlargement(nnx.Module):
    """Dense layers with ReLU, and then a dense layer of L units with tanh.

    Args:
        params: `kernel0`, `bias0`, `kernel1` and so on.
    """

    def __init__(self, params: Mapping[str, Any]) -> None:
        depth = sum(name.startswith("kernel") for name in params)
        self.layers = nnx.List(
            dense(params[f"kernel{n}"], params[f"bias{n}"]) for n in range(depth)
        )

    def __call__(
        self, units: jax.Array, after: Callable[[int, jax.Array], jax.Array] | None = None
    ) -> jax.Array:
        """Maps (n, d) to (n, L). Training passes `after(number, units)` to run after each layer."""
        for number, layer in enumerate(self.layers):
            activation = jnp.tanh if number == len(self.layers) - 1 else jax.nn.relu
            units = activation(layer(units))
            units = after(number, units) if after else units
        return units
