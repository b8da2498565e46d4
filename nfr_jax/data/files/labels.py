"""Joins a label table to rows: on image, on subject, or by position."""

import itertools
import posixpath
from pathlib import Path

import numpy as np

from nfr_jax.data.files.columns import ROLES, Columns
from nfr_jax.errors import InputError


def join_labels(
    columns: Columns, count: int, path: Path, width: int = 64
) -> tuple[Columns, list[str]]:
    """`count` rows with the columns of the table at `path` added, and notes on what is missing.

    Where both have a value, the table's is kept. Embeddings of `width` in it are passed over.
    """
    from nfr_jax.data.files.tables import read_label_table  # pyarrow is slow to import

    table = read_label_table(path, width)
    key, rows = _match(columns, count, table, path)
    if (rows < 0).all():
        raise InputError(
            f"No {key} of {path} is in the data: it has {str(table[key][0])!r} "
            f"where the data has {str(columns[key][0])!r}."
        )
    joined = dict(columns)
    for name in [name for name in table if name != key]:
        labels = np.where(rows < 0, "", table[name][rows])
        joined[name] = np.where(labels == "", columns.get(name, ""), labels)
    missing = np.count_nonzero(rows < 0)
    return joined, [f"{missing:,} of {count:,} images have no row in {path.name}."][:missing]


def _match(columns: Columns, count: int, table: Columns, path: Path) -> tuple[str, np.ndarray]:
    """The key, and for each row its row in the table or -1."""
    shared = [key for key in ("image", "subject") if key in table and _has(columns, key)]
    if not shared:
        if (length := len(next(iter(table.values())))) != count:
            raise InputError(
                f"{path} has {length:,} rows for {count:,} embeddings, and no 'image' or "
                "'subject' column that both share."
            )
        return "", np.arange(count)
    key = shared[0]
    if np.array_equal(columns[key], table[key]):
        return key, np.arange(count)
    ours, theirs = _keys(columns[key], table[key], key)
    first = _positions(theirs, theirs)
    for name, labels in table.items():
        differs = (labels != labels[first]) & (first >= 0)
        if name != key and (name not in ROLES or key == "image") and differs.any():
            row = differs.argmax()
            raise InputError(
                f"{path} gives {key} {str(table[key][row])!r} both {str(labels[first[row]])!r} "
                f"and {str(labels[row])!r} as {name!r}."
            )
    if key == "subject":
        table.pop("image", None)  # one of the person's images, not each row's own
    return key, _positions(ours, theirs)


def _has(columns: Columns, key: str) -> bool:
    return key in columns and bool((columns[key] != "").any())


def _keys(ours: np.ndarray, theirs: np.ndarray, key: str) -> tuple[list[str], list[str]]:
    """Both sides spelled alike. If no image matches, all lose leading folders or endings."""
    left, right = ([cell.replace("\\", "/") for cell in side.tolist()] for side in (ours, theirs))
    if key != "image" or not set(left).isdisjoint(right):
        return left, right
    for ending, parts in itertools.product((True, False), (2, 1)):
        short = [[_shortened(cell, parts, ending) for cell in side] for side in (left, right)]
        distinct = [len(set(side)) for side in short] == [len(set(left)), len(set(right))]
        if distinct and not set(short[0]).isdisjoint(short[1]):
            return short[0], short[1]
    return left, right


def _positions(wanted: list[str], keys: list[str]) -> np.ndarray:
    first = {key: row for row, key in reversed(list(enumerate(keys))) if key}
    return np.array([first.get(key, -1) for key in wanted])


def _shortened(name: str, parts: int, ending: bool) -> str:
    kept = "/".join(name.split("/")[-parts:])
    return kept if ending else posixpath.splitext(kept)[0]
