"""The distribution of scores against a negative template (section 3.4).

D counts the entries in which two positive templates differ, and D' those in which one differs from
the other's negative template. A *collision* is an entry in which those two are equal. Only the D
differing entries can collide, so the number of collisions, L - D', is Binomial(D, 1 / (k - 1)).
"""

import jax
import jax.numpy as jnp


def negative_distribution(positive: jax.Array, bins: int) -> jax.Array:
    """Equations 4 and 5: the distribution of D', given the distribution `positive` of D.

    Both have L + 1 probabilities on their last axis, and Pr[D'] = sum over D of Pr[D' | D] Pr[D].
    """
    chance = 1 / (bins - 1)

    # Horner's rule on the generating function of the collisions. It needs O(L) memory, and its
    # sums of positive terms keep far tails accurate in float32.
    def step(collisions: jax.Array, mass: jax.Array) -> tuple[jax.Array, None]:
        shifted = jnp.roll(collisions, 1, axis=-1)
        return (collisions + chance * (shifted - collisions)).at[..., 0].add(mass), None

    masses = jnp.moveaxis(jnp.asarray(positive, float), -1, 0)
    collisions, _ = jax.lax.scan(step, jnp.zeros(positive.shape), masses, reverse=True)
    return collisions[..., ::-1]
