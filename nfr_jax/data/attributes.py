"""Attributes as classes and as numbers, such as age in years."""

import bisect
import dataclasses
import re
from collections.abc import Iterator

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.data.dataset import Dataset, respelled

MAX_CLASSES = 32
_YEARS = re.compile(r"\d+(\.\d+)?")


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


def labelled(data: Dataset) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each attribute, the rows that have a label and their class numbers.

    The classes of a continuous attribute are its quartiles.
    """
    for name, labels in data.attributes.items():
        if (values := as_numbers(labels)) is not None:
            quartile = np.digitize(values, np.nanquantile(values, [0.25, 0.5, 0.75]))
            labels = np.where(np.isnan(values), "", quartile.astype(str))
        rows = np.flatnonzero(labels != "")
        classes, numbers = np.unique(labels[rows], return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"To erase {name}, the training data needs two classes of it.")
        yield rows, numbers


def class_names(edges: tuple[int, ...]) -> list[str]:
    """The names of the age classes between `edges`: (30, 50) gives 0-29, 30-49 and 50+."""
    if {type(edge) for edge in edges} != {int} or [0, *edges] != sorted({0, *edges}):
        raise InputError(f"data.age_edges must be rising whole numbers above 0, not {edges}.")
    bounded = [f"{low}-{high - 1}" for low, high in zip((0, *edges), edges, strict=False)]
    return [*bounded, f"{edges[-1]}+"]


def age_classes(ages: np.ndarray, edges: tuple[int, ...]) -> np.ndarray:
    """The class of each age. A label that is neither years nor such a class becomes unknown."""
    names = class_names(edges)

    def class_of(age: str) -> str:
        if _YEARS.fullmatch(age):
            return names[bisect.bisect(edges, float(age))]
        return age if age in names else ""

    return respelled(ages.astype(str), class_of)


def with_age_classes(dataset: Dataset, edges: tuple[int, ...]) -> Dataset:
    """`dataset` with its ages in classes, if it has ages in years and there are `edges`."""
    if not edges or "age" not in dataset.attributes:
        return dataset
    ages = dataset.attributes["age"]
    classes, notes = age_classes(ages, edges), dataset.notes
    lost = np.count_nonzero((ages != "") & (classes == ""))
    if lost and not any(map(_YEARS.fullmatch, set(ages.tolist()))):
        classes, notes = ages, (*notes, "data.age_edges is not used: the ages are not in years.")
    elif lost:
        notes += (f"{lost:,} ages are not in years, and are left unknown.",)
    attributes = {**dataset.attributes, "age": classes}
    return dataclasses.replace(dataset, attributes=attributes, notes=notes)
