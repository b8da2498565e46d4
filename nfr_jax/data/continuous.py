"""Attributes that are numbers, such as age in years, and not classes."""

import numpy as np

MAX_CLASSES = 32


def as_numbers(labels: np.ndarray, most_classes: int = MAX_CLASSES) -> np.ndarray | None:
    """The labels as floats, with NaN for unknown, or None if the attribute is not continuous.

    It is continuous if it has more than `most_classes` distinct labels, all finite numbers.
    """
    values, places = np.unique(labels, return_inverse=True)
    known = values != ""
    if known.sum() <= most_classes:
        return None
    try:
        numbers = np.array([float(value or "nan") for value in values.tolist()])
    except ValueError:
        return None
    return numbers[places] if np.isfinite(numbers[known]).all() else None
