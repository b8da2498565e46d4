"""Unlinkability and renewability.

A *linker* tries to tell whether two references, from different galleries, are of one person (a
mated pair). Renewability asks whether a stolen reference is useless once a new model is fitted.
"""

import jax
import numpy as np

from nfr_jax.common.batching import by_rows, by_tiles
from nfr_jax.core.vectors import cosines, unit
from nfr_jax.evaluation.evidence import InformedEvidence, as_vectors, inverted
from nfr_jax.evaluation.records import Link
from nfr_jax.evaluation.verification import pair_masks
from nfr_jax.model.base import Model
from nfr_jax.model.negative import patterns_of

ANCHORS = (20, 200)  # people whom a linker knows to be in both galleries
PLOTTED_BINS = np.linspace(-1, 1, 61)
MAX_NON_MATED = 200_000  # a sample of this many gives D_sys to three places


def d_sys(mated: np.ndarray, non_mated: np.ndarray, bins: int = 30) -> float:
    """Linkability D_sys (Gomez-Barrero et al. 2018), from 0 (unlinkable) to 1 (fully linkable).

    D_sys = Σ m max(0, (m - n) / (m + n)) over histogram bins, where m and n are the shares of the
    mated and of the non-mated scores in a bin.
    """
    edges = np.histogram_bin_edges(np.concatenate([mated, non_mated]).astype(float), bins)
    linked, other = (np.histogram(side, edges)[0] / len(side) for side in (mated, non_mated))
    seen = linked > 0
    # 2 LR / (1 + LR) - 1, written so that an empty non-mated bin needs no special case.
    local = (linked[seen] - other[seen]) / (linked[seen] + other[seen])
    return float(np.maximum(local, 0) @ linked[seen])


def linkage(
    rng: np.random.Generator, old: InformedEvidence, new: InformedEvidence, subjects: np.ndarray
) -> dict[str, dict[str, Link]]:
    """Each linker's `Link` on the stolen rows, by case and then by linker.

    The cases are two galleries with one model, with two secret models, and with two stolen models.

    Args:
        rng: for the anchors, and the shuffled labels that give D_sys its floor.
        old: the references under one model.
        new: the same faces under a separately fitted model.
        subjects: the people of all rows.
    """
    known, masks = old.known, pair_masks(subjects[old.known :])
    mated, others = (np.flatnonzero(masks[kind]) for kind in ("genuine", "impostor"))
    others = rng.choice(others, min(len(others), MAX_NON_MATED), replace=False)
    anchors = rng.permutation(np.unique(subjects[:known], return_index=True)[1])

    def link(first: np.ndarray, second: np.ndarray) -> Link:
        return of_scores(by_tiles(cosines, first - first.mean(0), second - second.mean(0)))

    def of_scores(scores: np.ndarray) -> Link:
        sides = scores.ravel()[mated], scores.ravel()[others]
        mixed = rng.permutation(np.concatenate(sides))
        shuffled = mixed[: len(mated)], mixed[len(mated) :]
        shares = (np.histogram(side.clip(-1, 1), PLOTTED_BINS)[0] / len(side) for side in sides)
        return Link(d_sys(*sides), d_sys(*shuffled), *(tuple(side.tolist()) for side in shares))

    def without_model(*galleries: np.ndarray) -> dict[str, Link]:
        """Compares positions, and then each template's similarities to the anchors."""
        stolen = [_centred(rows[known:]) for rows in galleries]
        width = min(rows.shape[1] for rows in stolen)
        links = {"positions": link(*(rows[:, :width] for rows in stolen))}
        for count in sorted({min(count, len(anchors)) for count in ANCHORS}):
            landmarks = (_centred(rows[anchors[:count]]) for rows in galleries)
            links[f"{count} known people"] = link(*map(np.inner, stolen, landmarks))
        if patterns_of(old.model):
            # A similarity is the same in both galleries, but for its sign, wherever the patterns
            # happen to line up. That is so for only a few anchors, so it takes them all.
            landmarks = (_centred(rows[anchors]) for rows in galleries)
            sizes = (np.square(np.inner(*sides)) for sides in zip(stolen, landmarks, strict=True))
            links["all known people"] = link(*(one - one.mean(1, keepdims=True) for one in sizes))
        return links

    secret, rebuilt = without_model(old.stored, new.stored), old.rebuilt(1)
    again = {"rebuilt": link(rebuilt, old.rebuilt(1, first=1))}
    one_model = without_model(old.stored, old.references(1)) | again
    if patterns := patterns_of(old.model):  # one reference as a probe, under every pattern
        decoded = (by_rows(patterns.decode, old.references(n)[known:], 256) for n in (0, 1))
        shares = by_tiles(patterns.distances, *decoded) / patterns.rotations.shape[1]
        one_model["every pattern"] = of_scores(1 - patterns.bins * (1 - shares))
    both_stolen = {"rebuilt": link(rebuilt, new.rebuilt(1))}
    if old.is_alike_under(new.model):  # the model has no secret, so anybody can make it
        secret |= both_stolen
    if hasattr(old.model, "invert"):
        # An inverse may need no secret. Each gallery's model stands in for the attacker's own fit
        # of the method, and inverts the other gallery.
        secret["own fit"] = link(
            inverted(new.model, old.stored[known:]), inverted(old.model, new.stored[known:])
        )
    return {"one_model": one_model, "two_models": secret, "two_models_known": secret | both_stolen}


def forgeries_accepted(
    key: jax.Array,
    old: InformedEvidence,
    renewed: Model,
    references: np.ndarray,
    subjects: np.ndarray,
    threshold: float,
) -> float:
    """The share of embeddings rebuilt from old references that match their owner's new ones."""
    forged = renewed.probe(old.rebuilt(1) + np.float32(1e-12), key)  # never all zeros
    first, second = np.nonzero(pair_masks(subjects)["genuine"])
    return float(np.mean(renewed.paired_scores(forged[first], references[second]) >= threshold))


def _centred(rows: np.ndarray) -> np.ndarray:
    return unit((vectors := as_vectors(rows)) - vectors.mean(0))
