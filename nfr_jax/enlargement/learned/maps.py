"""The equaliser of `nfr_learned`. Training and use both run these functions."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from nfr_jax.core.vectors import unit_of_any_length


def gate_logits(gate: Mapping[str, Any], rows: jax.Array) -> jax.Array:
    """The log odds of each cell. It has a squared term, since cells differ in covariance too."""
    squares = (rows @ gate["units"]) ** 2 - 1
    return rows @ gate["linear"] + squares @ gate["readout"] + gate["bias"]


def equalised(weights: Mapping[str, Any], rows: jax.Array) -> jax.Array:
    """Maps (n, axes) `Population.coordinates` to (n, rank) unit vectors: see README.md here."""
    chances = jax.nn.softmax(gate_logits(weights["gate"], rows))
    centred, blend = rows - chances @ weights["shifts"], chances @ weights["blends"]
    mapped = jnp.split(centred @ weights["maps"], blend.shape[1], axis=1)
    # Added one by one, since the gradient of a sum over an axis would be spread out in memory.
    blended = sum(blend[:, n, None] * one for n, one in enumerate(mapped))
    outputs = centred @ weights["shared"] + blended
    return outputs * jax.lax.rsqrt(jnp.sum(outputs**2, axis=1, keepdims=True) + 1e-9)


def equalise_learned(params: Mapping[str, Any], embeddings: jax.Array) -> jax.Array:
    """Maps (n, width) embeddings of any norm to (n, rank) unit vectors."""
    rows = unit_of_any_length(embeddings) - params["centre"]
    return equalised(params["equaliser"], rows @ params["whitener"])
