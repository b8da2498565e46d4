"""What a face model's embeddings look like, so that another face model's can be refused.

A profile is a Gaussian over the embeddings' directions. Their lengths are ignored, as they are by
the methods with negative templates.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import spans, thread_map
from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import as_embeddings
from nfr_jax.data.people import photo_numbers

Profile = Mapping[str, np.ndarray]

MIN_PEOPLE = 10  # statistics of fewer would be unreliable, and would reveal their embeddings
MAX_ROWS = 4096
MAX_VALUES = 1 << 21  # limits rows × width of the sample
MAX_AXIS_VALUES = 1 << 17  # limits axes × width of the profile
PHOTOS = 4  # per person, so that a few people do not shape the profile
FOLDS = 5
FLOOR = 0.01  # of the mean variance, added in every direction
# limit = max(LIMIT_MEDIANS × median, LIMIT_TAILS × 99th percentile), over the distances of people
# who were left out of the fit.
LIMIT_MEDIANS, LIMIT_TAILS = 1.9, 1.25


def describe(embeddings: np.ndarray, subjects: np.ndarray) -> dict[str, np.ndarray]:
    """The profile of some faces, or nothing for fewer than ten people.

    Returns:
        `mean`, `axes` and `floor`, which `distances` reads; `limit`, the distance past which a
        row is of another face model; `usual`, the median and spread of a new face's distance; and
        `spread`, the standard deviation of the cosine between two people, less the mean face.
    """
    rows, people = sample(embeddings, subjects)
    if people.max(initial=0) + 1 < MIN_PEOPLE or not np.ptp(rows, axis=0).any():
        return {}
    folds = people * FOLDS // (people.max() + 1)
    unseen = np.concatenate(
        [distances(_gaussian(rows[folds != fold]), rows[folds == fold]) for fold in range(FOLDS)]
    )
    low, median, high, tail = np.quantile(unseen, [0.16, 0.5, 0.84, 0.99])
    centred, owners = unit(rows - rows.mean(0))[:1024], people[:1024]
    # The spread comes from quartiles, so that a few people listed under two names do not skew it.
    quartiles = np.quantile((centred @ centred.T)[owners[:, None] != owners], [0.25, 0.75])
    profile = _gaussian(rows) | {
        "spread": np.ptp(quartiles) / 1.349,
        "limit": max(LIMIT_MEDIANS * median, LIMIT_TAILS * tail),
        "usual": [median, max((high - low) / 2, median / 100)],
    }
    return {name: np.asarray(value, np.float32, order="C") for name, value in profile.items()}


def distances(profile: Profile, embeddings: np.ndarray) -> np.ndarray:
    """The Mahalanobis distance of each row's direction."""
    centred = unit(embeddings) - profile["mean"]
    along = centred @ profile["axes"]
    squares = np.vecdot(centred, centred) - np.vecdot(along, along)
    return np.sqrt(np.maximum(squares, 0) / profile["floor"])


def unusualness(profile: Profile, embeddings: np.ndarray) -> np.ndarray:
    """By how many standard deviations each row is further out than a new face usually is."""
    if "usual" not in profile:  # as in a model from before release 0.3.0
        return np.zeros(len(embeddings))
    return (distances(profile, embeddings) - profile["usual"][0]) / profile["usual"][1]


def is_foreign(profile: Profile, embeddings: np.ndarray) -> np.ndarray:
    """Which rows are too far from the profile to come from the same face model."""
    blocks = thread_map(
        lambda rows: distances(profile, embeddings[rows]), spans(len(embeddings), 2048), 8
    )
    return np.concatenate(blocks) > profile["limit"]


def _gaussian(rows: np.ndarray) -> dict[str, np.ndarray]:
    """Fits a Gaussian, in a form whose inverse covariance is (I - axes @ axes.T) / floor."""
    (count, width), mean = rows.shape, rows.mean(0)
    scaled = (rows - mean) / np.sqrt(count)
    # XᵀX and XXᵀ have the same nonzero eigenvalues, so decompose the smaller one.
    variances, axes = np.linalg.eigh(scaled.T @ scaled if width <= count else scaled @ scaled.T)
    level = max(variances.sum() / width, 1e-12)
    kept = np.flatnonzero(variances > FLOOR * level / 10)[-(MAX_AXIS_VALUES // width) :]
    axes = axes[:, kept] if width <= count else unit(axes[:, kept].T @ scaled).T
    left_over = (variances.sum() - variances[kept].sum()) / max(width - len(kept), 1)
    floor = FLOOR * level + max(left_over, 0)
    weights = np.sqrt(variances[kept] / (variances[kept] + floor))
    return {"mean": mean, "axes": axes * weights, "floor": floor}


def sample(embeddings: np.ndarray, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A bounded number of unit rows, and their people numbered from zero."""
    width = embeddings.shape[1]
    order = np.argsort(subjects, kind="stable")
    order = order[photo_numbers(subjects[order]) < PHOTOS]
    order = order[:: len(order) // min(MAX_ROWS, MAX_VALUES // width) + 1]
    rows = unit(np.asarray(embeddings[order], np.float64))
    return rows, np.unique(subjects[order], return_inverse=True)[1]


def check_face_model(model: Any, embeddings: np.ndarray, extractor: str) -> None:
    """Refuses embeddings that mostly come from another face model than the one `model` knows."""
    check_extractor(model, extractor)
    profile, faces = model.extras.profile, as_embeddings(embeddings[:MAX_ROWS], model.width)
    if profile and is_foreign(profile, faces).mean() > 0.5:
        raise InputError("These are not embeddings of the model's face model.", "wrong_face_model")


def check_extractor(model: Any, extractor: str) -> None:
    """Refuses embeddings of another face model, where both are known by name."""
    if extractor and model.extractor not in ("", extractor):
        raise InputError(
            f"The input's extractor is {extractor!r}, the model's {model.extractor!r}.",
            "wrong_face_model",
        )
