"""Irreversibility: how much of a face can be rebuilt from its references (section 3.3)."""

import numpy as np

from nfr_jax.core.vectors import unit
from nfr_jax.evaluation.evidence import COPIES, InformedEvidence
from nfr_jax.evaluation.records import Inversion
from nfr_jax.model.negative import patterns_of, why_not

REFERENCES = (1, 2, 4, 8, 16)


def inversion(evidence: InformedEvidence) -> Inversion[float]:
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
    unlike = why_not(evidence.model, equation=1) or patterns_of(evidence.model)
    return Inversion(cosines, {} if unlike else _certain(evidence))


def _certain(evidence: InformedEvidence) -> dict[str, float]:
    """The share of positive symbols that are known for certain, by the number of references.

    A negative symbol rules out every positive one that the method never turns into it. Under the
    paper's negation it rules out only itself.
    """
    rows, bins = slice(evidence.known, evidence.known + 64), evidence.model.options["bins"]
    possible = np.zeros((bins, bins), bool)  # by negative symbol, then by positive symbol
    possible[evidence.stored[:256], evidence.probes[:256]] = True
    left, shares = np.True_, {}
    for count in range(1, REFERENCES[-1] + 1):
        left = left & possible[evidence.references(count, rows)]
        if count in REFERENCES:
            shares[str(count)] = float(np.mean(left.sum(-1) == 1))
    return shares
