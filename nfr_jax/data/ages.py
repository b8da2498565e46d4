"""Ages in years, put into classes."""

import bisect
import dataclasses
import re

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.data.dataset import Dataset, respelled

_YEARS = re.compile(r"\d+(\.\d+)?")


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
