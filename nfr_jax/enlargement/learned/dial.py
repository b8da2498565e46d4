"""Chooses the learned equaliser's settings from the data, and from the one dial `privacy`."""

from typing import Any, NamedTuple

import numpy as np

from nfr_jax.enlargement.rotations import MAX_PATTERNS
from nfr_jax.enlargement.separation import lowest_rank, price, separation, to_keep

NEEDED = 4.63  # the separation below which errors rise quickly
# The most and the least of the separation to keep, with few own people and with many. With few,
# more leaks, so more of what is spare goes to hiding.
MOST, LEAST = (0.983, 0.975), (0.76, 0.85)
FEWEST_PATTERNS = 16  # with fewer, a lower rank hides as much for the same errors


class Dial(NamedTuple):
    """The settings that trade recognition for privacy. One that is None is yet to be chosen."""

    rank: Any
    patterns: Any
    margin: Any
    leak_weight: Any
    length: Any


def chosen(given: Dial, privacy: float, ratios: np.ndarray, trust: float) -> Dial:
    """`given`, completed. Spare separation goes to sign patterns if it buys enough, else to rank.

    Args:
        given: the caller's settings.
        privacy: the dial.
        ratios: of the face model's axes, within one cell, largest first.
        trust: how well the own people represent all users, from 0 to 1.
    """
    by_rank = separation(ratios)
    most, least = (float(np.interp(trust, (0.2, 0.8), ends)) for ends in (MOST, LEAST))
    usual = to_keep(by_rank, most, NEEDED, least)
    wanted = usual / privacy**0.2  # about what dividing the rank by √privacy leaves
    if not (patterns := given.patterns):
        reached = by_rank[: given.rank or lowest_rank(by_rank, usual, MAX_PATTERNS)].max()
        # Where patterns win at the usual setting, a lower one takes fewer, and keeps the rank.
        ample = reached >= NEEDED + price(FEWEST_PATTERNS)
        win = ample and _affordable(reached - min(usual, wanted)) >= FEWEST_PATTERNS
        patterns = _affordable(reached - wanted) if win else 1
    if patterns > 1:
        rank = lowest_rank(by_rank, wanted, patterns)
    else:
        rank = min(lowest_rank(by_rank, usual), 0.75 * len(ratios)) / np.sqrt(privacy)
    rank = given.rank or int(np.clip(round(rank), 2, len(ratios)))
    weight = float(np.interp(trust, (0, 1), (0.14, 0.26))) * (privacy**2 if patterns == 1 else 1)
    return Dial(
        rank,
        patterns,
        given.margin or round(max(4, 0.78 * float(by_rank[:rank][-1])) + price(patterns), 1),
        weight if given.leak_weight is None else given.leak_weight,
        # More outputs give narrower impostor scores, beside which negation's noise weighs more.
        given.length or (16_384 if rank > 48 and by_rank[:rank][-1] > NEEDED else 8192),
    )


def _affordable(spare: float) -> int:
    """The number of patterns whose price is nearest to the `spare` separation."""
    counts = [1 << power for power in range(MAX_PATTERNS.bit_length())]
    return min(counts, key=lambda count: abs(spare - price(count)))
