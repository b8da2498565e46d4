"""Refuses the embeddings of another face model, among which a stranger would match everybody.

Most face models fill a narrow part of their space, so one row can tell. ArcFace fills all of it,
but another model's people then show themselves: they all match each other, or they leave
directions empty.
"""

import dataclasses
from typing import Self

import numpy as np

from nfr_jax.core.vectors import unit
from nfr_jax.errors import InputError
from nfr_jax.gallery import thresholds
from nfr_jax.model import profile
from nfr_jax.model.negative import NegativeModel

OTHERS = 16  # enrolled people with whom each face is compared
CROWD = 3  # people who must be alike, since two may be twins
# Alike is sharing this many symbols beyond chance, over k: a correlation of about 0.65. Babies,
# who often pass an adult's threshold, mostly stay below it.
CROWD_AGREEMENT = 1.0
CROWD_FMR = 0.02  # and never a score that strangers reach more often than this
MAX_FILLED_WIDTH = 512
FILLED_SHARE = 0.75  # of the directions that the model's own people fill

# For a model of format 1, whose arrays must stand in for a profile.
OLD_LIMIT = 2.0  # in distances of its training faces from their mean
OLD_OUTSIDE = 0.38  # the share of a row's squared distance that may lie outside its axes
OLD_CROWD_FMR = 1e-3  # a network's arrays tell nothing, so there any match counts as alike
OLD_HELD_BACK = 40  # with fewer people, a direction may be empty by chance


@dataclasses.dataclass(frozen=True, eq=False)
class Screen:
    """The checks that one model allows.

    Attributes:
        profile: the model's, or what its arrays give in its place. It may be empty.
        filled: how many directions the model's own people fill, or 0 if that is not known.
        span: (d, r) axes that hold all of a face, if no profile says so.
        alike: the score above which two people are far more than a match. It is infinite if the
            model has no thresholds, and so accepts nobody.
    """

    profile: profile.Profile
    filled: int
    span: np.ndarray | None
    alike: float

    @classmethod
    def of(cls, model: NegativeModel) -> Self:
        """From the model's profile, or else from the arrays of an equaliser."""
        bins = model.layout.bins
        alike = max(1 - (1 - CROWD_AGREEMENT / bins) / bins, _threshold(model, CROWD_FMR))
        if model.profile:
            filled = np.sum(np.sum(model.profile["axes"] ** 2, axis=0) > 0.5)
            return cls(model.profile, int(filled), None, alike)
        arrays = model.arrays
        if not {"mean", "gate_axes", "kept_axes"} <= arrays.keys():
            return cls({}, 0, None, min(alike, _threshold(model, OLD_CROWD_FMR)))
        # An equaliser's axes whiten its training faces, so they give back their covariance.
        axes = np.unique(np.hstack([arrays["gate_axes"], arrays["kept_axes"]]), axis=1)
        span, scales, _ = np.linalg.svd(axes, full_matrices=False)
        variances, mean = scales**-2.0, arrays["mean"]
        total, held_back = 1 - mean @ mean, model.calibration.get("people", 0)
        # A sample's covariance is more uneven than the true one, by about this much.
        chance = 1 / (10 * held_back) if held_back else 0
        stand_in = {
            "mean": mean,
            "axes": axes[:, :0],
            "floor": total,
            "limit": np.float32(OLD_LIMIT),
            "spread": np.sqrt(max(np.sum((variances / total) ** 2) - chance, 0)),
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
        """Refuses many people, one row each, who fill far fewer directions than the model's did."""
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
        """Refuses a probe that is alike with most of some enrolled people, given its scores."""
        if self._crowded(scores, CROWD).any():
            raise _refusal("This face matches most people in the gallery")

    def check_newcomers(self, scores: np.ndarray) -> None:
        """The same for people who enrol, given their scores against each other and the gallery."""
        if self._crowded(scores, CROWD - 1).mean() > 0.5:
            raise _refusal("These people all match each other")

    def _crowded(self, scores: np.ndarray, least: int) -> np.ndarray:
        other = scores < 1  # the very same photo says nothing about the face model
        alike = np.sum(other & (scores >= self.alike), axis=1)
        return (alike >= least) & (2 * alike > other.sum(1))


def _threshold(model: NegativeModel, fmr: float) -> float:
    if not model.calibration:
        return np.inf
    return thresholds.for_gallery({**model.calibration, "fmr": fmr}).value


def _refusal(finding: str) -> InputError:
    return InputError(
        f"{finding}, as happens with another face model. Use the one that the model was fitted "
        "for, or fit a model for this one.",
        "wrong_face_model",
    )
