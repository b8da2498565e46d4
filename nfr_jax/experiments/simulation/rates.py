"""A simulation's error rates, from the crowd's totals and the scores of the people searched for."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nfr_jax import metrics
from nfr_jax.evaluation.counting import MIN_ERRORS, rate
from nfr_jax.evaluation.records import (
    CountedRate,
    IdentificationRates,
    SelfCheck,
    VerificationRates,
)
from nfr_jax.experiments.simulation.searched import BATCHES, Searched
from nfr_jax.metrics import Scores

FMRS = tuple(10.0**-power for power in range(2, 10))
TOLERANCE = 2  # the factor by which the crowd's FMR may differ from that of real people
CHECKED_ROWS = 4096, 8192  # the most real probes and references in the self-check


@dataclasses.dataclass(frozen=True, eq=False)
class Rates:
    """Turns scores into the rows of a simulation's results.

    Attributes:
        genuine: the score of each of `searched.pairs`.
        counts: (cohorts, L + 1), the probes' pairs with the crowd at each NHD × L.
        threshold: gives the threshold for an FMR.
        predicted: equation 4's `genuine` and `impostor` scores, or nothing.
    """

    searched: Searched
    genuine: np.ndarray
    counts: np.ndarray
    threshold: Callable[[float], float]
    predicted: dict[str, Scores]

    def verification(self, target: float, rows: np.ndarray | None = None) -> VerificationRates:
        """Both error rates at the threshold for an FMR, for all probes or for a mask of `rows`."""
        threshold, theory = self.threshold(target), {}
        if self.predicted and rows is None:
            point = metrics.rates(**self.predicted, threshold=threshold)
            theory = {"fmr": float(point.fmr), "fnmr": float(point.fnmr)}
        rows = np.ones(len(self.searched.people), bool) if rows is None else rows
        own = rows[probe := self.searched.pairs[0]]
        fnmr = rate(self.searched.people[probe[own]], self.genuine[own] < threshold)
        return VerificationRates(target, threshold, self._fmr(threshold, rows), fnmr, theory)

    def groups(self, target: float) -> dict[str, dict[str, VerificationRates]]:
        """`verification` for each class that has probes and genuine pairs."""
        searched = self.searched
        return {
            name: {
                group: self.verification(target, labels == group)
                for group in np.intersect1d(
                    labels[: searched.count], labels[searched.pairs[0]]
                ).tolist()
                if group
            }
            for name, labels in searched.labels.items()
        }

    def identification(self, size: int, fpir: float, rivals: np.ndarray) -> IdentificationRates:
        """Open-set errors among `size` people, where `rivals` is each probe's best score in them.

        Each probe is searched for as a stranger, and then with each of its mates added in turn.
        """
        threshold, people = self.threshold(metrics.fmr_of_one(fpir, size)), self.searched.people
        tried = self.searched.pairs[0] < len(rivals)
        probe, mates = self.searched.pairs[0, tried], self.genuine[tried]
        missed = mates <= rivals[probe]  # a tie is a miss
        return IdentificationRates(
            size=size,
            threshold=threshold,
            fpir=rate(people[: len(rivals)], rivals >= threshold),
            fnir=rate(people[probe], missed | (mates < threshold)),
            rank1_misses=rate(people[probe], missed),
            predicted=_in_theory(size, threshold, **self.predicted) if self.predicted else {},
        )

    def self_check(self, model: Any) -> tuple[SelfCheck, ...]:
        """The crowd's FMR beside that among the real people, at each FMR that those can measure."""
        searched = self.searched
        rows, columns = slice(min(CHECKED_ROWS[0], searched.count)), slice(CHECKED_ROWS[1])
        scores = model.scores(searched.probes[rows], searched.references[columns])
        people, others = searched.people[rows], searched.people[columns]
        impostors, checks = people[:, None] != others, []
        real, couples = Scores.of(scores[impostors]), len(set(people)) * len(set(others)) / 2
        for fmr in (fmr for fmr in FMRS if fmr * couples >= MIN_ERRORS):
            threshold = metrics.fmr_threshold(impostor=real, fmr=fmr)
            # Two look-alikes match in both directions, which doubles the variance.
            found = rate(people, np.sum((scores >= threshold) & impostors, 1), impostors.sum(1), 2)
            crowd = self._fmr(threshold, np.ones(searched.count, bool))
            low = min(found.interval[0], found.value / TOLERANCE)
            high = max(found.interval[1], found.value * TOLERANCE)
            passed = crowd.interval[1] >= low and crowd.interval[0] <= high
            checks.append(SelfCheck(fmr, threshold, found, crowd, passed))
        return tuple(checks)

    @functools.cached_property
    def _leaders(self) -> np.ndarray:
        """One row of each cohort."""
        return np.unique(self.searched.cohorts, return_index=True)[1]

    def _fmr(self, threshold: float, rows: np.ndarray) -> CountedRate:
        inside, size = rows[self._leaders], self.counts.shape[1]
        accepted = np.arange(size, dtype=np.float32) / np.float32(size - 1) >= np.float64(threshold)
        counts, batches = self.counts[inside], self.searched.people[self._leaders[inside]] % BATCHES
        return rate(batches, counts[:, accepted].sum(1), counts.sum(1))


def _in_theory(size: int, threshold: float, genuine: Scores, impostor: Scores) -> dict[str, float]:
    """The rates of a search, if its comparisons are independent."""

    def none_reach(score: Any) -> np.ndarray:
        return (1 - impostor.accepted(score) / impostor.total) ** size

    masses = -np.diff(genuine.accepted(genuine.values), append=0) / genuine.total
    wins = masses * none_reach(genuine.values)
    return {
        "fpir": float(1 - none_reach(threshold)),
        "fnir": float(1 - wins[genuine.values >= threshold].sum()),
        "rank1_misses": float(1 - wins.sum()),
    }
