"""Measures of what attackers achieve."""

import numpy as np

RESAMPLES = 1000


def balanced_accuracy(labels: np.ndarray, correct: np.ndarray) -> float:
    """The mean over classes of the share labelled correctly."""
    return float(np.mean([correct[labels == kind].mean() for kind in np.unique(labels)]))


def suppression(original: float, protected: float) -> float | None:
    """The share of the original accuracy that protection takes away (section 4.2)."""
    return (original - protected) / original if original else None


def pic(
    accuracy: float, protected_accuracy: float, eer: float, protected_eer: float
) -> float | None:
    """Privacy gain against identity loss. It is undefined where the original makes no error."""
    if accuracy == 1 or eer == 0:
        return None
    return (accuracy - protected_accuracy) / (1 - accuracy) - (protected_eer - eer) / eer


def confidence_interval(
    rng: np.random.Generator, folds: list[tuple[np.ndarray, np.ndarray, np.ndarray]]
) -> list[float]:
    """The 95% interval of the mean balanced accuracy, from resampling each fold's people.

    Args:
        rng: for the resamples.
        folds: the subjects, labels and correctness of each fold's test rows.
    """
    means = []
    for subjects, labels, correct in folds:
        people, person = np.unique(subjects, return_inverse=True)
        classes, kind = np.unique(labels, return_inverse=True)
        rows, hits = np.zeros((2, len(people), len(classes)))
        np.add.at(rows, (person, kind), 1)
        np.add.at(hits, (person, kind), correct)
        picks = rng.multinomial(len(people), np.full(len(people), 1 / len(people)), RESAMPLES)
        with np.errstate(invalid="ignore"):  # a resample may miss a class
            means.append(np.nanmean((picks @ hits) / (picks @ rows), axis=1))
    return np.quantile(np.mean(means, axis=0), [0.025, 0.975]).tolist()


def d_sys(mated: np.ndarray, non_mated: np.ndarray, bins: int = 30) -> float:
    """Linkability (Gomez-Barrero et al. 2018) from bin masses: 0 is unlinkable, 1 linked."""
    edges = np.histogram_bin_edges(np.concatenate([mated, non_mated]), bins)
    linked, other = (np.histogram(side, edges)[0] / len(side) for side in (mated, non_mated))
    seen = linked > 0
    # 2 LR / (1 + LR) - 1, written so that an empty non-mated bin needs no special case.
    local = (linked[seen] - other[seen]) / (linked[seen] + other[seen])
    return float(np.maximum(local, 0) @ linked[seen])
