"""Verification metrics. A comparison is accepted when its score is at least the threshold.

Thresholds and ties follow bob.measure. Scores are given as arrays or as `Scores`. A `Scores` can
hold a histogram, which gives exact results for any number of pairs without storing each score.
"""

import bisect
import dataclasses
import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common.errors import InputError

_WORSE_THAN_CHANCE = 0.6  # random scores seldom give an EER this high


@dataclasses.dataclass(frozen=True, eq=False)
class Scores:
    """Scores in ascending order, sorted once for many metrics.

    Attributes:
        values: the scores.
        tail: for a histogram, tail[i] is the total count of values[i:], so it ends in a zero.
            None if each value counts once.
    """

    values: np.ndarray
    tail: np.ndarray | None = None

    @classmethod
    def of(cls, scores: "ArrayLike | Scores") -> "Scores":
        """Sorts scores, and drops NaN with a warning. A `Scores` is returned unchanged."""
        if isinstance(scores, Scores):
            return scores
        values = np.asarray(scores)
        values = np.sort(values if values.dtype == np.float32 else values.astype(float), axis=None)
        kept = int(np.searchsorted(values, values.dtype.type(np.nan)))
        if kept < len(values):
            warnings.warn(f"Dropped {len(values) - kept} NaN scores.", stacklevel=3)
        return cls(values[:kept])

    @classmethod
    def of_histogram(cls, masses: ArrayLike) -> "Scores":
        """Scores from a histogram, where `masses[i]` is the count or probability of NHD = i / L."""
        weights = np.asarray(masses, float)
        seen = np.flatnonzero(weights > 0)
        values = seen.astype(np.float32) / np.float32(len(weights) - 1)
        return cls(values, np.append(np.cumsum(weights[seen][::-1])[::-1], 0))

    @property
    def total(self) -> float:
        """How many scores there are."""
        return float(len(self.values) if self.tail is None else self.tail[0])

    def accepted(self, threshold: ArrayLike) -> np.ndarray:
        """How many scores are at least `threshold`."""
        exact = np.asarray(threshold)
        # Round the threshold up to the scores' dtype: a wider dtype would copy every score.
        near = exact.astype(self.values.dtype)
        rejected = np.searchsorted(self.values, np.where(near < exact, _above(near), near))
        return len(self.values) - rejected if self.tail is None else self.tail[rejected]


Given = ArrayLike | Scores


class Rates(NamedTuple):
    """Thresholds with their error rates: numbers for one operating point, arrays for a curve."""

    threshold: np.ndarray
    fmr: np.ndarray
    fnmr: np.ndarray


def rates(*, genuine: Given, impostor: Given, threshold: ArrayLike) -> Rates:
    """FMR and FNMR at one or more thresholds."""
    same, different = _sorted(genuine, "genuine"), _sorted(impostor, "impostor")
    fmr = different.accepted(threshold) / different.total
    return Rates(np.asarray(threshold), fmr, (same.total - same.accepted(threshold)) / same.total)


def eer_threshold(*, genuine: Given, impostor: Given) -> float:
    """The score at which FMR and FNMR are closest, the higher one on a tie."""
    same, different = _sorted(genuine, "genuine"), _sorted(impostor, "impostor")

    def gap(threshold: ArrayLike) -> float:  # FNMR - FMR, times both totals so ties are exact
        misses = same.total - same.accepted(threshold)
        return float(misses * different.total - different.accepted(threshold) * same.total)

    candidates = [_above(max(same.values[-1], different.values[-1]))]
    for side in (same, different):
        crossing = bisect.bisect_left(side.values, 0.0, key=gap)
        candidates.extend(side.values[max(crossing - 1, 0) : crossing + 1])
    return float(min(candidates, key=lambda threshold: (abs(gap(threshold)), -threshold)))


def fmr_threshold(*, impostor: Given, fmr: float) -> float:
    """The lowest impostor score whose FMR is at most `fmr`, or else just above the highest."""
    if not 0 <= fmr <= 1:
        raise InputError(f"fmr is a fraction from 0 to 1, not {fmr}.")
    scores = _sorted(impostor, "impostor")
    first = bisect.bisect_left(
        scores.values, True, key=lambda value: scores.accepted(value) / scores.total <= fmr
    )
    return float(scores.values[first] if first < len(scores.values) else _above(scores.values[-1]))


def fmr_of_one(fpir: float, size: int) -> float:
    """The FMR per comparison that gives a search of `size` people the false positive rate `fpir`.

    Comparisons are assumed to be independent, so FMR = 1 - (1 - fpir)^(1 / size).
    """
    return -math.expm1(math.log1p(-fpir) / size)


def eer(*, genuine: Given, impostor: Given) -> float:
    """The equal error rate, as a fraction: the mean of FMR and FNMR where they are closest.

    It warns if the scores look like distances.

    >>> eer(genuine=[2, 2, 2, 4], impostor=[0, 1, 2, 3])
    0.5
    """
    sides = {"genuine": Scores.of(genuine), "impostor": Scores.of(impostor)}
    point = rates(**sides, threshold=eer_threshold(**sides))
    error = float(point.fmr + point.fnmr) / 2
    if error > _WORSE_THAN_CHANCE:
        warnings.warn(
            "Genuine scores lie below impostor scores, so these look like distances. "
            "Higher must mean more alike: negate them.",
            stacklevel=2,
        )
    return error


def at_fmr(*, genuine: Given, impostor: Given, fmr: float) -> Rates:
    """The threshold from `fmr_threshold`, with the actual FMR and FNMR at that threshold."""
    different = Scores.of(impostor)
    threshold = fmr_threshold(impostor=different, fmr=fmr)
    return rates(genuine=genuine, impostor=different, threshold=threshold)


def fnmr_at_fmr(*, genuine: Given, impostor: Given, fmr: float = 1e-3) -> float:
    """The FNMR, as a fraction, at the threshold that keeps the FMR at or below `fmr`."""
    return float(at_fmr(genuine=genuine, impostor=impostor, fmr=fmr).fnmr)


def roc(*, genuine: Given, impostor: Given) -> Rates:
    """FMR and FNMR with each distinct score as the threshold, and one just above the highest."""
    same, different = _sorted(genuine, "genuine"), _sorted(impostor, "impostor")
    values = np.union1d(same.values, different.values)
    return rates(genuine=same, impostor=different, threshold=np.append(values, _above(values[-1])))


def _above(value: np.ndarray) -> np.ndarray:
    return np.nextafter(value, value.dtype.type(np.inf))


def _sorted(scores: Given, kind: str) -> Scores:
    ordered = Scores.of(scores)
    if not len(ordered.values):
        raise InputError(f"There are no {kind} scores.")
    return ordered
