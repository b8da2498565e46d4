"""Error rates of a large gallery: measured, with bounds where trials are few, and predicted."""

from typing import Any

import numpy as np
from scipy.special import betaincinv

from nfr_jax import metrics
from nfr_jax.evaluation.records import CountedRate, IdentificationRates, VerificationRates
from nfr_jax.metrics import Scores

MIN_ERRORS = 10  # fewer errors than this give a bound in place of a rate
FMRS = tuple(10.0**-power for power in range(2, 10))

Sides = dict[str, Scores]


def rate(errors: Any, trials: float) -> CountedRate:
    """errors / trials, or its one-sided 95% Clopper-Pearson upper bound if errors are too few."""
    count, total = round(errors), round(trials)
    bound = count < min(MIN_ERRORS, total)
    value = betaincinv(count + 1, total - count, 0.95) if bound else count / total
    return CountedRate(float(value), bound, count, total)


def verification_rows(
    measured: Sides, predicted: Sides | None = None
) -> tuple[VerificationRates, ...]:
    """Both error rates at the threshold for each FMR, from the `predicted` scores if any."""
    rows, genuine, impostor = [], measured["genuine"], measured["impostor"]
    for fmr in FMRS:
        point = metrics.at_fmr(**predicted or measured, fmr=fmr)
        fmr_reached = rate(float(impostor.accepted(point.threshold)), impostor.total)
        fnmr = rate(float(genuine.total - genuine.accepted(point.threshold)), genuine.total)
        theory = {"fmr": float(point.fmr), "fnmr": float(point.fnmr)} if predicted else {}
        rows.append(VerificationRates(fmr, float(point.threshold), fmr_reached, fnmr, theory))
    return tuple(rows)


def identification_row(
    size: int,
    fpir: float,
    mates: np.ndarray,
    rivals: np.ndarray,
    measured: Sides,
    predicted: Sides | None = None,
) -> IdentificationRates:
    """Open-set errors in a gallery of `size`, at the threshold for `fpir`.

    Args:
        size: the number of references.
        fpir: the target share of probes of unenrolled people that match somebody.
        mates: each enrolled probe's score against its own reference.
        rivals: each probe's best impostor score, for enrolled probes and then unenrolled ones.
        measured: the scores of all pairs. They set the threshold if nothing is predicted.
        predicted: the theory's score distributions. It takes comparisons to be independent.
    """
    genuine, impostor = (predicted or measured).values()
    threshold = metrics.fmr_threshold(impostor=impostor, fmr=metrics.fmr_of_one(fpir, size))
    first, strangers = mates > rivals[: len(mates)], rivals[len(mates) :]  # a tie is a miss

    def none_reach(score: Any, count: int) -> np.ndarray:
        return (1 - impostor.accepted(score) / impostor.total) ** count

    masses = -np.diff(genuine.accepted(genuine.values), append=0) / genuine.total
    wins = masses * none_reach(genuine.values, size - 1)
    theory = {
        "fpir": float(1 - none_reach(threshold, size)),
        "fnir": float(1 - wins[genuine.values >= threshold].sum()),
        "rank1_misses": float(1 - wins.sum()),
    }
    return IdentificationRates(
        size=size,
        threshold=threshold,
        fpir=rate(np.sum(strangers >= threshold), len(strangers)),
        fnir=rate(np.sum(~first | (mates < threshold)), len(mates)),
        rank1_misses=rate(np.sum(~first), len(mates)),
        predicted=theory if predicted else {},
    )
