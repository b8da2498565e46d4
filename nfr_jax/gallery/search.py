"""Searches a gallery in blocks: one that is kept in memory, or many that stream from its file."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator

import numpy as np

from nfr_jax.gallery.store import SCANNED_PEOPLE, Store
from nfr_jax.matching.index import PackedIndex, best_first
from nfr_jax.model.negative import NegativeModel, packed_index

BLOCK_BYTES = 1 << 24

Block = tuple[list[str], PackedIndex]  # some people's names, and their templates


def read_blocks(store: Store, model: NegativeModel, whole: bool) -> Iterator[Block]:
    """Everybody in the file. Unless they are read `whole`, each block overwrites the last."""
    layout = model.layout
    with store.scan() as (count, batches):
        size = count if whole else BLOCK_BYTES // math.prod(layout.shape)
        size = size // SCANNED_PEOPLE + 1  # in batches
        packed = layout.empty(size * SCANNED_PEOPLE)
        for _ in range(count // len(packed) + 1):
            room, start, subjects = packed.reshape(-1).data, 0, list[str]()
            for names, templates in itertools.islice(batches, size):
                joined = b"".join(templates)
                room[start : (start := start + len(joined))] = joined
                subjects += names
            yield subjects, packed_index(model, packed[: len(subjects)])
        next(batches, None)  # the scan ends with a check of the file


def search(blocks: Iterable[Block], probes: np.ndarray, top: int) -> tuple:
    """All the names, each probe's `top` scores, and those scores' indices into the names."""
    subjects, found = list[str](), []
    for names, index in blocks:
        scores, places = index.search(probes, top)
        found.append((scores, places + len(subjects)))
        subjects = operator.iadd(subjects, names) if subjects else names  # no long copy
    scores, places = map(np.hstack, zip(*found, strict=True))
    return subjects, *best_first(scores, places, top)
