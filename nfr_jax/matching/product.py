"""The count in equation 1, for all pairs, as one int8 matrix product.

For a probe symbol p, a reference symbol r and the last bin z, with [x] = 1 if x holds, else 0:

[p ≠ r] = [p ≠ z] + Σ over c < z of ([p = z] - [p = c]) [r = c]

So the product needs k - 1 columns per symbol, one fewer than a one-hot code.
"""

import jax
import jax.numpy as jnp
import numpy as np

# The sum of the first term goes into the product too, since adding it afterwards would read and
# write every pair again. It is too large for a byte, so it is spread over columns of these weights.
WEIGHTS = np.array([1] + [64] * 31, np.int8)


@jax.jit(static_argnames="bins")
def differing(probes: jax.Array, references: jax.Array, bins: int) -> jax.Array:
    """(n, m) int32: in how many symbols each of (n, L) probes differs from each reference."""
    last = (probes == bins - 1).astype(jnp.int8)
    many, rest = jnp.divmod(probes.shape[1] - last.sum(1, jnp.int32, keepdims=True), 64)
    spread = jnp.hstack([rest, (many + jnp.arange(31)) // 31]).astype(jnp.int8)
    factor = jnp.hstack([*(last - (probes == value) for value in range(bins - 1)), spread])
    weights = jnp.broadcast_to(WEIGHTS, (len(references), len(WEIGHTS)))
    hot = jnp.hstack([*(references == value for value in range(bins - 1)), weights])
    return jnp.einsum("pc,rc->pr", factor, hot, preferred_element_type=jnp.int32)
