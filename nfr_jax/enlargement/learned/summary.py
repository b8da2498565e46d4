"""Turns labelled faces into the arrays of a `Population`."""

import collections
from collections.abc import Sequence

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset, as_embeddings
from nfr_jax.data.people import sample_rows
from nfr_jax.enlargement.learned import cells
from nfr_jax.enlargement.moments import MAX_IMAGES, denoised, image_weights

MIN_CELL = 20  # the fewest people per cell
MAX_DATASETS = 16
MAX_WIDTH = 4096
MAX_PEOPLE = 100_000  # across all data sets; larger data is subsampled
MIN_AXES = 4
EMPTY_AXIS = 0.02  # axes with less than this fraction of the mean variance are dropped


# The rows of one data set that are used, at unit length; their people's numbers; their labels.
_Faces = collections.namedtuple("_Faces", "rows people attributes")


def statistics(datasets: Sequence[Dataset]) -> dict[str, np.ndarray]:
    """Every array of `Population`. The same data always gives the same arrays."""
    if len(datasets) > MAX_DATASETS or datasets[0].width > MAX_WIDTH:
        raise InputError(
            f"A population has at most {MAX_DATASETS} data sets of {MAX_WIDTH} values."
        )
    sources = [_sampled(data, MAX_PEOPLE // len(datasets)) for data in datasets]
    rows = np.vstack([source.rows for source in sources])
    weights = np.concatenate([image_weights(source.people) for source in sources])
    centre, axes, spreads = _principal_axes(rows, weights)

    # Data sets share an attribute where its name and its classes are the same.
    labellings = sorted({(a.name, *a.classes) for source in sources for a in source.attributes})
    if len(labellings) > cells.MAX_ATTRIBUTES:
        raise InputError(f"A population has at most {cells.MAX_ATTRIBUTES} attributes.")
    people = sum(source.people.max() + 1 for source in sources)
    smallest = max(MIN_CELL, people // (cells.MAX_CELLS - MAX_DATASETS) + 1)
    described = [
        _describe(source, cell, centre, axes / spreads, labellings)
        for source in sources
        for cell in cells.sort_into_cells(*source, smallest)
    ]
    counts, means, covariances, shares = map(np.array, zip(*described, strict=True))
    owners = np.repeat(np.arange(len(labellings)), [len(one) - 1 for one in labellings])
    if len(counts) == len(sources) or len(counts) > cells.MAX_CELLS:
        raise InputError(
            f"A population needs an attribute with two classes of {smallest} or more people each, "
            "whose photos mostly agree on their labels."
        )
    return {
        "centre": centre,
        "axes": axes,
        "spreads": spreads,
        "counts": counts,
        "means": means,
        "covariances": denoised(covariances, counts),
        "shares": shares,
        "classes": np.array([name for one in labellings for name in one[1:]]),
        "owners": owners.astype(np.int32),
        "labellings": np.array([one[0] for one in labellings]),
    }


def _sampled(data: Dataset, most_people: int) -> _Faces:
    # A row without a subject counts as a person of its own.
    named = np.unique(data.subjects, return_inverse=True)[1]
    people = np.where(data.subjects == "", -1 - np.arange(len(data)), named)
    if (count := len(np.unique(people))) < 2 * MIN_CELL:
        raise InputError(
            f"A population needs {2 * MIN_CELL} or more people in each data set, and thousands "
            f"in all; found {count}. Where people are unknown, leave the subjects empty."
        )
    kept = sample_rows(np.random.default_rng(0), people, most_people, MAX_IMAGES)
    rows = unit(as_embeddings(data.embeddings[kept]).astype(np.float64))
    encoded = [
        cells.encode(name, np.asarray(labels[kept], str), rows)
        for name, labels in sorted(data.attributes.items())
    ]
    for name, classes, _ in encoded:
        if len(classes) < 2:
            found = f"only the class {classes[0]!r}" if classes else "no labels"
            raise InputError(
                f"The population's {name!r} has {found}, so it cannot teach how to hide that. "
                "Add faces of other classes, or drop the column if it is no attribute."
            )
    if not encoded:
        raise InputError(
            "A population needs labels, such as gender, race or age, with two or more values. "
            "Add a column or an array for each attribute to hide."
        )
    return _Faces(rows, np.unique(people[kept], return_inverse=True)[1], encoded)


def _principal_axes(
    rows: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, the principal axes with enough variance, and the standard deviation along each."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows.T, aweights=weights, bias=True)))
    filled = np.sum(variances > max(EMPTY_AXIS * variances.mean(), 1e-12))
    if filled < MIN_AXES:
        raise InputError(
            f"A population must vary in at least {MIN_AXES} directions; this one does in {filled}."
        )
    count = min(filled, cells.MAX_AXES, len(rows) // 2)
    return np.average(rows, 0, weights), axes[:, ::-1][:, :count], np.sqrt(variances[::-1][:count])


def _describe(
    source: _Faces,
    cell: np.ndarray,
    centre: np.ndarray,
    whitener: np.ndarray,
    labellings: list[tuple[str, ...]],
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """A cell's count, mean, covariance and share of each class."""
    rows, weights = (source.rows[cell] - centre) @ whitener, image_weights(source.people[cell])
    codes = {(a.name, *a.classes): a.codes[cell] for a in source.attributes}
    unknown = np.full(len(cell), -1)
    members = [codes.get(one, unknown)[:, None] == np.arange(len(one) - 1) for one in labellings]
    return (
        weights.sum(),
        np.average(rows, 0, weights),
        np.cov(rows.T, aweights=weights),
        np.average(np.hstack(members), 0, weights),
    )
