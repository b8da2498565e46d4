"""Indexes: references that are prepared once, so that many searches are fast."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.core.templates import share_of
from nfr_jax.errors import InputError
from nfr_jax.matching.packing import Layout
from nfr_jax.parallel import spans

MAX_SCORES = 1 << 32  # 16 GiB of float32


def check_pairs(probes: int, references: int) -> None:
    """Refuses a result too large to hold."""
    if probes * references > MAX_SCORES:
        raise InputError(
            f"{probes:,} by {references:,} scores are more than the limit of {MAX_SCORES:,}. "
            "Use index.search or index.histograms, which stream."
        )


def best_first(values: np.ndarray, positions: np.ndarray, top: int) -> tuple[np.ndarray, ...]:
    """Each row's `top` highest values and their positions, the lower position first on a tie."""
    best = np.arange(len(values))[:, None], np.lexsort((positions, -values))[:, :top]
    return values[best], positions[best]


def _clipped(top: int, probes: int, references: int) -> int:
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"top must be a whole number of 1 or more, not {top!r}.")
    check_pairs(probes, min(int(top), references))
    return min(int(top), references)


def _matcher(layout: Layout, packed: np.ndarray) -> Any:
    # Imported late: a GPU run needs no Numba, and enrolment needs no matcher.
    if jax.default_backend() == "cpu":
        from nfr_jax.matching.cpu import CpuMatcher

        return CpuMatcher(layout, packed)
    from nfr_jax.matching.accelerator import AcceleratorMatcher

    return AcceleratorMatcher(layout, packed)


class PackedIndex:
    """Exact NHD against bit-packed templates, on the best kernel for JAX's device."""

    def __init__(self, layout: Layout, packed: np.ndarray) -> None:
        # The CPU kernel reads by address, so shape and type must be exactly right.
        if packed.shape[1:] != layout.shape or packed.dtype != np.uint8:
            raise InputError(f"Packed templates must be uint8 of shape (n, *{layout.shape}).")
        self.layout, self._count = layout, len(packed)
        self._matcher = _matcher(layout, np.ascontiguousarray(packed))

    def __len__(self) -> int:
        return self._count

    def scores(self, probes: ArrayLike) -> np.ndarray:
        """The NHD of every pair, as (n_probes, n_references) float32."""
        rows = self.layout.check(probes)
        check_pairs(len(rows), len(self))
        if not len(rows) * len(self):
            return np.empty((len(rows), len(self)), np.float32)
        return self._matcher.scores(rows)

    def search(self, probes: ArrayLike, top: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """Scores and positions of each probe's `top` references (all, if fewer), best first."""
        rows = self.layout.check(probes)
        top = _clipped(top, len(rows), len(self))
        found, positions = np.empty((2, len(rows), top), np.int64)
        for span in spans(len(rows) if top else 0, 1 << 14):
            candidates = self._matcher.candidates(rows[span], top)
            found[span], positions[span] = best_first(candidates[0], candidates[1], top)
        return share_of(found, self.layout.length), positions

    def histograms(
        self, probes: ArrayLike, probe_subjects: ArrayLike, reference_subjects: ArrayLike
    ) -> np.ndarray:
        """(2, L + 1) int64: how many genuine, and impostor, pairs have each value of NHD × L."""
        rows = self.layout.check(probes)
        own, stored = np.ravel(probe_subjects), np.ravel(reference_subjects)
        if (len(own), len(stored)) != (len(rows), len(self)):
            raise InputError(
                f"Got {len(own)} and {len(stored)} subjects for {len(rows)} probes "
                f"and {len(self)} references."
            )
        if not len(rows) * len(self):
            return np.zeros((2, self.layout.length + 1), np.int64)
        people, numbers = np.unique(own, return_inverse=True)
        places = np.searchsorted(people, stored).clip(max=len(people) - 1)
        theirs = np.where(people[places] == stored, places, len(people))
        return self._matcher.histograms(rows, numbers.astype(np.int32), theirs.astype(np.int32))


@dataclasses.dataclass(frozen=True, eq=False)
class ScanIndex:
    """Exact search for any method, through its own `scores`."""

    compare: Callable[[ArrayLike, ArrayLike], np.ndarray]
    references: np.ndarray

    def __len__(self) -> int:
        return len(self.references)

    def search(self, probes: ArrayLike, top: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """Scores and positions of each probe's `top` references (all, if fewer), best first."""
        rows = np.atleast_2d(np.asarray(probes))
        top = _clipped(top, len(rows), len(self))
        scores = np.full((len(rows), top), -np.inf, np.float32)
        positions = np.zeros((len(rows), top), np.int64)
        for span in spans(len(rows), 512):
            for columns in spans(len(self), 1 << 15):
                block = self.compare(rows[span], self.references[columns])
                values, places = jax.device_get(jax.lax.top_k(block, min(top, block.shape[1])))
                scores[span], positions[span] = best_first(
                    np.hstack([scores[span], values]),
                    np.hstack([positions[span], places + columns.start]),
                    top,
                )
        return scores, positions
