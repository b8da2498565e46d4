"""PE-MIU (Terhörst et al. 2020): blocks stored in a random order, matched by assignment."""

import numpy as np

from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError
from nfr_jax.model.base import Model, Params
from nfr_jax.model.randomness import Key, uniform
from nfr_jax.parallel import spans, thread_map


def _assign(costs: np.ndarray) -> np.ndarray:
    """For each (blocks, blocks) matrix, the column of each row at the least total cost."""
    from scipy.optimize import linear_sum_assignment

    columns = costs.argmin(-1)
    # Where every row has a nearest column of its own, that is already the optimum.
    contested = np.flatnonzero((np.sort(columns) != np.arange(costs.shape[-1])).any(-1))
    if contested.size:
        columns[contested] = [linear_sum_assignment(cost)[1] for cost in costs[contested]]
    return columns


def _distances(products: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Euclidean distances between blocks, from their products."""
    squares = (first**2).sum(-1)[..., None] + (second**2).sum(-1)[..., None, :]
    squares -= 2 * products
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


class PeMiu(Model):
    @classmethod
    def train(cls, rng: np.random.Generator, data: Dataset, *, block: int = 16) -> Params:
        width = data.embeddings.shape[1]
        if not 1 <= block < width or width % block:
            raise InputError(f"block={block} must cut the width {width} into equal blocks.")
        return {}

    def protect(self, embeddings: np.ndarray, key: Key) -> np.ndarray:
        blocks = self._blocks(embeddings)
        return self._arranged(blocks, np.argsort(uniform(key, *blocks.shape[:2])))

    def compare(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        own, stored = self._blocks(probes), self._blocks(references)
        out = np.empty((len(own), len(stored)), np.float32)

        def fill(row: int) -> None:
            for columns in spans(len(stored), 4096):
                products = own[row] @ stored[columns].swapaxes(1, 2)
                order = _assign(_distances(products, own[row], stored[columns]))
                out[row, columns] = np.take_along_axis(products, order[..., None], -1).sum((1, 2))

        thread_map(fill, range(len(own)))
        return out

    def unshuffle(self, references: np.ndarray, guides: np.ndarray) -> np.ndarray:
        wanted, stored = self._blocks(guides), self._blocks(references)
        costs = _distances(wanted @ stored.swapaxes(1, 2), wanted, stored)
        return self._arranged(stored, _assign(costs))

    def _blocks(self, rows: np.ndarray) -> np.ndarray:
        size = self.options["block"]
        return unit(rows).reshape(len(rows), self.width // size, size)

    def _arranged(self, blocks: np.ndarray, order: np.ndarray) -> np.ndarray:
        return np.take_along_axis(blocks, order[..., None], axis=1).reshape(-1, self.width)


METHOD = PeMiu
