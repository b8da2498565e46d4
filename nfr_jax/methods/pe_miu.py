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

MAX_INVERTED = 2048  # values per embedding
ROUNDS = 8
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


@functools.partial(jax.jit, static_argnums=3)
def _misfits(params: Params, references: Array, guess: Array | None, size: int) -> jax.Array:
    """(n, positions, blocks): how unlikely each block is at each position, given a `guess`."""
    mean, covariance = params["mean"], params["covariance"]
    count, level = len(mean) // size, jnp.trace(covariance) / len(mean) + 1e-12

    def diagonal(matrix: jax.Array) -> jax.Array:
        return jnp.einsum("piPj,pP->pij", matrix.reshape(count, size, count, size), jnp.eye(count))

    expected, spread = mean.reshape(1, count, size), diagonal(covariance)
    if guess is not None:  # its misplaced blocks act as noise
        precision = jnp.linalg.inv(covariance + level * jnp.eye(len(mean)))
        spread = jnp.linalg.inv(diagonal(precision))
        pulls = ((guess - mean) @ precision).reshape(-1, count, size)
        expected = guess.reshape(pulls.shape) - jnp.einsum("pij,npj->npi", spread, pulls)
        spread -= level * jnp.eye(size)
    offsets = _blocks(references, size)[:, None] - expected[:, :, None]
    return jnp.sum(offsets @ jnp.linalg.inv(spread + 1e-3 * level * jnp.eye(size)) * offsets, -1)


@jax.jit
def _total(products: Array, order: Array) -> jax.Array:
    return jnp.take_along_axis(products, order[..., None], -1).sum((-1, -2))


class PeMiu(Model):
    @classmethod
    def train(cls, rng: np.random.Generator, data: Dataset, *, block: int = 16) -> Params:
        width = data.width
        if not 1 <= block < width or width % block:
            raise InputError(f"block={block} must cut the width {width} into equal blocks.")
        if width > MAX_INVERTED or len(data) < 2:
            return {}
        faces = unit(data.embeddings)  # for `invert` alone; any attacker could fit these
        return {"mean": faces.mean(0), "covariance": np.cov(faces.T).astype(np.float32)}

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

    def invert(self, references: np.ndarray) -> Array:
        """Puts each block where such blocks are common, and then where the others predict it."""
        if "mean" not in self.params:
            return references
        size, found = self.options["block"], None
        for _ in range(ROUNDS):
            order = _assign(_misfits(self.params, references, found, size))
            found = _arranged(references, order, size)
        return found

    def unshuffle(self, references: np.ndarray, guides: np.ndarray) -> Array:
        size = self.options["block"]
        return _arranged(references, _assign(_costs(guides, references, size)[0]), size)


METHOD = PeMiu
