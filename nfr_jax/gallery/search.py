"""Searches a gallery file: from memory, or as it is read."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from nfr_jax.gallery.store import Record, Store
from nfr_jax.matching.index import PackedIndex, best_first
from nfr_jax.matching.packing import Layout

BLOCK_BYTES = 1 << 24

# Everybody's name; and for each probe its best scores, and their positions among those names.
Found = tuple[list[str], np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Loaded:
    """Every template of one revision of the file."""

    revision: str
    subjects: list[str]
    index: PackedIndex

    @classmethod
    def read(cls, store: Store, layout: Layout) -> Self:
        """Reads the whole file."""
        subjects: list[str] = []
        with store.scan() as (revision, count, records):
            packed = _filled(layout.empty(count), records, subjects)
        return cls(revision, subjects, PackedIndex(layout, packed))

    def search(self, probes: np.ndarray, top: int) -> Found:
        """Each probe's `top` people, best first."""
        return self.subjects, *self.index.search(probes, top)


def search_file(store: Store, layout: Layout, probes: np.ndarray, top: int) -> Found:
    """`Loaded.search` a block at a time. For one search, that is quicker than filling memory."""
    block, subjects = layout.empty(BLOCK_BYTES // math.prod(layout.shape)), list[str]()
    scores, positions = PackedIndex(layout, block[:0]).search(probes, top)
    with store.scan() as (_, _, records):
        while len(packed := _filled(block, itertools.islice(records, len(block)), subjects)):
            found, places = PackedIndex(layout, packed).search(probes, top)
            places += len(subjects) - len(packed)
            scores, positions = best_first(
                np.hstack([scores, found]), np.hstack([positions, places]), top
            )
    return subjects, scores, positions


def _filled(packed: np.ndarray, records: Iterator[Record], subjects: list[str]) -> np.ndarray:
    """The part of `packed` that the records fill. Their subjects are appended."""
    room, start, before = packed.reshape(-1).data, 0, len(subjects)
    for subject, template in records:
        room[start : (start := start + len(template))] = template
        subjects.append(subject)
    return packed[: len(subjects) - before]
