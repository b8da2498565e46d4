"""Irreversibility: how much of a face can be rebuilt from its references (section 3.3)."""

import jax
import numpy as np

from nfr_jax.core.vectors import unit
from nfr_jax.evaluation.evidence import COPIES, InformedEvidence
from nfr_jax.evaluation.records import Inversion
from nfr_jax.model.negative import NegativeModel

REFERENCES = (1, 2, 4, 8, 16)


def inversion(key: jax.Array, evidence: InformedEvidence) -> Inversion[float]:
    """How well stolen faces are rebuilt, by the number of references per face.

    It uses ridge regression, or the method's own inverse where that is better.
    """
    mean = evidence.faces[: evidence.known].mean(0)
    truth = unit(evidence.faces[evidence.known :] - mean)
    cosines = {
        str(count): float(np.sum(unit(evidence.rebuilt(count) - mean) * truth, axis=1).mean())
        for count in REFERENCES
        if count <= COPIES
    }
    if not evidence.model.is_negative():
        return Inversion(cosines)
    positives = evidence.probes[evidence.known :][:64]
    return Inversion(cosines, _certain(key, evidence.model.as_negative("Inversion"), positives))


def _certain(key: jax.Array, model: NegativeModel, positives: np.ndarray) -> dict[str, float]:
    """The share of positive symbols that are known for certain, by the number of references.

    A symbol is certain once the negative templates have shown all k - 1 other values.
    """
    seen, shares = np.zeros(positives.shape, np.uint16), {}
    for count, draw in enumerate(jax.random.split(key, REFERENCES[-1]), start=1):
        seen |= np.uint16(1) << model.negate(positives, draw)
        if count in REFERENCES:
            shares[str(count)] = float(np.mean(np.bitwise_count(seen) == model.layout.bins - 1))
    return shares
