"""Measures of what attackers achieve.

In an attack, an attribute is an array of text if it has classes, and of floats if it is continuous.
An attacker's *lead* runs from 0 for guessing to 1 for no errors. It is
(accuracy - chance) / (1 - chance), or 1 - error / (error of guessing) for a continuous attribute.
"""

import math

import numpy as np

RESAMPLES = 1000
REAL_LEAK = 0.1  # the least lead that matters: 55% accuracy where chance is 50%

Marked = tuple[np.ndarray, np.ndarray, np.ndarray]  # the subjects, labels and marks of test rows


def is_continuous(labels: np.ndarray) -> bool:
    """Whether attackers estimate a number, and not a class."""
    return labels.dtype.kind == "f"


def is_known(labels: np.ndarray) -> np.ndarray:
    """Which rows have a label."""
    return ~np.isnan(labels) if is_continuous(labels) else labels != ""


def strata(labels: np.ndarray) -> np.ndarray:
    """Each row's class, for balancing. A continuous attribute counts as a single class."""
    return np.zeros(len(labels), int) if is_continuous(labels) else labels


def marks(labels: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Each row's mark: 1 for the right class and 0 for a wrong one, or its absolute error."""
    return np.abs(guesses - labels) if is_continuous(labels) else (guesses == labels).astype(int)


def balanced_mean(labels: np.ndarray, marked: np.ndarray) -> float:
    """The mean over classes of their mean mark: balanced accuracy, or mean absolute error."""
    classes = strata(labels)
    return float(np.mean([marked[classes == kind].mean() for kind in np.unique(classes)]))


def suppression(original: float, protected: float) -> float | None:
    """The suppression rate of section 4.2: (original - protected) / original, of accuracies."""
    return (original - protected) / original if original else None


def pic(
    accuracy: float, protected_accuracy: float, eer: float, protected_eer: float
) -> float | None:
    """The privacy gain against identity loss (PIC), or None if the original makes no errors.

    PIC = (accuracy - protected_accuracy) / (1 - accuracy) - (protected_eer - eer) / eer
    """
    if accuracy == 1 or eer == 0:
        return None
    return (accuracy - protected_accuracy) / (1 - accuracy) - (protected_eer - eer) / eer


def confidence_interval(rng: np.random.Generator, folds: list[Marked]) -> tuple[float, float]:
    """The 95% interval of the folds' mean `balanced_mean`, from resampling people.

    A person has one weight in all folds, so testing them again under other seeds adds no certainty.
    """
    people = np.unique(np.concatenate([subjects for subjects, _, _ in folds]))
    picks, means = rng.poisson(1, (len(people), RESAMPLES)).astype(np.uint8), []
    for subjects, labels, marked in folds:
        weights = picks[np.searchsorted(people, subjects)].astype(np.float32)
        members = (strata(labels) == np.unique(strata(labels))[:, None]).astype(np.float32)
        with np.errstate(invalid="ignore"):  # a resample may miss a class
            by_class = np.ma.masked_invalid((members * marked) @ weights / (members @ weights))
        means.append(by_class.mean(0))
    low, high = np.quantile(np.ma.mean(np.ma.stack(means), axis=0).compressed(), [0.025, 0.975])
    return float(low), float(high)


def is_leak(low: float, high: float) -> bool:
    """Whether a confidence interval of the attacker's lead lies above zero.

    The interval is first widened by half, since the best of a dozen attackers is often just lucky.
    """
    return low - (high - low) / 4 > 1e-6


def leads(interval: tuple[float, float], blind: float, continuous: bool) -> np.ndarray:
    """An interval of scores as one of leads. `blind` is the score of guessing."""
    scores = np.array(interval)
    return 1 - scores[::-1] / max(blind, 1e-12) if continuous else (scores - blind) / (1 - blind)


def people_needed(folds: list[Marked], interval: tuple[float, float], blind: float) -> int | None:
    """How many test people it would take to confirm or rule out a leak. None if these suffice.

    They suffice if the interval passes `is_leak`, or if it is narrow and ends below `REAL_LEAK`.
    Otherwise it takes twice as many, or enough for a half width of half of `REAL_LEAK`.
    """
    subjects, labels, _ = map(np.concatenate, zip(*folds, strict=True))
    classes, continuous = strata(labels), is_continuous(labels)
    sizes = np.array([len(np.unique(subjects[classes == kind])) for kind in np.unique(classes)])
    # The lead's half width comes from the class sizes, since the measured interval has no width
    # for an attacker who always names one class.
    variance = 1 if continuous else blind / (1 - blind)
    blur = 1.96 * math.sqrt(np.sum(variance / sizes)) / len(sizes)
    low, high = leads(interval, blind, continuous)
    if is_leak(low, high) or max(high, blur) < REAL_LEAK:
        return None
    return 100 * math.ceil(len(np.unique(subjects)) * max((2 * blur / REAL_LEAK) ** 2, 2) / 100)
