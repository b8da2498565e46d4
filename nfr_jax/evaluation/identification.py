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


def verification_rows(measured: Sides, predicted: Sides) -> tuple[VerificationRates, ...]:
    """Both error rates at the threshold that the theory gives for each FMR."""
    rows = []
    for fmr in FMRS:
        theory = metrics.at_fmr(**predicted, fmr=fmr)
        genuine, impostor = measured["genuine"], measured["impostor"]
        misses = genuine.total - genuine.accepted(theory.threshold)
        rows.append(
            VerificationRates(
                target=fmr,
                threshold=float(theory.threshold),
                fmr=rate(float(impostor.accepted(theory.threshold)), impostor.total),
                fnmr=rate(float(misses), genuine.total),
                predicted={"fmr": float(theory.fmr), "fnmr": float(theory.fnmr)},
            )
        )
    return tuple(rows)


def identification_row(
    size: int, fpir: float, mates: np.ndarray, rivals: np.ndarray, predicted: Sides
) -> IdentificationRates:
    """Open-set errors in a gallery of `size`, at the threshold that the theory gives for `fpir`.

    Args:
        size: the number of references.
        fpir: the target share of probes of unenrolled people that match somebody.
        mates: each enrolled probe's score against its own reference.
        rivals: each probe's best impostor score, for enrolled probes and then unenrolled ones.
        predicted: the theory's score distributions. It takes comparisons to be independent.
    """
    genuine, impostor = predicted["genuine"], predicted["impostor"]
    threshold = metrics.fmr_threshold(impostor=impostor, fmr=metrics.fmr_of_one(fpir, size))
    first, strangers = mates > rivals[: len(mates)], rivals[len(mates) :]  # a tie is a miss

    def none_reach(score: Any, count: int) -> np.ndarray:
        return (1 - impostor.accepted(score) / impostor.total) ** count

    masses = -np.diff(genuine.accepted(genuine.values), append=0) / genuine.total
    wins = masses * none_reach(genuine.values, size - 1)
    return IdentificationRates(
        size=size,
        threshold=threshold,
        fpir=rate(np.sum(strangers >= threshold), len(strangers)),
        fnir=rate(np.sum(~first | (mates < threshold)), len(mates)),
        rank1_misses=rate(np.sum(~first), len(mates)),
        predicted={
            "fpir": float(1 - none_reach(threshold, size)),
            "fnir": float(1 - wins[genuine.values >= threshold].sum()),
            "rank1_misses": float(1 - wins.sum()),
        },
    )
