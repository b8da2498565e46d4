"""Unit vectors and cosine similarity."""

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.core.templates import Array


def unit(vectors: Array) -> Array:
    """`vectors` scaled to length one along the last axis. Zero stays zero."""
    xp = vectors.__array_namespace__()
    length = xp.sqrt(xp.einsum("...i,...i->...", vectors, vectors))[..., None]
    return vectors / xp.maximum(length, np.finfo(np.float32).tiny)


def unit_of_any_length(vectors: Array) -> jax.Array:
    """`unit` for vectors so long or so short that their squares do not fit float32."""
    peak = jnp.max(jnp.abs(vectors), axis=-1, keepdims=True)
    scaled = vectors / jnp.where(peak > 0, peak, 1)
    return scaled / jnp.maximum(jnp.linalg.norm(scaled, axis=-1, keepdims=True), 0.5)


@jax.jit
def cosines(first: Array, second: Array) -> jax.Array:
    """The cosine between every row of `first` and every row of `second`."""
    with jax.default_matmul_precision("highest"):  # accelerators default to 10-bit precision
        return jnp.inner(unit(first), unit(second))
