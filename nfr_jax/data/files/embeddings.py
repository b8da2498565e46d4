"""Embedding files: NumPy's, Parquet, CSV, JSON and Excel."""

from pathlib import Path

import numpy as np

from nfr_jax.common.atomic import PathLike
from nfr_jax.common.errors import InputError, reading
from nfr_jax.data.dataset import Dataset, as_embeddings
from nfr_jax.data.files.columns import NAME_IT, ROLES, Naming, as_dataset, standard_names, tidy
from nfr_jax.data.files.labels import join_labels
from nfr_jax.data.files.npz import read_array, read_arrays, write_arrays

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
SUFFIXES = (".npz", ".npy", *TABLE_SUFFIXES, ".txt", ".json", ".jsonl", ".xlsx", ".xls", ".ods")


def is_embeddings_file(path: PathLike) -> bool:
    """Whether `path` is named like a file that `read_embeddings` reads."""
    return Path(path).suffix.lower() in SUFFIXES and not Path(path).is_dir()


def read_embeddings(
    path: PathLike,
    labels: PathLike | None = None,
    columns: Naming | None = None,
    *,
    need_subjects: bool = True,
) -> Dataset:
    """Reads embeddings, or templates from any method, with their subjects and attributes.

    Args:
        path: an .npz, .npy, Parquet, CSV, TSV, JSON, JSON Lines or Excel file.
        labels: a table of subjects or attributes. An .npy file's default is the one beside it.
        columns: which column or array is which, as in `{"subject": "name", "embedding": "vec"}`.
        need_subjects: if false, rows without a subject are read, and their subject is "".
    """
    path, naming = Path(path).expanduser(), {new: str(old) for new, old in (columns or {}).items()}
    table = labels or _table_beside(path)
    # Positions name the columns of the label table, if there is one.
    own = {new: old for new, old in naming.items() if not (table and old.startswith("#"))}
    values, found, header, left_out = _read_file(path, own)
    found, notes = join_labels((values := _checked(values, path), found, header), table, naming)
    dataset = as_dataset(values, found, left_out + notes)
    return checked_subjects(dataset, path) if need_subjects else dataset


def checked_subjects(dataset: Dataset, path: PathLike) -> Dataset:
    """Refuses rows without a subject."""
    empty = np.flatnonzero(dataset.subjects == "")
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
    if (suffix := path.suffix.lower()) == ".npy":
        return read_array(path), {}, [], []
    with reading(path, "embeddings"):
        if suffix not in SUFFIXES:
            raise InputError(f"{path} is no embeddings file: those end in {', '.join(SUFFIXES)}.")
        if suffix == ".npz":
            return _split_arrays(read_arrays(path), path, naming)
    from nfr_jax.data.files.tables import read_table  # pyarrow is slow to import

    return *read_table(path, naming), []


def _split_arrays(stored: dict[str, np.ndarray], path: Path, naming: Naming) -> tuple:
    arrays = dict(zip(standard_names(stored, path, naming), stored.values(), strict=True))
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and array.shape[1] > 1]
    if len(found := ["embedding"] if "embedding" in arrays else matrices or list(arrays)) != 1:
        raise InputError(f"{path} holds the arrays {str(list(stored))[:200]}. {NAME_IT}")
    count, columns, notes = len(np.atleast_2d(values := arrays.pop(found[0]))), {}, []
    for name, array in ((name, array) for name, array in arrays.items() if name):
        one_for_all = array.size == 1 and name in ROLES and (name == "extractor" or not array.ndim)
        if one_for_all or array.shape in ((count,), (count, 1)):
            cells = tidy(name, array.ravel())
            columns[name] = cells.repeat(count) if one_for_all and name != "extractor" else cells
        elif name in ROLES:
            raise InputError(f"{path}: {name!r} has shape {array.shape} for {count:,} embeddings.")
        else:
            notes.append(f"The array {name!r} of {path.name} is not one label per row; left out.")
    return values, columns, list(stored), notes


def _checked(values: np.ndarray, path: Path) -> np.ndarray:
    if values.dtype.kind not in "fiub":
        raise InputError(f"{path}: embeddings must be real numbers, not {values.dtype.name}.")
    if values.ndim == 3 and values.shape[1] == 1:  # a model's outputs, stacked batch by batch
        values = values[:, 0]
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
