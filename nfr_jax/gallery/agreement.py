"""Finds the photos that show somebody else. Their mean with the rest would admit both people."""

from collections.abc import Callable

import numpy as np

from nfr_jax.core.vectors import unit
from nfr_jax.gallery import thresholds
from nfr_jax.model.negative import NegativeModel
from nfr_jax.model.profile import Profile
from nfr_jax.parallel import spans

# Two photos agree when their cosine, with the mean face taken off, is this many standard
# deviations above that of two people. The cut is kept within a range that suits real faces.
DEVIATIONS = 2.7
CUT_RANGE = 0.3, 0.47
# A model without a profile compares positive templates: at its threshold for this FMR, or if it
# has none, by whether they share this many symbols beyond chance, over k.
TEMPLATE_FMR, TEMPLATE_AGREEMENT = 0.04, 0.42
MAJORITY = 0.6  # of a person's photos
PANEL = 128  # photos of one person that vote
BLOCK_ROWS = 2048


def agreeing(
    model: NegativeModel, profile: Profile, faces: np.ndarray, rows: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Which of `rows` belong to a clear majority of their person's photos.

    Args:
        model: compares photos only where there is no profile.
        profile: what the model's faces look like.
        faces: (n, d) embeddings.
        rows: their positions, with each person's side by side.
        sizes: how many rows each person has.
    """
    describe, cut = _comparison(model, profile)
    starts, kept = np.cumsum(sizes) - sizes, np.ones(len(rows), bool)
    for size in np.unique(sizes[sizes > 1]):
        places = starts[sizes == size, None] + np.arange(size)
        for people in spans(len(places), BLOCK_ROWS // size + 1):
            photos = unit(describe(faces[rows[places[people].ravel()]]))
            kept[places[people]] = _majority(photos.reshape(-1, size, photos.shape[1]), cut)
    return kept


def _comparison(model: NegativeModel, profile: Profile) -> tuple[Callable, float]:
    """Embeddings tell people apart better than templates, which have had things taken out."""
    if profile:
        cut = float(np.clip(DEVIATIONS * profile["spread"], *CUT_RANGE))
        return lambda faces: unit(faces) - profile["mean"], cut
    bins = model.layout.bins
    codes, cut = np.eye(bins, dtype=np.float32) - 1 / bins, TEMPLATE_AGREEMENT / bins
    if model.calibration:  # the cosine of such codes is 1 - k (1 - NHD), by equation 4
        threshold = thresholds.for_gallery({**model.calibration, "fmr": TEMPLATE_FMR})
        cut = 1 - bins * (1 - threshold.value)
    return lambda faces: codes[model.probe(faces)].reshape(len(faces), -1), cut


def _majority(photos: np.ndarray, cut: float) -> np.ndarray:
    """(people, n, d) unit vectors to the (people, n) mask of each person's clear majority.

    The photo with the least support leaves, until each agrees with most of the others.
    """
    step = -(-photos.shape[1] // PANEL)
    cosines = photos @ photos[:, ::step].mT
    agree, among = cosines >= cut, cosines[:, ::step]
    support = (among >= cut) + among / (4 * PANEL)  # the cosines only break ties
    core = np.ones(among.shape[:2], bool)
    doubtful = np.flatnonzero(~agree.all((1, 2)))
    while doubtful.size:
        members = core[doubtful]
        totals = np.where(members, np.vecdot(support[doubtful], members[:, None]), np.inf)
        weakest = totals.argmin(1)
        votes = np.sum((among[doubtful, weakest] >= cut) & members, axis=1) - 1  # less its own
        leaves = (2 * votes <= members.sum(1) - 1) & members.any(1)
        core[doubtful[leaves], weakest[leaves]] = False
        doubtful = doubtful[leaves]
    kept = 2 * np.sum(agree & core[:, None], axis=2) > core.sum(1, keepdims=True)
    kept[:, ::step] = core
    return kept & (kept.mean(1, keepdims=True) >= MAJORITY)
