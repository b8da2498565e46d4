"""How well a face model tells people apart, and how much of that an equaliser may spend.

An axis's *ratio* is its total variance divided by its within-person variance. The *rank* is the
number of axes that are kept. Fewer leak less, and separate less.
"""

from statistics import NormalDist

import numpy as np

SCORE_NOISE = 0.056  # the standard deviation that negation adds to a cosine, at k = 3 and L = 4,096
AMPLE = 6.5  # more separation than this would not lower the errors of real photos
WIDEST = 128  # more outputs leak more than sign patterns can hide


def separation(ratios: np.ndarray) -> np.ndarray:
    """How well the first 1, 2, ... axes separate genuine from impostor scores.

    Each value is the mean genuine cosine divided by the standard deviation of the impostor score.
    With r the ratios of the axes used:

        (sum(r - 1) / sum(r)) / sqrt(sum(r^2) / sum(r)^2 + SCORE_NOISE^2)
    """
    total = np.cumsum(ratios)
    genuine = np.cumsum(ratios - 1) / total
    return genuine / np.sqrt(np.cumsum(ratios**2) / total**2 + SCORE_NOISE**2)


def to_keep(by_rank: np.ndarray, most: float, needed: float, least: float) -> float:
    """The separation to keep: `needed`, but from `least` to `most` of the highest there is."""
    return max(min(least * by_rank.max(), AMPLE), min(most * by_rank.max(), needed))


def price(patterns: int) -> float:
    """The separation that sign patterns cost at an FMR of 0.1%: each gives an impostor a try."""
    return NormalDist().inv_cdf(1e-3) - NormalDist().inv_cdf(1e-3 / patterns)


def lowest_rank(by_rank: np.ndarray, wanted: float, patterns: int = 1, dropped: int = 0) -> int:
    """The lowest rank that separates by `wanted`, and pays for `patterns` as far as is wise.

    `dropped` counts the leading axes that `by_rank` leaves out.
    """

    def reaching(level: float) -> int:
        return max(int(np.argmax(by_rank >= min(level, by_rank.max()))) + 1, 2)

    # Some axes must stay unused, so that the maps can avoid those that leak most.
    widest = min(WIDEST, round((len(by_rank) + dropped) * 2 / 3))
    return max(reaching(wanted), min(reaching(wanted + price(patterns)), widest))
