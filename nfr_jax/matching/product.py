"""The count in equation 1, for all pairs, as one int8 matrix product.

For a probe symbol p, a reference symbol r and the last bin z, with [x] = 1 if x holds, else 0:

[p = r] = [p = z] + Σ over c < z of ([p = c] - [p = z]) [r = c]

So the product needs k - 1 columns per symbol, one fewer than a one-hot code.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp


class WideProbes(NamedTuple):
    """Probes, ready to be multiplied with many blocks of references."""

    factor: jax.Array  # (n, (k - 1) L) int8
    constant: jax.Array  # (n, 1) int32: how many symbols are in the last bin


@functools.partial(jax.jit, static_argnames="bins")
def widen(probes: jax.Array, bins: int) -> WideProbes:
    """The probes' side of the product, from (n, L) symbols."""
    last = (probes == bins - 1).astype(jnp.int8)
    columns = [(probes == value).astype(jnp.int8) - last for value in range(bins - 1)]
    return WideProbes(jnp.hstack(columns), last.sum(1, jnp.int32, keepdims=True))


@jax.jit
def differing(probes: WideProbes, references: jax.Array) -> jax.Array:
    """(n, m) int32: in how many symbols each probe differs from each of (m, L) references."""
    length = references.shape[1]
    values = range(probes.factor.shape[1] // length)
    hot = jnp.hstack([references == value for value in values]).astype(jnp.int8)
    equal = jnp.einsum("pc,rc->pr", probes.factor, hot, preferred_element_type=jnp.int32)
    return length - equal - probes.constant
