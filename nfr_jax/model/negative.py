"""What all methods with negative templates share: enlarge, discretise, negate, compare."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.core import templates
from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError
from nfr_jax.matching.index import PackedIndex
from nfr_jax.matching.packing import Layout
from nfr_jax.model import randomness
from nfr_jax.model.base import Model, Params
from nfr_jax.model.randomness import Key
from nfr_jax.parallel import spans, thread_map

MAX_LENGTH = 65_536
EDGE_ROWS = 16_384  # more rows would not move a quantile
# A product's rounding depends on its shape, and a rounding can cross a bin edge. So every batch
# is cut and padded to this many rows, which also means one compilation.
BLOCK_ROWS = 64


def check_form(bins: int, length: int) -> None:
    """Refuses an impossible k or L before any training."""
    templates.check_bins(bins)
    if not 1 <= length <= MAX_LENGTH:
        raise InputError(f"length must be from 1 to {MAX_LENGTH}, not {length}.")


@functools.partial(jax.jit, static_argnums=0)
def _forward(enlarge: Callable, params: dict[str, jax.Array], block: jax.Array) -> jax.Array:
    """Positive templates, or enlarged embeddings while there are no edges yet."""
    with jax.default_matmul_precision("highest"):
        enlarged = enlarge(params, block)
    return templates.discretise(enlarged, params["edges"]) if "edges" in params else enlarged


def _in_blocks(enlarge: Callable, params: Mapping, embeddings: np.ndarray, out: np.ndarray) -> None:
    def fill(rows: slice) -> None:
        block = np.ones((BLOCK_ROWS, embeddings.shape[1]), np.float32)
        block[: rows.stop - rows.start] = embeddings[rows]
        out[rows] = np.asarray(_forward(enlarge, params, block))[: rows.stop - rows.start]

    thread_map(fill, spans(len(embeddings), BLOCK_ROWS), grain=4)


class NegativeModel(Model):
    """Sections 3.1 and 3.2 around an enlargement, with the options `bins` and `length`."""

    @staticmethod
    def enlarge(params: Mapping[str, jax.Array], embeddings: jax.Array) -> jax.Array:
        """(n, d) to (n, L), as a pure JAX function."""
        raise NotImplementedError

    @classmethod
    def with_edges(cls, params: Params, data: Dataset, bins: int, length: int) -> Params:
        """An enlargement's arrays, and the bin edges fitted on its training data."""
        enlargement = {name: array for name, array in params.items() if name != "edges"}
        sample = data.embeddings[:: -(-len(data) // EDGE_ROWS)]
        enlarged = np.empty((len(sample), length), np.float32, order="F")
        _in_blocks(cls.enlarge, jax.device_put(enlargement), sample, enlarged)
        edges = np.ascontiguousarray(templates.bin_edges(enlarged, bins))
        return enlargement | {"edges": edges}

    def rebinned(self, data: Dataset, bins: int) -> Self:
        """The same enlargement with another k, given the training data."""
        params = self.with_edges(self.params, data, bins, self.layout.length)
        options = {**self.options, "bins": bins}
        return dataclasses.replace(self, params=params, options=options, calibration={})

    @property
    def layout(self) -> Layout:
        """The form of this model's templates."""
        return Layout(self.options["length"], self.options["bins"])

    def negate(self, positives: ArrayLike, key: Key = None) -> np.ndarray:
        """References from positive templates, with `key` as in `reference`."""
        randomness.check_key(key)
        rows = self.layout.check(positives)
        return self._negate(rows, key, np.empty_like(rows, order="C"))

    def transform(self, embeddings: np.ndarray, key: Key) -> np.ndarray:
        positives = np.empty((len(embeddings), self.layout.length), np.uint8)
        _in_blocks(self.enlarge, self._on_device, embeddings, positives)
        return positives

    def protect(self, embeddings: np.ndarray, key: Key) -> np.ndarray:
        positives = self.transform(embeddings, key)
        return self._negate(positives, key, positives)

    def scores(self, probes: ArrayLike, references: ArrayLike) -> np.ndarray:
        return self.index(references).scores(probes)

    def index(self, references: ArrayLike) -> PackedIndex:
        return PackedIndex(self.layout, self.layout.pack(self.layout.check(references)))

    def _negate(self, positives: np.ndarray, key: Key, out: np.ndarray) -> np.ndarray:
        length, bins = self.layout.length, self.layout.bins

        def fill(rows: slice) -> None:
            out[rows] = templates.negate(positives[rows], randomness.draws(key, rows, length, bins))

        thread_map(fill, spans(len(positives), randomness.ROWS), grain=4)
        return out

    @functools.cached_property
    def _on_device(self) -> dict[str, jax.Array]:
        return jax.device_put(dict(self.params))
