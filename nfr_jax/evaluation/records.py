"""The records that the evaluation functions return.

A generic record holds floats for one fold, or `PerFold` tuples for all folds of a study.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

PerFold = tuple[float, ...]


@dataclasses.dataclass(frozen=True)
class OperatingPoint[T]:
    """A threshold and its two error rates."""

    threshold: T
    fmr: T
    fnmr: T


@dataclasses.dataclass(frozen=True)
class GroupErrors[T]:
    """Error rates among the people of one class. None where a fold has no such pairs."""

    eer: T
    fmr: T
    fnmr: T


@dataclasses.dataclass(frozen=True)
class Recognition:
    """The metrics of section 4.2 on one fold.

    Attributes:
        at_fmr: by target FMR, with the threshold taken from the test scores.
        roc: the FNMR at each of `verification.ROC_FMRS`.
        deployed: at the threshold that gives an FMR of 0.1% on the held-back people.
        groups: at that threshold, by attribute and class.
    """

    eer: float
    eer_threshold: float
    at_fmr: Mapping[str, OperatingPoint[float]]
    roc: tuple[float, ...]
    impostor_pairs: float
    deployed: OperatingPoint[float]
    groups: Mapping[str, Mapping[str, GroupErrors[float | None]]]


@dataclasses.dataclass(frozen=True)
class Attempt:
    """One attacker on one attribute of one fold.

    Attributes:
        score: the balanced accuracy or, for a continuous attribute, the mean absolute error.
        per_row: for each labelled stolen row, 1 if right and 0 if wrong, or its absolute error.
    """

    score: float
    hyperparameters: Mapping[str, Any]
    per_row: tuple[float, ...]


Attempts = Mapping[str, Mapping[str, Attempt]]  # by attribute, then by attacker


@dataclasses.dataclass(frozen=True)
class Inversion[T]:
    """How much of a face can be rebuilt, by the number of references that the attacker has.

    Attributes:
        cosine: between the rebuilt and the true embedding, both centred.
        symbols: the share of the positive template that is certain.
    """

    cosine: Mapping[str, T]
    symbols: Mapping[str, T] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Link:
    """How well one linker tells mated pairs of references from the others.

    Attributes:
        floor: the D_sys of the same scores with shuffled labels.
        mated, non_mated: the share of its scores in equal bins from -1 to 1.
    """

    d_sys: float
    floor: float
    mated: tuple[float, ...] = ()
    non_mated: tuple[float, ...] = ()


@dataclasses.dataclass(frozen=True)
class CountedRate:
    """A rate of errors, or its one-sided 95% upper bound if they are too few."""

    value: float
    upper_bound: bool
    errors: int
    trials: int
    interval: tuple[float, ...] = ()  # 95%, from the differences between people


@dataclasses.dataclass(frozen=True)
class SelfCheck:
    """The FMR among real people and against a generated crowd, at one threshold."""

    target: float
    threshold: float
    real: CountedRate
    generated: CountedRate
    passed: bool


@dataclasses.dataclass(frozen=True)
class VerificationRates:
    """Both error rates at the threshold for a `target` FMR."""

    target: float
    threshold: float
    fmr: CountedRate
    fnmr: CountedRate
    predicted: Mapping[str, float]


@dataclasses.dataclass(frozen=True)
class IdentificationRates:
    """Open-set errors in a gallery of `size` people."""

    size: int
    threshold: float
    fpir: CountedRate
    fnir: CountedRate
    rank1_misses: CountedRate
    predicted: Mapping[str, float]
