"""Raises the threshold for a face that resembles many other people.

Thresholds are set on people like those that the model was fitted on. A child among adults scores
higher against every other child. So a probe's scores against other enrolled people are explained in
one of two ways: as ordinary impostor scores, or with a share of them shifted upwards. Bayes' rule
gives the expected shift, and the threshold rises by that much.
"""

import dataclasses
from statistics import NormalDist
from typing import Self

import numpy as np

from nfr_jax import metrics
from nfr_jax.model import profile
from nfr_jax.model.negative import NegativeModel, patterns_of

# Scores and shifts are in standard deviations of one comparison between ordinary strangers.
EDGES = np.arange(-1, 7.1, 0.25)
SHIFTS = np.arange(0.5, 6.1, 0.25)
SHARES = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1])
CROWDED_ODDS = 0.04  # before any score is seen, for a face as usual as most training faces
UNUSUAL_WEIGHT = 2  # on the log of those odds, for each deviation that a face is more unusual
MILD_WEIGHT = 2  # on that log too, for a mild shift of many people, as another camera gives
STRAYS = 1e-3  # the share of scores that may be anything, as of one person under two names
NORMAL = NormalDist()


@dataclasses.dataclass(frozen=True, eq=False)
class Crowding:
    """The explanations of a probe's impostor scores under one model. The first is the ordinary one.

    Attributes:
        centre, spread: the mean and standard deviation of one ordinary comparison.
        tries: comparisons in a score, which is the best of them: the number of sign patterns.
        logs: (explanations, bins), the log probability of a score in each bin.
    """

    centre: float
    spread: float
    tries: int
    logs: np.ndarray
    profile: profile.Profile

    @classmethod
    def of(cls, model: NegativeModel) -> Self:
        """From the impostor scores that the model's thresholds were set on."""
        tries = len(patterns.every) if (patterns := patterns_of(model)) else 1
        impostor = metrics.Scores.of_histogram(model.calibration["impostor"])
        scores = [metrics.fmr_threshold(impostor=impostor, fmr=fmr) for fmr in (0.5, 0.02)]
        low, high = (NORMAL.inv_cdf(below ** (1 / tries)) for below in (0.5, 0.98))
        spread = max(scores[1] - scores[0], 1 / model.layout.length) / (high - low)
        below = np.vectorize(NORMAL.cdf)(EDGES - np.r_[0, SHIFTS][:, None])
        ordinary, *shifted = np.diff(below * below[0] ** (tries - 1), prepend=0, append=1)
        mixed = [ordinary + share * (np.array(shifted) - ordinary) for share in SHARES]
        logs = np.log(np.vstack([ordinary, *mixed]) + STRAYS / len(ordinary))
        return cls(scores[0] - spread * low, spread, tries, logs, model.extras.profile)

    def rises(self, faces: np.ndarray, scores: np.ndarray, fmr: float) -> np.ndarray:
        """How much to add to the threshold for `fmr`, for each face. It is never negative.

        `scores` are (faces, people): against people other than the one in question, or else NaN.
        """
        size = len(EDGES) + 2  # the last bin collects the NaNs
        places = np.ceil(((scores - self.centre) / self.spread - EDGES[0]) / (EDGES[1] - EDGES[0]))
        bins = np.nan_to_num(places.clip(0, size - 2), nan=size - 1).astype(int)
        bins += size * np.arange(len(faces))[:, None]
        counts = np.bincount(bins.ravel(), minlength=size * len(faces)).reshape(-1, size)[:, :-1]
        shifts, shares = np.tile(SHIFTS, len(SHARES)), SHARES.repeat(len(SHIFTS))
        prior = np.log(CROWDED_ODDS * np.exp(-shifts) / np.exp(-shifts).sum())
        prior += MILD_WEIGHT * ((shares >= 0.2) & (shifts < 1))
        logs = counts @ self.logs.T
        logs[:, 1:] += prior + UNUSUAL_WEIGHT * profile.unusualness(self.profile, faces)[:, None]
        weights = np.exp(logs - logs.max(1, keepdims=True))
        expected = weights[:, 1:] @ shifts / weights.sum(1)
        # A moderate shift is often half missed, so it gets a margin. A slight one is only doubt.
        expected = np.minimum(1.6 * expected - 0.1, expected + 0.25)
        # A shift lifts one pattern only, and the threshold already allows for all of them.
        allowed = NORMAL.inv_cdf(fmr) - NORMAL.inv_cdf(fmr / self.tries)
        return self.spread * np.maximum(expected - allowed, 0)
