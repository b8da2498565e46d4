"""What the columns of a file are called, and how their labels are spelled."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError

Columns = dict[str, np.ndarray]  # name to (n,) text: subject, image, extractor and attributes

# A role goes to the first of its names that a file has.
ROLES = {
    "embedding": ("embeddings", "embedding", "templates", "template"),
    "subject": ("subject", "subjects", "subject_id", "person", "person_id", "identity"),
    "image": ("image", "images", "image_path", "filename", "file", "path"),
    "extractor": ("extractor",),
}
_UNKNOWN = re.compile(r"na|#?n/a|<na>|nan|null|unknown|\?|-|#[a-z/0]+[!?]")  # last: #REF! and kin
_DECIMAL = re.compile(r"-?\d+(\.\d+|,\d\d?|(\.\d+)?e[+-]\d+)")


def plain_name(name: str) -> str:
    """A column's name without its case and spacing."""
    return "_".join(unicodedata.normalize("NFKC", name).lower().split())


def standard_names(names: Iterable[str], path: Path) -> list[str]:
    """Plain names, with the column that fills a role named after that role."""
    plain = [plain_name(name) for name in names]
    for name, count in collections.Counter(plain).items():
        if name and count > 1:
            raise InputError(f"{path} has {count} columns called {name!r}.")
    for role, aliases in ROLES.items():
        if found := [alias for alias in aliases if alias in plain]:
            if role == "embedding" and len(found) > 1:
                raise InputError(f"{path} has both {found[0]!r} and {found[1]!r}. Keep one.")
            plain[plain.index(found[0])] = role
    return plain


def tidy(name: str, values: np.ndarray) -> np.ndarray:
    """A column as text with one spelling a value. Subjects and images keep case and zeros."""
    text = np.strings.strip(_as_text(values))
    if name in ROLES and (values.dtype.kind in "iu" or _is_ascii(text)):
        return text
    cells = text.tolist()
    spelling = {cell: (_name if name in ROLES else _label)(cell) for cell in set(cells)}
    if all(cell == spelled for cell, spelled in spelling.items()):
        return text
    return np.array([spelling[cell] for cell in cells], str)


def as_dataset(embeddings: np.ndarray, columns: Columns, notes: Sequence[str] = ()) -> Dataset:
    """Gives each column its place in a data set."""
    extractors = np.unique(columns.get("extractor", ()))
    named = [str(name) for name in extractors if name]
    if len(named) > 1:
        raise InputError(
            f"The rows come from different extractors, {named[0]!r} and {named[1]!r}, "
            "whose embeddings cannot be compared."
        )
    return Dataset(
        embeddings,
        subjects=columns.get("subject", np.full(len(embeddings), "")),
        attributes={name: labels for name, labels in columns.items() if name not in ROLES},
        images=columns.get("image"),
        extractor="".join(named),
        notes=tuple(notes),
    )


def _as_text(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8")
    if values.dtype.kind in "iu" and values.size:
        return values.astype(f"U{max(len(str(values.min())), len(str(values.max())))}")
    if values.dtype.kind == "f":  # pandas turns a column of integers with a gap into floats
        cells = [cell.removesuffix(".0") for cell in values.astype(str).tolist()]
        return np.where(np.isnan(values), "", np.array(cells, str))
    return values.astype(str, copy=False)


def _is_ascii(text: np.ndarray) -> bool:
    return np.ascontiguousarray(text).view(np.uint32).max(initial=0) < 128


def _name(cell: str) -> str:
    return re.sub(r"[^\S\t\n\r]", " ", unicodedata.normalize("NFC", cell))


def _label(cell: str) -> str:
    label = " ".join(unicodedata.normalize("NFKC", cell).lower().split()).removesuffix(".")
    if _UNKNOWN.fullmatch(label) or cell == "None":  # A lower-case "none" is a class: of glasses.
        return ""
    if _DECIMAL.fullmatch(label):
        return repr(float(label.replace(",", "."))).removesuffix(".0")
    return label
