"""Embedding files: .npz, .npy, Parquet, CSV and TSV."""

from pathlib import Path

import numpy as np

from nfr_jax.atomic import PathLike
from nfr_jax.data.dataset import Dataset, as_embeddings
from nfr_jax.data.files.columns import ROLES, Columns, as_dataset, standard_names, tidy
from nfr_jax.data.files.labels import join_labels
from nfr_jax.data.files.limits import check_size
from nfr_jax.data.files.npz import read_array, read_arrays, write_arrays
from nfr_jax.errors import InputError, reading

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
SUFFIXES = (".npz", ".npy", *TABLE_SUFFIXES, ".txt")


def is_embeddings_file(path: PathLike) -> bool:
    """Whether `path` is named like a file that `read_embeddings` reads."""
    return Path(path).suffix.lower() in SUFFIXES and not Path(path).is_dir()


def read_embeddings(
    path: PathLike, labels: PathLike | None = None, *, need_subjects: bool = True
) -> Dataset:
    """Reads embeddings, or anybody's templates, with their subjects and attributes.

    Args:
        path: an .npz, .npy, Parquet, CSV or TSV file.
        labels: a table of subjects or attributes, joined on `image`, on `subject` or by row
            order. For an .npy file it defaults to the table of the same stem beside it.
        need_subjects: if false, rows without a subject are read, and their subject is "".

    Raises:
        InputError: the file is damaged, ambiguous, too large or holds a row that is no face.
    """
    path = Path(path).expanduser()
    values, columns, notes = _read_file(path)
    embeddings = _checked(values, path)
    if table := labels or _table_beside(path):
        count, width = embeddings.shape
        columns, more = join_labels(columns, count, Path(table).expanduser(), width)
        notes += more
    if need_subjects:
        _check_subjects(columns, path)
    return as_dataset(embeddings, columns, notes)


def write_embeddings(path: PathLike, dataset: Dataset) -> None:
    """Writes the .npz file that `read_embeddings` reads, whole or not at all."""
    check_output(path)
    own = {"embeddings": dataset.embeddings, "subject": np.asarray(dataset.subjects, str)}
    if dataset.images is not None:
        own["image"] = np.asarray(dataset.images, str)
    own["extractor"] = np.array(dataset.extractor)
    if taken := dataset.attributes.keys() & {*own, *ROLES}:
        raise InputError(f"An attribute cannot be called {min(taken)!r}.")
    attributes = {name: np.asarray(labels, str) for name, labels in dataset.attributes.items()}
    write_arrays(Path(path).expanduser(), own | attributes)


def check_output(path: PathLike) -> None:
    """Refuses a name that `read_embeddings` would take for another format."""
    if Path(path).suffix.lower() != ".npz":
        raise InputError(f"Embeddings are written as .npz, so {path} must end in .npz.")


def _read_file(path: Path) -> tuple[np.ndarray, Columns, list[str]]:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        with reading(path, "an .npz file"):
            return _split_arrays(read_arrays(path), path)
    if suffix == ".npy":
        return read_array(path), {}, []
    if suffix in SUFFIXES:
        from nfr_jax.data.files.tables import read_embedding_table  # pyarrow is slow to import

        return *read_embedding_table(path), []
    with reading(path, "embeddings"):
        raise InputError(f"{path} is not an embeddings file: those end in {', '.join(SUFFIXES)}.")


def _split_arrays(
    stored: dict[str, np.ndarray], path: Path
) -> tuple[np.ndarray, Columns, list[str]]:
    arrays = dict(zip(standard_names(stored, path), stored.values(), strict=True))
    values = arrays.pop(_embedding_name(arrays, path))
    count = len(np.atleast_2d(values))
    columns, notes = {}, []
    for name, array in arrays.items():
        if array.shape in ((count,), (count, 1)) or (array.size == 1 and name == "extractor"):
            columns[name] = tidy(name, array.ravel())
        elif array.size == 1 and name in ROLES and (count == 1 or not array.ndim):
            columns[name] = np.repeat(tidy(name, array.ravel()), count)
        elif name in ROLES or (array.ndim == 1 and array.dtype.kind in "SU"):
            raise InputError(f"{path}: {name!r} has shape {array.shape} for {count:,} embeddings.")
        else:
            notes.append(f"The array {name!r} of {path.name} is not one label a row; left out.")
    return values, columns, notes


def _embedding_name(arrays: dict[str, np.ndarray], path: Path) -> str:
    if "embedding" in arrays:
        return "embedding"
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and array.shape[1] > 1]
    if len(found := matrices or list(arrays)) != 1:
        held = ", ".join(arrays)[:200] or "no arrays"
        raise InputError(f"{path} needs an array called 'embeddings'. It holds: {held}.")
    return found[0]


def _checked(values: np.ndarray, path: Path) -> np.ndarray:
    if values.dtype.kind not in "fiub":
        raise InputError(f"{path}: embeddings must be real numbers, not {values.dtype.name}.")
    if values.ndim == 3 and values.shape[1] == 1:  # a model's outputs, stacked batch by batch
        values = values[:, 0]
    if not values.ndim or not values.size:
        raise InputError(f"{path} has no rows of embeddings: their shape is {values.shape}.")
    check_size(path, size=4 * values.size, rows=len(values))
    try:
        return np.ascontiguousarray(as_embeddings(values))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _table_beside(path: Path) -> Path | None:
    if path.suffix.lower() != ".npy":
        return None
    found = [table for table in map(path.with_suffix, TABLE_SUFFIXES) if table.is_file()]
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} could label {path}: choose by --labels.")
    return next(iter(found), None)


def _check_subjects(columns: Columns, path: Path) -> None:
    if "subject" not in columns:
        held = f" Its labels are: {', '.join(columns)[:200]}." if columns else ""
        raise InputError(
            f"{path} does not say who is in each row. Add a 'subject' column, or name a table "
            f"that has one with --labels.{held}"
        )
    if (empty := np.flatnonzero(columns["subject"] == "")).size:
        more = f", nor have {empty.size - 1:,} more" if empty.size > 1 else ""
        raise InputError(f"{path}: row {empty[0] + 1} (counted from 1) has no subject{more}.")
