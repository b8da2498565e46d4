"""Matching on every core of the host, a cache-sized block of pairs at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from nfr_jax.common.parallel import cores, spans, thread_map
from nfr_jax.core.templates import share_of
from nfr_jax.matching import popcount, sliced
from nfr_jax.matching.packing import Layout

MANY_PROBES = 128  # from here, turning the references on their side pays
PROBE_BLOCK = 512
BLOCK_PAIRS = 1 << 18
THREAD_BYTES = 1 << 28  # least bytes to compare per thread, or starting it costs more than it saves

Blocks = Iterator[tuple[slice, slice, np.ndarray]]


class CpuMatcher:
    """Compares probes with packed references by the quicker of two kernels."""

    effort = 1  # per byte of the references

    def __init__(self, layout: Layout, packed: np.ndarray) -> None:
        self.layout, self.packed = layout, packed

    def prepared(self, probes: np.ndarray) -> np.ndarray:
        """Probes in the form that the kernel takes."""
        many = len(probes) >= MANY_PROBES and len(self.packed) >= sliced.LANES
        if many and self.layout.length <= sliced.MAX_LENGTH:
            return sliced.prepared(probes)
        return self.layout.pack(probes)

    def scores(self, probes: np.ndarray, out: np.ndarray) -> None:
        """Writes the NHD of every pair to `out`."""

        def fill(blocks: Blocks) -> None:
            for rows, columns, found in blocks:
                target = out[rows, columns]
                found = found[: target.shape[0], : target.shape[1]]
                np.divide(found, self.layout.length, out=target, dtype=np.float32)

        self._each_share(fill, self.prepared(probes))

    def candidates(self, probes: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
        """NHD and positions of a superset of each probe's best `top` references."""

        def select(blocks: Blocks) -> np.ndarray:
            heaps = np.full((len(probes), top), -1, np.int64)
            for rows, columns, found in blocks:
                popcount.keep_best(heaps[rows], found, columns.start, columns.stop - columns.start)
            return heaps

        keys = np.hstack(self._each_share(select, self.prepared(probes)))
        scores = share_of(keys >> popcount.POSITION_BITS, self.layout.length)
        return scores, ~keys & popcount.LAST_POSITION

    def histograms(self, probes: np.ndarray, own: np.ndarray, stored: np.ndarray) -> np.ndarray:
        """(2, L + 1) counts of each distance, for genuine and impostor pairs.

        `own` and `stored` are the subject numbers of the probes and of the references.
        """

        def count(blocks: Blocks) -> np.ndarray:
            counts = np.zeros((2, self.layout.length + 1), np.int64)
            for rows, columns, found in blocks:
                popcount.tally_pairs(counts, found, own[rows], stored[columns])
            return counts

        return np.sum(self._each_share(count, self.prepared(probes)), axis=0)

    def totals(self, probes: np.ndarray, cohorts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For `prepared` probes: a histogram per cohort, and each one's highest distance."""

        def count(blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
            counts = np.zeros((cohorts.max() + 1, self.layout.length + 1), np.int64)
            highest = np.zeros(len(probes), np.int32)
            for rows, columns, found in blocks:
                width = columns.stop - columns.start
                popcount.tally_rows(counts, highest[rows], found, cohorts[rows], width)
            return counts, highest

        counts, highest = zip(*self._each_share(count, probes), strict=True)
        return sum(counts[1:], counts[0]), np.max(highest, axis=0)

    def _distances(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        if probes.shape[1:] == references.shape[1:]:  # they are packed
            return popcount.distances(probes, references)
        return sliced.distances(probes, references, self.layout.bins)

    def _each_share(self, reduce: Callable[[Blocks], object], packed: np.ndarray) -> list:
        """Splits the blocks of distances among threads, and returns each thread's `reduce`."""
        # Under 8 probes, memory is the bottleneck.
        work = max(len(packed), 8) * self.packed.nbytes * self.effort
        threads = max(1, min(work // THREAD_BYTES, cores()))
        height = min(len(packed), PROBE_BLOCK)
        width = min(BLOCK_PAIRS // max(height, 8), -(-len(self.packed) // threads))
        width += -width % sliced.LANES
        row_spans, column_spans = spans(len(packed), height), spans(len(self.packed), width)

        def blocks(thread: int) -> Blocks:
            for columns in column_spans[thread::threads]:
                for rows in row_spans:
                    yield rows, columns, self._distances(packed[rows], self.packed[columns])

        return thread_map(lambda thread: reduce(blocks(thread)), range(threads))
