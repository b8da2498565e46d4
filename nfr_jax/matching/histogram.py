"""A histogram of each row of distances, on an accelerator."""

import jax
import jax.numpy as jnp


def by_row(found: jax.Array, size: int) -> jax.Array:
    """(n, size) int32: how often each row of `found` holds each value. All lie from 0 to `size`.

    The value `size` itself is not counted, so it can stand for padding.
    """
    rows = jnp.arange(len(found))[:, None]
    return jnp.zeros((len(found), size), jnp.int32).at[rows, found].add(1, mode="drop")
