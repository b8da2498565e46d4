"""PE-MIU (Terhörst et al. 2020): the embedding is cut into blocks, stored in a random order.

To compare, each block of the probe is paired with one block of the reference, so that the total
distance is least. The score is the cosine in that order.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.common.batching import tracing
from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import spans, thread_map
from nfr_jax.core.templates import Array
from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset
from nfr_jax.model.base import Model, Params
from nfr_jax.model.randomness import Key, uniform

PROBES = 8  # compared at a time on the host, since each pair needs a matrix of costs


def _blocks(rows: Array, size: int) -> jax.Array:
    return unit(rows).reshape(*rows.shape[:-1], -1, size)


@functools.partial(jax.jit, static_argnums=2)
def _costs(first: Array, second: Array, size: int) -> tuple[jax.Array, jax.Array]:
    """The Euclidean distance and the dot product of each block of `first` with each of `second`.

    Both results are (..., blocks, blocks). The leading axes of the inputs broadcast.
    """
    own, stored = _blocks(first, size), _blocks(second, size)
    products = jnp.einsum("...ic,...jc->...ij", own, stored, precision="highest")
    squares = (own**2).sum(-1)[..., None] + (stored**2).sum(-1)[..., None, :]
    return jnp.sqrt(jnp.maximum(squares - 2 * products, 0)), products


def _assign(costs: Array) -> Array:
    """For each (blocks, blocks) cost matrix, each row's column in the cheapest assignment."""
    if tracing():
        from optax.assignment import hungarian_algorithm

        solve = jnp.vectorize(hungarian_algorithm, signature="(n,n)->(n),(n)")
        rows, columns = solve(jax.lax.stop_gradient(costs))
        return jnp.take_along_axis(columns, jnp.argsort(rows), -1)
    from scipy.optimize import linear_sum_assignment  # far faster on a CPU

    costs = np.asarray(costs)
    columns = costs.argmin(-1)
    # If no two rows share their nearest column, those columns are already the optimum.
    contested = (np.sort(columns) != np.arange(costs.shape[-1])).any(-1)
    if contested.any():
        columns[contested] = [linear_sum_assignment(cost)[1] for cost in costs[contested]]
    return columns


@functools.partial(jax.jit, static_argnums=2)
def _arranged(rows: Array, order: Array, size: int) -> jax.Array:
    return jnp.take_along_axis(_blocks(rows, size), order[..., None], 1).reshape(rows.shape)


@jax.jit
def _total(products: Array, order: Array) -> jax.Array:
    return jnp.take_along_axis(products, order[..., None], -1).sum((-1, -2))


class PeMiu(Model):
    @classmethod
    def train(cls, rng: np.random.Generator, data: Dataset, *, block: int = 16) -> Params:
        width = data.width
        if not 1 <= block < width or width % block:
            raise InputError(f"block={block} must cut the width {width} into equal blocks.")
        return {}

    def protect(self, embeddings: Array, key: Key) -> Array:
        size = self.options["block"]
        order = uniform(key, len(embeddings), self.width // size).argsort()
        return _arranged(embeddings, order, size)

    def compare(self, probes: Array, references: Array) -> Array:
        def scores(rows: slice) -> jax.Array:
            costs, products = _costs(probes[rows, None], references, self.options["block"])
            return _total(products, _assign(costs))

        if tracing():
            return scores(slice(None))
        return np.vstack(thread_map(scores, spans(len(probes), PROBES)))

    def unshuffle(self, references: np.ndarray, guides: np.ndarray) -> Array:
        size = self.options["block"]
        return _arranged(references, _assign(_costs(guides, references, size)[0]), size)


METHOD = PeMiu
