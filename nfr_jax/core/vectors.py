"""Directions of embeddings."""

import numpy as np

from nfr_jax.core.templates import Array


def unit(vectors: Array) -> Array:
    """`vectors` scaled to length one along the last axis. Zero stays zero."""
    xp = vectors.__array_namespace__()
    length = xp.sqrt(xp.einsum("...i,...i->...", vectors, vectors))[..., None]
    return vectors / xp.maximum(length, np.finfo(np.float32).tiny)
