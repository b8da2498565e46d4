"""Finds enrolment photos that show somebody other than the named person.

A person's photos are averaged into one template, so a wrong photo would let two people match it.
"""

from collections.abc import Callable

import numpy as np

from nfr_jax.common.parallel import spans
from nfr_jax.core.vectors import unit
from nfr_jax.gallery import thresholds
from nfr_jax.model.negative import NegativeModel, why_not
from nfr_jax.model.profile import Profile

# Two photos agree if the cosine of their mean-centred embeddings is at least this many standard
# deviations of the impostor cosine. That cut-off is clipped to a range that suits real faces.
DEVIATIONS = 2.7
CUT_RANGE = 0.3, 0.47
# A model without a profile compares positive templates instead. The cut-off is its threshold at
# TEMPLATE_FMR or, if it has no thresholds, a chance-corrected agreement of TEMPLATE_AGREEMENT / k.
TEMPLATE_FMR, TEMPLATE_AGREEMENT = 0.04, 0.42
MAJORITY = 0.6  # the fraction of a person's photos that must agree
PANEL = 128  # the most photos per person that take part in the vote
BLOCK_ROWS = 2048


def agreeing(
    model: NegativeModel, profile: Profile, faces: np.ndarray, rows: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """A mask over `rows` of the photos that belong to a clear majority of their person's photos.

    Args:
        model: used to compare photos if `profile` is empty.
        profile: statistics of the model's training embeddings, from `model.extras`.
        faces: (n, d) embeddings.
        rows: indices into `faces`, grouped by person.
        sizes: the number of rows per person.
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
    """A function from embeddings to vectors, and the cosine at which two such vectors agree.

    Embeddings are preferred to templates, which have lost information that tells people apart.
    """
    if profile:
        cut = float(np.clip(DEVIATIONS * profile["spread"], *CUT_RANGE))
        return lambda faces: unit(faces) - profile["mean"], cut
    bins = model.layout.bins
    codes, cut = np.eye(bins, dtype=np.float32) - 1 / bins, TEMPLATE_AGREEMENT / bins
    if model.calibration and not why_not(type(model), equation=4):
        # For centred one-hot codes, equation 4 gives cosine = 1 - k (1 - NHD).
        threshold = thresholds.for_gallery(model.calibration, fmr=TEMPLATE_FMR)
        cut = 1 - bins * (1 - threshold.value)
    return lambda faces: codes[model.probe(faces)].reshape(len(faces), -1), cut


def _majority(photos: np.ndarray, cut: float) -> np.ndarray:
    """Maps (people, n, d) unit vectors to a (people, n) mask of each person's clear majority.

    The photo that agrees with the fewest others is removed repeatedly, until each remaining one
    agrees with most of the rest. If fewer than `MAJORITY` of the photos remain, none is kept.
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
        # Subtract one, since the weakest photo agrees with itself.
        votes = np.sum((among[doubtful, weakest] >= cut) & members, axis=1) - 1
        leaves = (2 * votes <= members.sum(1) - 1) & members.any(1)
        core[doubtful[leaves], weakest[leaves]] = False
        doubtful = doubtful[leaves]
    kept = 2 * np.sum(agree & core[:, None], axis=2) > core.sum(1, keepdims=True)
    kept[:, ::step] = core
    return kept & (kept.mean(1, keepdims=True) >= MAJORITY)
