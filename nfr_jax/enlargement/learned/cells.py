"""Sorts labelled faces into cells: groups with similar labels, too large to reveal one person."""

from typing import NamedTuple

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.data.attributes import MAX_CLASSES, as_numbers

MAX_CELLS = 256
MAX_AXES = 256  # the most principal axes that a population keeps
MAX_ATTRIBUTES = 64
MAX_NUMBERED_CLASSES = 12  # an attribute with more distinct numbers than this is continuous
RANGES = 8  # the most ranges that a continuous attribute is cut into


class Attribute(NamedTuple):
    """One attribute's labels. `codes` has each row's index in `classes`, or -1 if it is unknown."""

    name: str
    classes: list[str]
    codes: np.ndarray


def encode(name: str, labels: np.ndarray, rows: np.ndarray) -> Attribute:
    """Encodes text `labels` as classes. A continuous attribute is cut into ranges of its values."""
    known = labels != ""
    classes, found = np.unique(labels[known], return_inverse=True)
    numbers = as_numbers(classes, MAX_NUMBERED_CLASSES)
    if numbers is not None and len(np.unique(numbers)) > MAX_NUMBERED_CLASSES:
        values = numbers[found]
        starts = _range_starts(values, rows[known])
        classes = np.array([f"from {start:g}" for start in starts])
        found = np.searchsorted(starts, values, side="right") - 1
    elif len(classes) > MAX_CLASSES:
        raise InputError(
            f"The population's attribute {name!r} has {len(classes):,} different labels. "
            f"Give it at most {MAX_CLASSES} classes or only numbers, or leave it out."
        )
    codes = np.full(len(labels), -1)
    codes[known] = found
    return Attribute(name, classes.tolist(), codes)


def sort_into_cells(
    rows: np.ndarray, people: np.ndarray, attributes: list[Attribute], smallest: int
) -> list[np.ndarray]:
    """The row indices of each cell.

    Cells are split by one attribute after another, starting with the one that has the fewest
    classes. A class with fewer than `smallest` people in a cell is merged with the class whose mean
    is nearest.
    """
    cells = [np.arange(len(rows))]
    for attribute in sorted(attributes, key=lambda attribute: len(attribute.classes)):
        codes = attribute.codes
        centres = {code: rows[codes == code].mean(0) for code in np.unique(codes)}
        cells = [part for cell in cells for part in _split(cell, codes, centres, people, smallest)]
    return cells


def _split(
    cell: np.ndarray,
    codes: np.ndarray,
    centres: dict[int, np.ndarray],
    people: np.ndarray,
    smallest: int,
) -> list[np.ndarray]:
    parts = {code: cell[codes[cell] == code] for code in np.unique(codes[cell])}
    while len(parts) > 1:
        sizes = {code: len(np.unique(people[part])) for code, part in parts.items()}
        rarest = min(sizes, key=sizes.__getitem__)
        if sizes[rarest] >= smallest:
            break
        moved = parts.pop(rarest)
        distances = {code: np.linalg.norm(centres[code] - centres[rarest]) for code in parts}
        nearest = min(distances, key=distances.__getitem__)
        parts[nearest] = np.concatenate([parts[nearest], moved])
    return list(parts.values())


def _range_starts(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The lowest value of each range, chosen greedily to explain the most variance of `rows`.

    Cuts fall where faces change most, so childhood gets narrower ranges than middle age.
    """
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_leaf_nodes=RANGES, min_samples_leaf=1 / 64, random_state=0)
    leaves = tree.fit(values[:, None], rows).apply(values[:, None])
    return np.sort([values[leaves == leaf].min() for leaf in np.unique(leaves)])
