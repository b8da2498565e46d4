"""Embeddings with their people and labels."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common.errors import InputError, brief
from nfr_jax.common.text import plain_subject

MAX_WIDTH = 65_536
SYNTHETIC_NOTE = "Synthetic data: generated identities, not real faces."


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """One row per image.

    Attributes:
        embeddings: (n, d) float32.
        subjects: (n,) text, the person of each row.
        attributes: name to (n,) text labels, where "" is unknown.
        images: (n,) text, where each row came from, if known.
        extractor: the face model that made the rows, or "" if unknown.
        failures: (image, reason) for each image that gave no row.
        notes: remarks that a report must include, such as counts of unusual labels.
        bystanders: (image, count) for each image in which other faces were ignored.
        has_identities: if false, `subjects` are only groups of look-alike photos. They keep
            similar photos in one fold, but cannot be used to measure error rates.
        faults: (n,) text, why each row's photo fails the quality checks, or "". None if unchecked.
    """

    embeddings: np.ndarray
    subjects: np.ndarray
    attributes: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    images: np.ndarray | None = None
    extractor: str = ""
    failures: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()
    bystanders: tuple[tuple[str, int], ...] = ()
    has_identities: bool = True
    faults: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.embeddings)

    def __str__(self) -> str:
        people = len(set(self.subjects.tolist()) - {""}) if self.has_identities else 0
        whose = {0: "unnamed people", 1: "1 person"}.get(people, f"{people:,} people")
        return f"{len(self):,} face{'s' * (len(self) != 1)} of {whose}"

    @property
    def width(self) -> int:
        """The number of values in an embedding."""
        return self.embeddings.shape[1]

    def take(self, rows: np.ndarray) -> "Dataset":
        """The given rows, by position or by mask."""
        return dataclasses.replace(
            self,
            embeddings=self.embeddings[rows],
            subjects=self.subjects[rows],
            attributes={name: labels[rows] for name, labels in self.attributes.items()},
            images=None if self.images is None else self.images[rows],
            faults=None if self.faults is None else self.faults[rows],
        )

    def without_poor_photos(self) -> "Dataset":
        """Moves the rows that have `faults` to the failures. Raises if none would remain."""
        if self.faults is None or not (poor := np.flatnonzero(self.faults != "")).size:
            return self
        names = [f"row {n + 1}" for n in poor] if self.images is None else self.images[poor]
        lost = tuple(zip(map(str, names), self.faults[poor].tolist(), strict=True))
        if len(lost) == len(self):
            raise none_usable(lost + self.failures, "poor_quality")
        return dataclasses.replace(self.take(self.faults == ""), failures=self.failures + lost)

    def digest(self) -> str:
        """SHA-256 of the embeddings, subjects and attributes."""
        labels = {name: values.tolist() for name, values in sorted(self.attributes.items())}
        digest = hashlib.sha256(np.ascontiguousarray(self.embeddings).data)
        digest.update(json.dumps([self.subjects.tolist(), labels]).encode())
        return digest.hexdigest()


def none_usable(failures: tuple[tuple[str, str], ...], code: str) -> InputError:
    """The error for an input whose every image failed."""
    whole = f"None of the {len(failures):,} images can be used. " if len(failures) > 1 else ""
    return InputError(f"{whole}{failures[0][0]}: {failures[0][1]}.", code)


def checked(data: Dataset) -> Dataset:
    """A data set that the caller built, with its rows checked and its labels as text."""
    if not isinstance(data, Dataset):
        raise InputError(f"Expected a nfr_jax.Dataset, not a {type(data).__name__}.")
    rows = as_embeddings(data.embeddings)
    names = as_text(data.subjects, "subjects", len(rows))
    names = as_subjects(names, len(rows)) if data.has_identities else names
    labels = {n: as_text(one, f"labels of {n}", len(rows)) for n, one in data.attributes.items()}
    return dataclasses.replace(data, embeddings=rows, subjects=names, attributes=labels)


def check_one_face_model(what: str, *parts: Any) -> None:
    """Refuses data sets, populations or models that differ in `width` or known `extractor`."""
    for field in ("width", "extractor"):
        if len(found := sorted({getattr(part, field) for part in parts if part} - {""})) > 1:
            cause = f"they have the {field}s {found[0]!r} and {found[1]!r}"
            raise InputError(f"{what} must be of one face model, but {cause}.", "wrong_face_model")


def as_embeddings(values: ArrayLike, width: int | None = None) -> np.ndarray:
    """`values` as (n, d) float32, where one vector becomes one row.

    Raises `InputError` for a row that is all zeros or not finite, or if d is not the given `width`.
    """
    try:
        with np.errstate(over="ignore"):
            rows = np.atleast_2d(as_floats(values))
    except (TypeError, ValueError) as error:
        cause = brief(error)
        raise InputError(f"Embeddings must be rows of numbers of one length: {cause}") from None
    if rows.ndim != 2 or not 0 < rows.shape[1] <= MAX_WIDTH:
        raise InputError(f"Embeddings must be (n, d) with d of 1 to {MAX_WIDTH}, not {rows.shape}.")
    if width is not None and rows.shape[1] != width:
        raise InputError(f"The embeddings have {rows.shape[1]} values, the model takes {width}.")
    energy = np.einsum("ij,ij->i", rows, rows)
    faults = {"is NaN, infinite or too large": ~np.isfinite(energy), "is all zeros": energy == 0}
    for fault, mask in faults.items():
        if (bad := np.flatnonzero(mask)).size:
            more = f", as are {bad.size - 1} more" if bad.size > 1 else ""
            raise InputError(f"The embedding in row {bad[0] + 1} (counted from 1) {fault}{more}.")
    return rows


def as_floats(values: Any) -> np.ndarray:
    """Arrays, tensors or a column of those as float32, less any batch axis of one."""
    if hasattr(values, "detach"):  # PyTorch's, which may be bfloat16, on a GPU or in a graph
        values = values.detach().float().cpu()
    listed = isinstance(values, list | tuple) and any(hasattr(one, "detach") for one in values[:1])
    if listed or (getattr(values, "dtype", None) == np.dtype(object) and np.ndim(values) == 1):
        values = list(map(as_floats, values))
    array = np.asarray(values, np.float32)
    return array.reshape(-1, array.shape[2]) if array.ndim == 3 and 1 in array.shape[:2] else array


def as_text(values: ArrayLike, what: str, count: int) -> np.ndarray:
    """`values` as `count` strings, with "" for a missing one. A scalar is repeated."""
    array = np.asarray(values)
    if array.shape not in ((), (count,)):
        raise InputError(f"Got {count} embeddings, but {what} of shape {array.shape}.")
    text = array.astype(str)
    if array.dtype.kind in "Of":
        import pandas as pd  # knows every spelling of a missing value

        text = np.where(pd.isna(array), "", text)
    return np.broadcast_to(text, count)


def as_subjects(values: ArrayLike, count: int) -> np.ndarray:
    """`values` as `count` names, normalised by `plain_subject`. An empty name is an error."""
    subjects = plain_subjects(as_text(values, "subjects", count))
    if (subjects == "").any():
        raise InputError(f"Row {np.argmax(subjects == '') + 1} (counted from 1) has no subject.")
    return subjects


def plain_subjects(names: np.ndarray) -> np.ndarray:
    """`plain_subject` of each text in an array."""
    is_ascii = np.ascontiguousarray(names).view(np.uint32).max(initial=0) < 128
    return np.strings.strip(names) if is_ascii else respelled(names, plain_subject)


def respelled(text: np.ndarray, spell: Callable[[str], str]) -> np.ndarray:
    """Applies `spell` to each string in an array, calling it once per distinct value."""
    cells = text.tolist()
    spelling = {cell: spell(cell) for cell in set(cells)}
    if all(cell == spelled for cell, spelled in spelling.items()):
        return text
    return np.array([spelling[cell] for cell in cells], str)
