"""Decision thresholds from the impostor scores of people that the model never saw."""

import dataclasses
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from nfr_jax import metrics
from nfr_jax.common.errors import InputError
from nfr_jax.metrics import Scores

# Photos of the same two people get similar scores, so sample sizes count pairs of people.
MEASURED_PAIRS = 20  # a threshold counts as measured if this many pairs lie above it
TAIL_PAIRS = 100  # the normal tail is fitted to the highest scores of this many pairs
# Safety margin: the fitted tail's standard deviation is increased by 15%, or by 5% per standard
# deviation of extrapolation if that is more.
MARGIN = 0.15
MARGIN_PER_DEVIATION = 0.05


@dataclasses.dataclass(frozen=True)
class Threshold:
    """The lowest accepted score, and whether it is extrapolated beyond the measured scores."""

    value: float
    extrapolated: bool

    def __str__(self) -> str:
        return f"{self.value:.4f}" + (" (extrapolated)" if self.extrapolated else "")


def check_fmr(fmr: float) -> None:
    """Raises `InputError` unless 1e-15 <= fmr <= 0.5."""
    if not 1e-15 <= fmr <= 0.5:
        raise InputError(f"fmr is a fraction from 1e-15 to 0.5, not {fmr}.")


def for_gallery(
    calibration: Mapping[str, Any], size: int = 1, fmr: float | None = None
) -> Threshold:
    """The threshold for a search of `size` people.

    At it, a stranger matches at least one of them with probability `fmr`, which by default
    is the one that the model was calibrated for.
    """
    fmr = metrics.fmr_of_one(fmr or calibration["fmr"], max(size, 1))
    people = calibration["people"]
    pairs = calibration.get("pairs", people * (people - 1) / 2)  # model format 1 has no "pairs"
    return for_fmr(Scores.of_histogram(calibration["impostor"]), pairs, fmr)


def for_fmr(impostor: Scores, pairs: float, fmr: float) -> Threshold:
    """The threshold for `fmr`, given impostor scores that come from `pairs` pairs of people.

    An FMR below `MEASURED_PAIRS / pairs` is too rare to measure, so its threshold is extrapolated.
    """
    lowest_measured = min(MEASURED_PAIRS / pairs, 0.5)
    measured = metrics.fmr_threshold(impostor=impostor, fmr=max(fmr, lowest_measured))
    if fmr >= lowest_measured:
        return Threshold(measured, extrapolated=False)
    return Threshold(min(max(measured, _normal_tail(impostor, pairs, fmr)), 1.0), extrapolated=True)


def _normal_tail(impostor: Scores, pairs: float, fmr: float) -> float:
    """The threshold for `fmr`, extrapolated from a normal tail fitted to the highest scores.

        threshold = t + spread * reach * (1 + max(0.15, 0.05 * reach))

    Here t is the score at which the tail starts, `spread` is the fitted standard deviation, and
    `reach` is the number of standard deviations from t to `fmr`. NHD cannot exceed 1, so its true
    tail eventually falls faster than a normal one.
    """
    normal, share = NormalDist(), min(TAIL_PAIRS / pairs, 0.5)
    ranks = (np.arange(4096) + 0.5) / 4096 * share
    rates = impostor.accepted(impostor.values) / impostor.total
    quantiles = impostor.values[np.searchsorted(-rates, -ranks, side="right") - 1].astype(float)
    start = -normal.inv_cdf(share)
    spread = (quantiles.mean() - quantiles[-1]) / (normal.pdf(start) / share - start)
    reach = -normal.inv_cdf(fmr) - start
    return float(quantiles[-1] + spread * reach * (1 + max(MARGIN, MARGIN_PER_DEVIATION * reach)))
