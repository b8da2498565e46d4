"""Decision thresholds from the impostor scores of people that the model never saw."""

import dataclasses
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from nfr_jax import metrics
from nfr_jax.errors import InputError
from nfr_jax.metrics import Scores

# Photos of the same two people score alike, so evidence is counted in pairs of people.
MEASURED_PAIRS = 20  # above a threshold, for it to count as measured
TAIL_PAIRS = 100  # that the tail is fitted to
# The tail's spread is widened by this share, or by more the further it is carried.
MARGIN = 0.15
MARGIN_A_DEVIATION = 0.05


@dataclasses.dataclass(frozen=True)
class Threshold:
    """The least score that is accepted, and whether it lies past what was measured."""

    value: float
    extrapolated: bool

    def __str__(self) -> str:
        return f"{self.value:.4f}" + (" (extrapolated)" if self.extrapolated else "")


def check_fmr(fmr: float) -> None:
    """Refuses a rate that no threshold can serve."""
    if not 1e-15 <= fmr <= 0.5:
        raise InputError(f"fmr is a fraction from 1e-15 to 0.5, not {fmr}.")


def for_gallery(calibration: Mapping[str, Any], size: int = 1) -> Threshold:
    """The threshold at which a stranger matches any of `size` people at the calibrated FMR."""
    fmr = metrics.fmr_of_one(calibration["fmr"], max(size, 1))
    people = calibration["people"]
    pairs = calibration.get("pairs", people * (people - 1) / 2)  # model format 1 has no "pairs"
    return for_fmr(Scores.of_histogram(calibration["impostor"]), pairs, fmr)


def for_fmr(impostor: Scores, pairs: float, fmr: float) -> Threshold:
    """The threshold for `fmr`, from the impostor scores of so many `pairs` of people."""
    lowest_measured = min(MEASURED_PAIRS / pairs, 0.5)
    measured = metrics.fmr_threshold(impostor=impostor, fmr=max(fmr, lowest_measured))
    if fmr >= lowest_measured:
        return Threshold(measured, extrapolated=False)
    return Threshold(min(max(measured, _normal_tail(impostor, pairs, fmr)), 1.0), extrapolated=True)


def _normal_tail(impostor: Scores, pairs: float, fmr: float) -> float:
    """Carries the highest scores on as a normal tail. NHD is bounded, so its own falls faster."""
    normal, share = NormalDist(), min(TAIL_PAIRS / pairs, 0.5)
    ranks = (np.arange(4096) + 0.5) / 4096 * share
    rates = impostor.accepted(impostor.values) / impostor.total
    quantiles = impostor.values[np.searchsorted(-rates, -ranks, side="right") - 1].astype(float)
    start = -normal.inv_cdf(share)
    spread = (quantiles.mean() - quantiles[-1]) / (normal.pdf(start) / share - start)
    reach = -normal.inv_cdf(fmr) - start
    return float(quantiles[-1] + spread * reach * (1 + max(MARGIN, MARGIN_A_DEVIATION * reach)))
