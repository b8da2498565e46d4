"""Finds enrolment photos that show somebody other than the named person.

A person's photos are averaged into one template, so a wrong photo would let two people match it.
"""

from collections.abc import Callable

import numpy as np

from nfr_jax.common.parallel import spans
from nfr_jax.core.vectors import unit
from nfr_jax.gallery.cohort import Cohort
from nfr_jax.gallery.enrolment import People
from nfr_jax.model.negative import NegativeModel

# Two photos agree if they pass two tests. The match of their templates at this FMR holds in every
# group, since its threshold follows the face.
AGREEMENT_FMR = 0.03
# The cosine of their centred embeddings tells most people apart better. It must reach this many
# standard deviations of the impostor cosine, clipped to a range that suits real faces.
DEVIATIONS, CUT_RANGE = 2.5, (0.28, 0.43)
MAJORITY = 0.6  # the fraction of a person's photos that must agree
PANEL = 128  # the most photos per person that take part in the vote
BLOCK_ROWS = 512


def agreeing(
    model: NegativeModel, faces: np.ndarray, people: People, thresholds: Callable
) -> np.ndarray:
    """A mask over `people.rows` of the photos that belong to a clear majority of their person's.

    `thresholds(faces, probes, subjects)` gives each photo's threshold.
    """
    sizes, kept = people.sizes, np.ones(len(people.rows), bool)
    for size in np.unique(sizes[sizes > 1]):
        places = people.starts[sizes == size, None] + np.arange(size)
        names, step = people.names[sizes == size], -(-size // PANEL)
        for some in spans(len(places), BLOCK_ROWS // size + 1):
            photos = faces[people.rows[places[some]]]
            count, rows = len(photos), photos.reshape(-1, model.width)
            probes, voters = model.probe(rows), photos[:, ::step].reshape(-1, model.width)
            panel = Cohort.of(model, {}).joined(names[:0], model.reference(voters))
            scores = panel.scores(probes).reshape(count, size, count, -1)
            cuts = thresholds(rows, probes, names[some].repeat(size)).reshape(count, size, 1)
            margins = np.einsum("pipj->pij", scores) - np.maximum(cuts, cuts[:, ::step].mT)
            if profile := model.extras.profile:
                centred = unit(unit(photos) - profile["mean"])
                cut = np.clip(DEVIATIONS * profile["spread"], *CUT_RANGE)
                margins = np.minimum(margins, centred @ centred[:, ::step].mT - cut)
            kept[places[some]] = _majority(margins, step)
    return kept


def _majority(margins: np.ndarray, step: int) -> np.ndarray:
    """A (people, n) mask of each person's clear majority.

    `margins` are scores less thresholds, of each photo against every `step`th. The photo that
    agrees with the fewest others is removed repeatedly, until each remaining one agrees with most
    of the rest. If fewer than `MAJORITY` of the photos remain, none is kept.
    """
    among = (margins[:, ::step] + margins[:, ::step].mT) / 2
    agree = (among >= 0) | np.eye(among.shape[1], dtype=bool)
    support = agree + among / (4 * PANEL)  # the margins only break ties
    core = np.ones(among.shape[:2], bool)
    doubtful = np.flatnonzero(~agree.all((1, 2)))
    while doubtful.size:
        members = core[doubtful]
        totals = np.where(members, np.vecdot(support[doubtful], members[:, None]), np.inf)
        weakest = totals.argmin(1)
        # Subtract one, since the weakest photo agrees with itself.
        votes = np.sum(agree[doubtful, weakest] & members, axis=1) - 1
        leaves = (2 * votes <= members.sum(1) - 1) & members.any(1)
        core[doubtful[leaves], weakest[leaves]] = False
        doubtful = doubtful[leaves]
    kept = 2 * np.sum((margins >= 0) & core[:, None], axis=2) > core.sum(1, keepdims=True)
    kept[:, ::step] = core
    return kept & (kept.mean(1, keepdims=True) >= MAJORITY)
