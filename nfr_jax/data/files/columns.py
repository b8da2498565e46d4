"""What the columns of a file are called, and how their labels are spelled."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nfr_jax.data.dataset import Dataset, plain_subjects, respelled
from nfr_jax.errors import InputError, unknown

Columns = dict[str, np.ndarray]  # name to (n,) text: subject, image, extractor and attributes
Naming = Mapping[str, str]  # the user's {"subject": "name"}; "#2" is a position, with no header

# A role goes to the first of its names that a file has.
ROLES = {
    "embedding": ("embeddings", "embedding", "templates", "template"),
    "subject": ("subject", "subjects", "subject_id", "person", "person_id", "identity"),
    "image": ("image", "images", "image_path", "filename", "file", "path"),
    "extractor": ("extractor",),
    "has_identities": ("has_identities",),
}
OF_FILE = ("extractor", "has_identities")  # the roles with one value for all rows
POSITION = re.compile(r"#\d+")
_OPTIONS = ("join", "sheet")  # the keys of a `Naming` that name no column
_UNKNOWN = re.compile(r"na|#?n/a|<na>|nan|null|unknown|\?|-|#[a-z/0]+[!?]")  # last: #REF! and kin
_NUMBER = re.compile(r"(?i)[-+\N{MINUS SIGN}]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)")
_DECIMAL = re.compile(r"-?\d+(\.\d+|,\d\d?|(\.\d+)?e[+-]\d+)")


class Contents(NamedTuple):
    """What a file holds. `header` is the names as they are written there."""

    values: np.ndarray
    columns: Columns
    header: Sequence[str] = ()
    notes: Sequence[str] = ()


def parse_naming(text: str) -> Naming:
    """`subject=name,embedding=vec` as a mapping."""
    pairs = [pair.partition("=") for pair in text.split(",") if pair.strip()]
    if not all(name.strip() and column.strip() for name, _, column in pairs):
        raise InputError(f"Name columns as in --columns=subject=name,embedding=vec, not {text!r}.")
    return {name.strip(): column.strip() for name, _, column in pairs}


def plain_name(name: str) -> str:
    """A column's name without its case and spacing."""
    return "_".join(unicodedata.normalize("NFKC", name).lower().split())


def known_names(naming: Naming) -> set[str]:
    """The plain names that mark a header."""
    return set(_renamed(naming)).union(*ROLES.values())


def standard_names(names: Iterable[str], path: Path, naming: Naming) -> list[str]:
    """Plain names, with a role's column named after it. One that `naming` displaces gets ""."""
    plain, renamed = [plain_name(name) for name in names], _renamed(naming)
    for name, count in collections.Counter(plain).items():
        if name and count > 1:
            raise InputError(f"{path} has {count} columns called {name!r}.")
    taken = {renamed[name] for name in plain if name in renamed}
    plain = [renamed.get(name, "" if name in taken else name) for name in plain]
    for role in ROLES.keys() - taken:
        if found := [alias for alias in ROLES[role] if alias in plain]:
            if role == "embedding" and len(found) > 1:
                raise choose_embedding(path, f"has both {found[0]!r} and {found[1]!r}")
            plain[plain.index(found[0])] = role
    return plain


def check_naming(naming: Naming, header: Iterable[str]) -> None:
    """Refuses a name that no file has."""
    held = set(map(plain_name, header))
    if absent := _renamed(naming).keys() - held:
        raise InputError(str(unknown("column", min(absent), held))[:300])


def choose_embedding(path: Path, fault: str) -> InputError:
    """The error for a file whose embedding the user must name."""
    return InputError(f"{path} {fault}. Name the embedding with --columns=embedding=NAME.")


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell.strip()))


def tidy(name: str, values: np.ndarray) -> np.ndarray:
    """A column as text with one spelling a value. Subjects and images keep case and zeros."""
    text = _as_text(values)
    return plain_subjects(text) if name in ROLES else respelled(text, _label)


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
        has_identities="False" not in columns.get("has_identities", ()),
    )


def _renamed(naming: Naming) -> dict[str, str]:
    return {plain_name(old): plain_name(new) for new, old in naming.items() if new not in _OPTIONS}


def _as_text(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8")
    if values.dtype.kind in "iu" and values.size:
        return values.astype(f"U{max(len(str(values.min())), len(str(values.max())))}")
    if values.dtype.kind == "f":  # pandas turns a column of integers with a gap into floats
        cells = [cell.removesuffix(".0") for cell in values.astype(str).tolist()]
        return np.where(np.isnan(values), "", np.array(cells, str))
    return values.astype(str, copy=False)


def _label(cell: str) -> str:
    label = " ".join(unicodedata.normalize("NFKC", cell).lower().split()).removesuffix(".")
    if _UNKNOWN.fullmatch(label) or cell.strip() == "None":  # "none" is a class: of glasses.
        return ""
    if _DECIMAL.fullmatch(label):
        return repr(float(label.replace(",", "."))).removesuffix(".0")
    return label
