"""The equaliser of `nfr_learned`. Training and use both run these modules."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from nfr_jax.core.vectors import unit_of_any_length


class Gate(nnx.Module):
    """The log odds of each cell: x @ linear + ((x @ units)^2 - 1) @ readout + bias.

    The squared term is needed because cells differ in covariance as well as in mean.
    """

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.linear = nnx.Param(params["linear"])  # (axes, cells)
        self.units = nnx.Param(params["units"])  # (axes, units)
        self.readout = nnx.Param(params["readout"])  # (units, cells)
        self.bias = nnx.Param(params["bias"])  # (cells,)

    def __call__(self, rows: jax.Array) -> jax.Array:
        squares = (rows @ self.units[...]) ** 2 - 1
        return rows @ self.linear[...] + squares @ self.readout[...] + self.bias[...]


class GatedEqualiser(nnx.Module):
    """z = unit(c W + sum_j g_j c A_j), with c = x - p B, g = p E and p = softmax(gate(x)).

    Args:
        params: `gate`, `shifts` (B), `blends` (E), `shared` (W) and `maps` (the A_j side by side).
    """

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.gate = Gate(params["gate"])
        self.shifts = nnx.Param(params["shifts"])  # (cells, axes)
        self.blends = nnx.Param(params["blends"])  # (cells, maps)
        self.shared = nnx.Param(params["shared"])  # (axes, rank)
        self.maps = nnx.Param(params["maps"])  # (axes, maps * rank)

    def __call__(self, rows: jax.Array) -> jax.Array:
        """Maps (n, axes) `Population.coordinates` to (n, rank) unit vectors, row by row."""
        chances = jax.nn.softmax(self.gate(rows))
        centred = rows - chances @ self.shifts[...]
        blend = chances @ self.blends[...]
        mapped = (centred @ self.maps[...]).reshape(*blend.shape, self.shared.shape[1])
        outputs = centred @ self.shared[...] + jnp.sum(blend[:, :, None] * mapped, axis=1)
        return outputs * jax.lax.rsqrt(jnp.sum(outputs**2, axis=1, keepdims=True) + 1e-9)


def equalise_learned(params: Mapping[str, Any], embeddings: jax.Array) -> jax.Array:
    """Maps (n, width) embeddings of any norm to (n, rank) unit vectors."""
    # Accelerators would round these products to 10 bits, and templates would differ by device.
    with jax.default_matmul_precision("highest"):
        rows = unit_of_any_length(embeddings)
        return GatedEqualiser(params["equaliser"])((rows - params["centre"]) @ params["whitener"])
