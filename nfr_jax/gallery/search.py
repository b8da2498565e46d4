"""Searches a gallery, either loaded into memory or streamed from its file."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from nfr_jax.gallery.store import SCANNED_PEOPLE, Batch, Store
from nfr_jax.matching.index import PackedIndex, best_first
from nfr_jax.matching.packing import Layout

BLOCK_BYTES = 1 << 24

# (all enrolled names, each probe's best scores, those scores' indices into the names)
Found = tuple[list[str], np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Loaded:
    """All templates of one revision of the gallery, held in memory."""

    revision: str
    subjects: list[str]
    index: PackedIndex

    @classmethod
    def read(cls, store: Store, layout: Layout) -> Self:
        """Reads the whole file."""
        subjects: list[str] = []
        with store.scan() as (revision, count, batches):
            packed = _filled(layout.empty(count), batches, subjects)
        return cls(revision, subjects, PackedIndex(layout, packed))

    def search(self, probes: np.ndarray, top: int) -> Found:
        """Each probe's `top` people, best first."""
        return self.subjects, *self.index.search(probes, top)


def search_file(store: Store, layout: Layout, probes: np.ndarray, top: int) -> Found:
    """Like `Loaded.search`, but reads the file block by block, which is faster for one search."""
    size = BLOCK_BYTES // (SCANNED_PEOPLE * math.prod(layout.shape))  # in batches
    block, subjects = layout.empty(size * SCANNED_PEOPLE), list[str]()
    scores, positions = PackedIndex(layout, block[:0]).search(probes, top)
    with store.scan() as (_, _, batches):
        while len(packed := _filled(block, itertools.islice(batches, size), subjects)):
            found, places = PackedIndex(layout, packed).search(probes, top)
            places += len(subjects) - len(packed)
            scores, positions = best_first(
                np.hstack([scores, found]), np.hstack([positions, places]), top
            )
    return subjects, scores, positions


def _filled(packed: np.ndarray, batches: Iterator[Batch], subjects: list[str]) -> np.ndarray:
    """Copies the batches into `packed` and returns the filled part. Also extends `subjects`."""
    room, start, before = packed.reshape(-1).data, 0, len(subjects)
    for names, templates in batches:
        joined = b"".join(templates)
        room[start : (start := start + len(joined))] = joined
        subjects += names
    return packed[: len(subjects) - before]
