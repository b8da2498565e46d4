"""What all methods with negative templates share: enlarge, discretise, negate, compare."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.core import templates
from nfr_jax.core.templates import Array
from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError
from nfr_jax.matching import product
from nfr_jax.matching.index import PackedIndex
from nfr_jax.matching.packing import Layout
from nfr_jax.model import host, randomness
from nfr_jax.model.base import Model, Params
from nfr_jax.model.randomness import Key
from nfr_jax.parallel import spans, thread_map

MAX_LENGTH = 65_536
EDGE_ROWS = 16_384  # more rows would not move a quantile
EDGE_COLUMNS = 64  # features sorted at a time, so that their copy stays in cache
NEGATED_ROWS = 256  # rows negated at a time, so that their random draws stay in cache


def check_form(bins: int, length: int) -> None:
    """Refuses an impossible k or L."""
    templates.check_bins(bins)
    if not 1 <= length <= MAX_LENGTH:
        raise InputError(f"length must be from 1 to {MAX_LENGTH}, not {length}.")


@functools.partial(jax.jit, static_argnums=(0, 1))
def _enlarged(enlarge: Callable, length: int, params: Params, embeddings: Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):  # or templates would differ between devices
        enlarged = enlarge(params, embeddings)
    if enlarged.shape != (len(embeddings), length):
        raise InputError(f"enlarge must give {length} values per row, not {enlarged.shape[1:]}.")
    return enlarged


@functools.partial(jax.jit, static_argnums=(0, 1))
def _positives(enlarge: Callable, length: int, params: Params, embeddings: Array) -> jax.Array:
    return templates.discretise(_enlarged(enlarge, length, params, embeddings), params["edges"])


class NegativeModel(Model):
    """The base of methods with negative templates (sections 3.1 and 3.2).

    A subclass defines `enlarge` and `train`. Its `train` takes the options `bins` (k) and `length`
    (L), and returns the result of `with_edges`.
    """

    needs_subjects = True

    # Pure functions.

    @staticmethod
    def enlarge(params: Params, embeddings: jax.Array) -> jax.Array:
        """Maps (n, d) embeddings to (n, L) values. It must be a pure JAX function."""
        raise NotImplementedError

    def transform(self, embeddings: Array, key: Key) -> Array:
        return _positives(self.enlarge, self.layout.length, self.params, embeddings)

    def protect(self, embeddings: Array, key: Key) -> Array:
        return self._negatives(self.transform(embeddings, key), key)

    def compare(self, probes: Array, references: Array) -> Array:
        length, bins = self.layout.length, self.layout.bins
        if (probes.shape[1], references.shape[1]) != (length, length):
            raise InputError(f"Templates must have {length} symbols.")
        return templates.share_of(
            product.differing(product.widen(probes, bins), references), length
        )

    def _negatives(self, positives: Array, key: Key, first_row: int = 0) -> Array:
        rows = slice(first_row, first_row + len(positives))
        draws = randomness.draws(key, rows, self.layout.length, self.layout.bins)
        return templates.negate(positives, draws)

    # Fitting.

    @classmethod
    def with_edges(cls, params: Params, data: Dataset, bins: int, length: int) -> Params:
        """`params` plus "edges": the bin edges, fitted on the enlarged embeddings of `data`."""
        enlargement = {name: array for name, array in params.items() if name != "edges"}
        enlarge = functools.partial(_enlarged, cls.enlarge, length, jax.device_put(enlargement))
        sample = data.embeddings[:: -(-len(data) // EDGE_ROWS)]
        enlarged = np.empty((len(sample), length), np.float32, order="F")
        host.by_blocks(enlarge, sample, enlarged)
        edges = thread_map(
            lambda columns: templates.bin_edges(enlarged[:, columns], bins),
            spans(length, EDGE_COLUMNS),
        )
        return enlargement | {"edges": np.ascontiguousarray(np.hstack(edges))}

    @classmethod
    def check_options(cls, options: Mapping[str, Any]) -> None:
        if not {"bins", "length"} <= options.keys():
            raise InputError("The train of a NegativeModel must have the options bins and length.")
        check_form(options["bins"], options["length"])

    def adjusted(self, data: Dataset, **options: Any) -> Self:
        """The same enlargement, with edges for another k."""
        model = super().adjusted(data, **options)
        params = self.with_edges(self.params, data, model.layout.bins, model.layout.length)
        return dataclasses.replace(model, params=params)

    # What users call.

    @classmethod
    def is_negative(cls) -> bool:
        return not cls._overrides("compare")

    @property
    def layout(self) -> Layout:
        """The length L and the number of bins k of this model's templates."""
        return Layout(self.options["length"], self.options["bins"])

    def negate(self, positives: ArrayLike, key: Key = None) -> Array:
        """References from positive templates, with `key` as in `reference`."""
        randomness.check_key(key)
        if host.tracing():
            return self._negatives(jnp.atleast_2d(jnp.asarray(positives)), key)
        rows = self.layout.check(positives)
        return self._host_negatives(rows, key, np.empty_like(rows, order="C"))

    def index(self, references: ArrayLike) -> PackedIndex:
        if self._overrides("compare"):
            return super().index(references)  # type: ignore[return-value]
        return PackedIndex(self.layout, self.layout.pack(self.layout.check(references)))

    # Faster versions of the pure functions, for calls outside JAX transformations. Each is skipped
    # if a subclass overrides the function that it stands in for.

    @classmethod
    def _overrides(cls, name: str) -> bool:
        return getattr(cls, name) is not getattr(NegativeModel, name)

    def _host_probes(self, embeddings: np.ndarray, key: Key) -> np.ndarray:
        if self._overrides("transform"):
            return super()._host_probes(embeddings, key)
        positives = np.empty((len(embeddings), self.layout.length), np.uint8)
        transform = functools.partial(_positives, self.enlarge, self.layout.length, self._on_device)
        host.by_blocks(transform, embeddings, positives)
        return positives

    def _host_references(
        self, embeddings: np.ndarray, key: Key, probes: np.ndarray | None = None
    ) -> np.ndarray:
        if self._overrides("protect"):
            return super()._host_references(embeddings, key)
        if probes is not None and not self._overrides("transform"):
            return self._host_negatives(probes, key, np.empty_like(probes))
        positives = self._host_probes(embeddings, key)
        return self._host_negatives(positives, key, positives)

    def _host_paired_scores(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        if self._overrides("compare"):
            return super()._host_paired_scores(probes, references)
        return templates.nhd(self.layout.check(probes), self.layout.check(references))

    def _host_scores(self, probes: ArrayLike, references: ArrayLike) -> np.ndarray:
        if self._overrides("compare"):
            return super()._host_scores(probes, references)
        return self.index(references).scores(probes)

    def _host_negatives(self, positives: np.ndarray, key: Key, out: np.ndarray) -> np.ndarray:
        def fill(rows: slice) -> None:
            out[rows] = self._negatives(positives[rows], key, rows.start)

        thread_map(fill, spans(len(positives), NEGATED_ROWS), grain=4)
        return out

    @functools.cached_property
    def _on_device(self) -> Params:
        return jax.device_put(dict(self.params))
