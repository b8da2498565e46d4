"""Normalises the column names of a file, and the spelling of its labels."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.data.dataset import Dataset, plain_subjects, respelled

Columns = dict[str, np.ndarray]  # name to (n,) text: subject, image, extractor and attributes
Naming = Mapping[str, str]  # new name to the file's: {"subject": "name"}, or "#2" for a position
Contents = tuple[np.ndarray, Columns, list[str]]  # embeddings, labels, and the names as written

# The columns with a special meaning ("roles"), each with its accepted names in order of preference.
ROLES = {
    "embedding": ("embeddings", "embedding", "templates", "template"),
    "subject": ("subject", "subjects", "subject_id", "person", "person_id", "identity"),
    "image": ("image", "images", "image_path", "filename", "file", "path"),
    "extractor": ("extractor",),
    "has_identities": ("has_identities",),
    "photo_fault": ("photo_fault",),
}
SETTINGS = ("join", "sheet", "rows")  # keys of a `Naming` that name no column
NAME_IT = "Name the embedding with --columns=embedding=NAME."
POSITION = re.compile(r"#\d+")
NUMBER = re.compile(r"(?i)\s*[-+\N{MINUS SIGN}]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)\s*")
# The last pattern matches spreadsheet errors, which look like #REF! or #DIV/0!
_UNKNOWN = re.compile(r"na|#?n/a|<na>|nan|null|unknown|\?|-|#[a-z/0]+[!?]")
_DECIMAL = re.compile(r"-?\d+(\.\d+|,\d\d?|(\.\d+)?e[+-]\d+)")


def plain_name(name: str) -> str:
    """A column's name in lower case, with underscores for spaces."""
    return "_".join(unicodedata.normalize("NFKC", name).lower().split())


def renames(naming: Naming) -> dict[str, str]:
    """Maps the `plain_name` of each column in `naming` to its new name."""
    pairs = ((plain_name(old), plain_name(new)) for new, old in naming.items())
    return {old: new for old, new in pairs if new not in SETTINGS and old[:1] != "@"}


def standard_names(names: Iterable[str], path: Path, naming: Naming) -> list[str]:
    """The plain column names, after applying `naming` and renaming aliases to their role.

    A column whose name `naming` gives to another column gets the name "".
    """
    plain, renamed = [plain_name(name) for name in names], renames(naming)
    for name, count in collections.Counter(plain).items():
        if name and count > 1:
            raise InputError(f"{path} has {count} columns called {name!r}.")
    taken = {renamed[name] for name in plain if name in renamed}
    plain = [renamed.get(name, "" if name in taken else name) for name in plain]
    for role in ROLES.keys() - taken:
        if found := [alias for alias in ROLES[role] if alias in plain]:
            if role == "embedding" and len(found) > 1:
                raise InputError(f"{path} has both {found[0]!r} and {found[1]!r}. {NAME_IT}")
            plain[plain.index(found[0])] = role
    return plain


def tidy(name: str, values: np.ndarray) -> np.ndarray:
    """A column as strings with normalised spelling. Names keep their case and leading zeros."""
    return as_cells(values) if name in ROLES else respelled(as_cells(values), _label)


def as_cells(values: np.ndarray) -> np.ndarray:
    """A column as strings, in the spelling of a name."""
    return plain_subjects(_as_text(values))


def as_dataset(embeddings: np.ndarray, columns: Columns, notes: Sequence[str] = ()) -> Dataset:
    """Builds a `Dataset` from columns. Any column that has no role becomes an attribute."""
    models = [str(name) for name in np.unique(columns.get("extractor", ())) if name]
    if len(models) > 1:
        raise InputError(f"Rows from different extractors cannot be compared: {models[:2]}.")
    return Dataset(
        embeddings,
        subjects=columns.get("subject", np.full(len(embeddings), "")),
        attributes={
            name: tidy(name, cells) for name, cells in columns.items() if name not in ROLES
        },
        images=columns.get("image"),
        extractor="".join(models),
        notes=tuple(notes),
        has_identities="False" not in columns.get("has_identities", ()),
        faults=columns.get("photo_fault"),
    )


def _as_text(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "iu" and values.size:
        return values.astype(f"U{max(len(str(values.min())), len(str(values.max())))}")
    if values.dtype.kind == "f":  # pandas turns a column of integers with a gap into floats
        return respelled(values.astype(str), lambda cell: re.sub(r"\.0$|^nan$", "", cell))
    return np.strings.decode(values) if values.dtype.kind == "S" else values.astype(str, copy=False)


def _label(cell: str) -> str:
    label = " ".join(unicodedata.normalize("NFKC", cell).lower().split()).removesuffix(".")
    label = label.replace("\N{MINUS SIGN}", "-")
    # "none" is a valid class, as for glasses.
    if _UNKNOWN.fullmatch(label) or cell.strip() == "None":
        return ""
    if _DECIMAL.fullmatch(label):
        return repr(float(label.replace(",", "."))).removesuffix(".0")
    return label
