"""Embedding files. Each reader gives vectors and columns, and `meaning` finds who it is."""

import collections
import logging
from pathlib import Path

import numpy as np

from nfr_jax.common.atomic import PathLike
from nfr_jax.common.errors import InputError, reading
from nfr_jax.data.dataset import Dataset, as_embeddings
from nfr_jax.data.files import arrays
from nfr_jax.data.files.columns import ROLES, Naming, as_cells, as_dataset
from nfr_jax.data.files.labels import join_labels
from nfr_jax.data.files.listing import ARCHIVE, walk
from nfr_jax.data.files.meaning import CHOICE, with_people
from nfr_jax.data.files.npz import read_array, write_arrays

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
TEXT_SUFFIXES = (".txt", ".list", ".lst", ".json", ".jsonl", ".xlsx", ".xls", ".ods")
SUFFIXES = (".npy", *arrays.READERS, *TABLE_SUFFIXES, *TEXT_SUFFIXES)
# Loading these runs whatever code they hold, so the user gets a line that converts a trusted one.
PICKLES = {".pkl": "pickle", ".pickle": "pickle", ".pt": "torch", ".pth": "torch"}
CONVERT = (
    "import sys, json, {0}; json.dump({0}.load(open(sys.argv[1], 'rb')), open('faces.json', 'w'), "
    "default=lambda x: x.to_dict('records') if hasattr(x, 'columns') else x.tolist())"
)


def is_embeddings_file(path: PathLike) -> bool:
    """Whether `path` is named like a file for `read_embeddings`, or is a folder of such files."""
    if not (place := Path(path).expanduser()).is_dir():
        return place.suffix.lower() in (*SUFFIXES, *PICKLES)
    return bool(path and _vector_files(place))


def read_embeddings(
    path: PathLike,
    labels: PathLike | None = None,
    columns: Naming | None = None,
    *,
    need_subjects: bool = True,
) -> Dataset:
    """Reads embeddings, or templates from any method, with their subjects and attributes.

    Args:
        path: a file of a format that docs/files.md lists, or a folder with a file per face.
        labels: a table of subjects or attributes. An .npy file's default is the one beside it.
        columns: which column or array is which, as in `{"subject": "name", "embedding": "vec"}`.
        need_subjects: if false, rows without a subject are read, and their subject is "".
    """
    path, naming = Path(path).expanduser(), {new: str(old) for new, old in (columns or {}).items()}
    table = labels or _table_beside(path)
    # Positions name the columns of the label table, if there is one.
    own = {new: old for new, old in naming.items() if not (table and old.startswith("#"))}
    values, found, header, left_out = _read_file(path, own)
    values, how = _checked(values, path), naming.get("subject", "")
    named, guess = with_people(found, how)
    joined, notes = join_labels((values, named, header), table, naming, guessed=bool(guess))
    if "subject" not in named or not np.array_equal(joined.get("subject", ()), named["subject"]):
        joined, guess = with_people(joined, how, sole=need_subjects)  # the table's may be paths too
    dataset = as_dataset(values, joined, left_out + guess + notes)
    logging.getLogger("nfr_jax").info("Read %s from %s.", dataset, path)
    return checked_subjects(dataset, path) if need_subjects else dataset


def checked_subjects(dataset: Dataset, path: PathLike) -> Dataset:
    """Refuses rows without a subject."""
    empty = np.flatnonzero(dataset.subjects == "")
    if empty.size == len(dataset) and dataset.images is not None:
        raise InputError(
            f"{path} has paths, such as {str(dataset.images[0])[-60:]!r}, but no 'subject' column. "
            f"Say whether the folders or the file names are the people: {CHOICE}. "
            "Or name a column with subject=NAME, or a table with --labels."
        )
    if empty.size == len(dataset):
        raise InputError(
            f"{path} does not say who is in each row. Add a 'subject' column, name one with "
            "--columns=subject=NAME (or =#1, with no header), or name a table with --labels. "
            f"Its labels are: {', '.join(dataset.attributes)[:200] or 'none'}."
        )
    if empty.size:
        raise InputError(f"{path}: row {empty[0] + 1} (counted from 1) has no subject.")
    return dataset


def write_embeddings(path: PathLike, dataset: Dataset) -> None:
    """Writes the .npz file that `read_embeddings` reads, atomically."""
    check_ending(path)
    own = {"embeddings": dataset.embeddings, "subject": np.asarray(dataset.subjects, str)}
    if dataset.images is not None:
        own["image"] = np.asarray(dataset.images, str)
    own["extractor"] = np.array(dataset.extractor)
    if dataset.faults is not None:
        own["photo_fault"] = np.asarray(dataset.faults, str)
    if not dataset.has_identities:
        own["has_identities"] = np.array(False)
    if taken := dataset.attributes.keys() & {*own, *ROLES}:
        raise InputError(f"An attribute cannot be called {min(taken)!r}.")
    attributes = {name: np.asarray(labels, str) for name, labels in dataset.attributes.items()}
    write_arrays(Path(path).expanduser(), own | attributes)


def check_ending(path: PathLike) -> None:
    """Refuses a name that `read_embeddings` would take for another format."""
    if Path(path).suffix.lower() != ".npz":
        raise InputError(f"Embeddings are written as .npz, so {path} must end in .npz.")


def _read_file(path: Path, naming: Naming) -> tuple[np.ndarray, dict, list[str], list[str]]:
    """The file's `Contents`, and notes on what is left out."""
    if path.is_dir() and (files := _vector_files(path)):
        rows = [_checked(_read_file(file, {})[0], file) for file in files]
        for file, one in zip(files, rows, strict=True):
            if one.shape[1] != rows[0].shape[1]:
                raise InputError(f"{file} and {files[0]} have embeddings of different widths.")
        names = np.repeat(
            [file.relative_to(path).as_posix() for file in files], list(map(len, rows))
        )
        return np.vstack(rows), {"image": as_cells(names)}, [], []
    if (suffix := path.suffix.lower()) == ".npy":
        return read_array(path), {}, [], []
    with reading(path, "embeddings"):
        if suffix in PICKLES:
            raise InputError(
                f"{path} is a pickle, which could run any code. If you trust it, convert it:\n"
                f'python -c "{CONVERT.format(PICKLES[suffix])}" FILE'
            )
        if suffix not in SUFFIXES:
            raise InputError(f"{path} is no embeddings file: those end in {', '.join(SUFFIXES)}.")
        if suffix in arrays.READERS:
            return arrays.read_named(path, naming)
    from nfr_jax.data.files.tables import read_table  # pyarrow is slow to import

    return *read_table(path, naming), []


def _vector_files(folder: Path) -> list[Path]:
    """A folder's files of the most common kind, unless it has photos or archives."""
    kinds = collections.defaultdict(list)
    for entry in walk(folder):
        if entry.is_image or ARCHIVE.fullmatch(entry.name):
            return []
        kinds[Path(entry.name).suffix.lower()].append(folder / entry.name)
    kind = max(kinds, key=lambda kind: len(kinds[kind]), default="")
    nested = any(file.parent != folder for file in kinds[kind])  # or they may be label tables
    return sorted(kinds[kind]) if kind == ".npy" or (kind in SUFFIXES and nested) else []


def _checked(values: np.ndarray, path: Path) -> np.ndarray:
    if values.dtype.kind not in "fiub":
        raise InputError(f"{path}: embeddings must be real numbers, not {values.dtype.name}.")
    if not values.ndim or not values.size:
        raise InputError(f"{path} has no rows of embeddings: their shape is {values.shape}.")
    try:
        return np.ascontiguousarray(as_embeddings(values))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _table_beside(path: Path) -> Path | None:
    suffixes = TABLE_SUFFIXES if path.suffix.lower() == ".npy" else ()
    found = [table for table in map(path.with_suffix, suffixes) if table.is_file()]
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} could label {path}: choose by --labels.")
    return next(iter(found), None)
