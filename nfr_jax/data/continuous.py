"""Attributes that are numbers, such as age in years, and not classes."""

import numpy as np

MAX_CLASSES = 32


def as_numbers(labels: np.ndarray) -> np.ndarray | None:
    """The labels as floats, NaN where unknown, if they are more numbers than classes can be."""
    values, places = np.unique(labels, return_inverse=True)
    if np.sum(values != "") <= MAX_CLASSES:
        return None
    try:
        numbers = np.array([float(value or "nan") for value in values.tolist()])
    except ValueError:
        return None
    return numbers[places] if np.isfinite(numbers[values != ""]).all() else None
