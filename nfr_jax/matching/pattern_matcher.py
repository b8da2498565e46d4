"""Search under sign patterns. Each reference is decoded once, when the index is built.

The package's patterns are the rows of a Hadamard matrix. So on a CPU, one fast Walsh-Hadamard
transform gives all M cosines of a pair, in about M log M additions in place of M r products.
"""

import functools

import jax
import numpy as np

from nfr_jax.common.batching import by_rows, by_tiles
from nfr_jax.common.native import compiled
from nfr_jax.matching.cpu import CpuMatcher
from nfr_jax.matching.packing import Layout
from nfr_jax.matching.patterns import Patterns, hadamard

LANES = 64  # references that are transformed side by side


class PatternMatcher(CpuMatcher):
    """Gives the scores of `Patterns.differing`, by the quickest way for the device."""

    effort = 32

    def __init__(self, layout: Layout, packed: np.ndarray, patterns: Patterns) -> None:
        super().__init__(
            layout, by_rows(functools.partial(_decoded, layout, patterns), packed, 256)
        )
        self.patterns, signs = patterns, np.asarray(patterns.signs)
        bits = 1 << np.arange(len(signs).bit_length() - 1)
        self.columns = bits @ (signs[bits] < 0)
        is_hadamard = np.array_equal(signs, hadamard(1 << len(bits), self.columns))
        self.transforms = is_hadamard and jax.default_backend() == "cpu"

    def prepared(self, probes: np.ndarray) -> np.ndarray:
        return by_rows(functools.partial(self.patterns.decode, negative=False), probes, 256)

    def _distances(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        if not self.transforms:
            return by_tiles(self.patterns.distances, probes, references).astype(np.int32)
        sums = np.empty((len(probes), len(references)), np.int32)
        _best_sums(probes, references, self.columns, len(self.patterns.signs), sums)
        return self.patterns.scaled(sums)


@jax.jit(static_argnums=0)
def _decoded(layout: Layout, patterns: Patterns, packed: jax.Array) -> jax.Array:
    return patterns.decode(layout.unpack(packed))


@compiled
def _best_sums(
    probes: np.ndarray, references: np.ndarray, columns: np.ndarray, size: int, out: np.ndarray
) -> None:
    """Writes to `out` each pair's highest dot product under any of 2 × `size` patterns."""
    tile, sums = np.zeros((len(columns), LANES), np.int32), np.empty((size, LANES), np.int32)
    best = np.empty(LANES, np.int32)
    for first in range(0, len(references), LANES):
        count = min(LANES, len(references) - first)
        tile[:, :count] = references[first : first + count].T
        for row in range(len(probes)):
            sums[:], best[:] = 0, 0
            for value in range(len(columns)):
                column, factor = columns[value], np.int32(probes[row, value])
                for lane in range(LANES):
                    sums[column, lane] += factor * tile[value, lane]
            half = 1
            while half < size:
                for start in range(0, size, 2 * half):
                    for upper in range(start, start + half):
                        one, other = sums[upper], sums[upper + half]
                        for lane in range(LANES):
                            one[lane], other[lane] = (
                                one[lane] + other[lane],
                                one[lane] - other[lane],
                            )
                half *= 2
            for pattern in range(size):
                for lane in range(LANES):
                    best[lane] = max(best[lane], np.abs(sums[pattern, lane]))
            out[row, first : first + count] = best[:count]
