"""Indexes: references that are prepared once, so that many searches are fast."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common.batching import by_tiles
from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import spans
from nfr_jax.matching.packing import Layout
from nfr_jax.matching.patterns import Patterns

MAX_SCORES = 1 << 32  # 16 GiB of float32


def best_first(values: np.ndarray, positions: np.ndarray, top: int) -> tuple[np.ndarray, ...]:
    """Each row's `top` highest values and their positions, the lower position first on a tie."""
    best = np.arange(len(values))[:, None], np.lexsort((positions, -values))[:, :top]
    return values[best], positions[best]


class Index:
    """Exact search among `count` references. `check` validates probes for the `matcher`."""

    def __init__(self, matcher: Any, count: int, check: Callable) -> None:
        self._matcher, self._count, self._check = matcher, count, check

    def __len__(self) -> int:
        return self._count

    def scores(self, probes: ArrayLike) -> np.ndarray:
        """The score of every pair, as (n_probes, n_references) float32."""
        rows = self._check(probes)
        out = _empty(len(rows), len(self), np.float32)
        if out.size:
            self._matcher.scores(rows, out)
        return out

    def search(self, probes: ArrayLike, top: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """Scores and positions of each probe's `top` references (all, if fewer), best first."""
        if not isinstance(top, int | np.integer) or top < 1:
            raise InputError(f"top must be a whole number of 1 or more, not {top!r}.")
        rows, top = self._check(probes), min(int(top), len(self))
        scores, positions = (_empty(len(rows), top, kind) for kind in (np.float32, np.int64))
        for span in spans(len(rows) if top else 0, 1 << 14):
            found, places = self._matcher.candidates(rows[span], top)
            scores[span], positions[span] = best_first(found, places, top)
        return scores, positions


class PackedIndex(Index):
    """The scores of bit-packed templates, on the best kernel for JAX's device."""

    def __init__(
        self, layout: Layout, packed: np.ndarray, patterns: Patterns | None = None
    ) -> None:
        # The CPU kernel reads by address, so shape and type must be exactly right.
        if packed.shape[1:] != layout.shape or packed.dtype != np.uint8:
            raise InputError(f"Packed templates must be uint8 of shape (n, *{layout.shape}).")
        kernel = _matcher(layout, np.ascontiguousarray(packed), patterns)
        super().__init__(kernel, len(packed), layout.check)
        self.layout = layout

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


class ScanMatcher:
    """Compares probes with references through any method's own `compare`."""

    def __init__(self, compare: Callable, references: np.ndarray) -> None:
        self.compare, self.references = compare, references

    def scores(self, probes: np.ndarray, out: np.ndarray) -> None:
        """Writes the score of every pair to `out`."""
        for rows in spans(len(probes), 4096):
            out[rows] = by_tiles(self.compare, probes[rows], self.references)

    def candidates(self, probes: np.ndarray, top: int) -> tuple[np.ndarray, ...]:
        """Scores and positions of each probe's best `top` references."""
        best = np.empty((len(probes), 0), np.float32), np.empty((len(probes), 0), int)
        for columns in spans(len(self.references), (1 << 24) // len(probes)):
            block = by_tiles(self.compare, probes, self.references[columns])
            found, places = jax.device_get(jax.lax.top_k(block, min(top, block.shape[1])))
            best = best_first(
                np.hstack([best[0], found]), np.hstack([best[1], places + columns.start]), top
            )  # type: ignore[assignment]
        return best


def _matcher(layout: Layout, packed: np.ndarray, patterns: Patterns | None = None) -> Any:
    """The best kernel for these references and JAX's device."""
    # Imported late: a GPU run seldom needs Numba, and enrolment needs no matcher.
    if patterns:
        from nfr_jax.matching.pattern_matcher import PatternMatcher

        return PatternMatcher(layout, packed, patterns)
    if jax.default_backend() == "cpu":
        from nfr_jax.matching.cpu import CpuMatcher

        return CpuMatcher(layout, packed)
    from nfr_jax.matching.accelerator import AcceleratorMatcher

    return AcceleratorMatcher(layout, packed)


def _empty(probes: int, references: int, kind: type) -> np.ndarray:
    if probes * references > MAX_SCORES:
        raise InputError(
            f"{probes:,} by {references:,} scores are more than the limit of {MAX_SCORES:,}. "
            "Use index.search or index.histograms, which stream."
        )
    return np.empty((probes, references), kind)
