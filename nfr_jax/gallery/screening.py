"""Detects embeddings from the wrong face model, with which a stranger could match everybody.

Most face models use a narrow region of their embedding space, so a single embedding outside that
region reveals the mistake. ArcFace uses the whole space, so there are two more checks, on groups:
people from another face model all match each other, or they vary in too few directions.
"""

import dataclasses
from typing import Self

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.core.vectors import unit
from nfr_jax.gallery import thresholds
from nfr_jax.model import profile
from nfr_jax.model.negative import NegativeModel, why_not

OTHERS = 16  # how many enrolled people the newcomers are compared with
MIN_ALIKE = 3  # how many people must look alike for a refusal, since two may be twins
# Two people are "alike" if their positive templates have a chance-corrected agreement of
# ALIKE_AGREEMENT / k, which is a correlation of about 0.65. Pairs of babies often pass a threshold
# set on adults, but mostly stay below this.
ALIKE_AGREEMENT = 1.0
ALIKE_FMR = 0.02  # the score for "alike" is also at least the threshold for this FMR
OTHER_NEGATION_FMR = 1e-6  # with another negation, it is the threshold for this FMR
MAX_FILLED_WIDTH = 512
FILLED_SHARE = 0.75  # new people must vary in this fraction of the training data's directions

# For models of format 1, which have no profile. One is estimated from their arrays.
OLD_LIMIT = 2.0  # the limit on distance from the mean, in the training faces' RMS distances
OLD_OUTSIDE = 0.38  # the fraction of a row's squared distance allowed outside the model's axes
OLD_ALIKE_FMR = 1e-3  # a network's arrays give no profile, so a match at this FMR is "alike"
OLD_HELD_BACK = 40  # with fewer people, a direction may be empty by chance


@dataclasses.dataclass(frozen=True, eq=False)
class Screen:
    """The checks for a wrong face model that are possible with one fitted model.

    Attributes:
        profile: the model's profile, or an estimate from its arrays. It may be empty.
        filled: the number of directions in which the training faces vary, or 0 if unknown.
        span: (d, r) axes that span the training faces. Only set with an estimated profile.
        alike: the score from which two people are suspiciously similar, well above a match. It is
            infinite if the model has no thresholds, and so accepts nobody.
    """

    profile: profile.Profile
    filled: int
    span: np.ndarray | None
    alike: float

    @classmethod
    def of(cls, model: NegativeModel) -> Self:
        """Builds the checks from the model's profile, or else from its equaliser's arrays."""
        bins = model.layout.bins
        alike = max(1 - (1 - ALIKE_AGREEMENT / bins) / bins, _threshold(model, ALIKE_FMR))
        if why_not(model, equation=4):  # which turned that agreement into a score
            alike = _threshold(model, OTHER_NEGATION_FMR)
        if model.extras.profile:
            filled = np.sum(np.sum(model.extras.profile["axes"] ** 2, axis=0) > 0.5)
            return cls(model.extras.profile, int(filled), None, alike)
        arrays = model.params
        if not {"mean", "gate_axes", "kept_axes"} <= arrays.keys():
            return cls({}, 0, None, min(alike, _threshold(model, OLD_ALIKE_FMR)))
        # An equaliser's axes whiten its training faces, so their covariance can be recovered.
        axes = np.unique(np.hstack([arrays["gate_axes"], arrays["kept_axes"]]), axis=1)
        span, scales, _ = np.linalg.svd(axes, full_matrices=False)
        variances, mean = scales**-2.0, arrays["mean"]
        total, held_back = 1 - mean @ mean, model.calibration.get("people", 0)
        stand_in = {
            "mean": mean,
            "axes": axes[:, :0],
            "floor": total,
            "limit": np.float32(OLD_LIMIT),
        }
        whole = held_back >= OLD_HELD_BACK and variances.sum() > 0.9 * total
        return cls(stand_in, len(scales), span if whole else None, alike)

    def check_rows(self, faces: np.ndarray) -> None:
        """Refuses rows that are unlike the faces which the model was fitted on."""
        if not self.profile:
            return
        if (far := np.flatnonzero(profile.is_foreign(self.profile, faces))).size:
            which = f"{far.size:,} of {len(faces):,} embeddings, first row {far[0] + 1}, are"
            raise _refusal(f"{which if len(faces) > 1 else 'The embedding is'} unlike the model's")
        if self.span is not None:
            centred = unit(unit(faces[:: len(faces) // 1024 + 1]) - self.profile["mean"])
            if np.median(1 - np.sum((centred @ self.span) ** 2, axis=1)) > OLD_OUTSIDE:
                raise _refusal("The embeddings are unlike the model's")

    def check_directions(self, people: np.ndarray) -> None:
        """Refuses people, one row each, who vary in far fewer directions than the training faces.

        The check is skipped unless there are at least twice as many people as dimensions.
        """
        width = people.shape[1]
        if not self.filled or width > MAX_FILLED_WIDTH:
            return
        rows = unit(np.unique(people, axis=0).astype(np.float64))
        if len(rows) >= 2 * width:
            variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(rows.T)))
            filled = np.sum(variances > profile.FLOOR / 10 * variances.mean())
            if filled < FILLED_SHARE * self.filled:
                raise _refusal(f"These people vary in {filled} directions, not {self.filled}")

    def check_probes(self, scores: np.ndarray) -> None:
        """Refuses probes if most are alike with most people, given (probes, people) scores."""
        if self._alike_with_most(scores, MIN_ALIKE).mean() > 0.5:
            raise _refusal("This face matches most people in the gallery")

    def check_newcomers(self, scores: np.ndarray) -> None:
        """Refuses new people if most of them are alike with most others, new or enrolled."""
        if self._alike_with_most(scores, MIN_ALIKE - 1).mean() > 0.5:
            raise _refusal("These people all match each other")

    def _alike_with_most(self, scores: np.ndarray, least: int) -> np.ndarray:
        other = scores < 1  # the very same photo says nothing about the face model
        alike = np.sum(other & (scores >= self.alike), axis=1)
        return (alike >= least) & (2 * alike > other.sum(1))


def _threshold(model: NegativeModel, fmr: float) -> float:
    if not model.calibration:
        return np.inf
    return thresholds.for_gallery(model.calibration, fmr=fmr).value


def _refusal(finding: str) -> InputError:
    return InputError(
        f"{finding}, as happens with another face model. Use the one that the model was fitted "
        "for, or fit a model for this one.",
        "wrong_face_model",
    )
