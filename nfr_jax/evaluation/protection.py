"""Template protection, which the paper leaves to future work: inversion, linkage and renewal."""

from typing import Any

import jax
import numpy as np

from nfr_jax.core.vectors import unit
from nfr_jax.evaluation.evidence import COPIES, InformedEvidence
from nfr_jax.evaluation.leakage import d_sys
from nfr_jax.evaluation.verification import pair_masks
from nfr_jax.model.negative import NegativeModel

NEGATIVES = (1, 2, 4, 8, 16)


def inversion(key: jax.Array, evidence: InformedEvidence) -> dict[str, dict[str, float]]:
    """What several references of one face give back (section 3.3), by their number.

    `cosine` compares the rebuilt and the true embedding, both centred. `symbols` is the share of
    the positive template that is certain, because every other bin has been seen.
    """
    mean = evidence.faces[: evidence.known].mean(0)
    truth = unit(evidence.faces[evidence.known :] - mean)
    result = {
        "cosine": {
            str(count): float(np.sum(unit(evidence.rebuilt(count) - mean) * truth, axis=1).mean())
            for count in NEGATIVES
            if count <= COPIES
        }
    }
    if isinstance(model := evidence.model, NegativeModel):
        positives = evidence.probes[evidence.known :][:64]
        seen, result["symbols"] = np.zeros(positives.shape, np.uint16), {}
        for count, draw in enumerate(jax.random.split(key, NEGATIVES[-1]), start=1):
            seen |= np.uint16(1) << model.negate(positives, draw)
            if count in NEGATIVES:
                certain = np.bitwise_count(seen) == model.layout.bins - 1
                result["symbols"][str(count)] = float(certain.mean())
    return result


def linkage(
    rng: np.random.Generator,
    old: InformedEvidence,
    new: InformedEvidence,
    subjects: np.ndarray,
    threshold: float,
) -> dict[str, Any]:
    """Whether two photos of a person can be linked, and whether a new model revokes a theft.

    Args:
        rng: for the shuffled labels that give D_sys its floor.
        old: the references under one model.
        new: the same faces under a model fitted apart.
        subjects: the people of the stolen rows.
        threshold: the score that a comparison must reach.
    """
    known, masks = old.known, pair_masks(subjects)

    def linkability(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
        scores = unit(first - first.mean(0)) @ unit(second - second.mean(0)).T
        mated, others = scores[masks["genuine"]], scores[masks["impostor"]]
        shuffled = rng.permutation(np.concatenate([mated, others]))
        floor = d_sys(shuffled[: len(mated)], shuffled[len(mated) :])
        return {"d_sys": d_sys(mated, others), "floor": floor}

    def stolen(references: np.ndarray) -> np.ndarray:
        return unit(references[known:].astype(np.float32))

    width = min(old.stored.shape[1], new.stored.shape[1])
    rebuilt = old.rebuilt(1)
    forged = new.model.probe(rebuilt, jax.random.key(rng.integers(2**31)))
    accepted = new.model.scores(forged, new.stored[known:]) >= threshold
    return {
        "one_model": linkability(stolen(old.stored), stolen(old.references[1])),
        "two_models": linkability(stolen(old.stored)[:, :width], stolen(new.stored)[:, :width]),
        "two_models_known": linkability(rebuilt, new.rebuilt(1)),
        "forgery_accepted": float(accepted[masks["genuine"]].mean()),
    }
