"""Joins a label table to the data, on a column of images or subjects (the *key*), or by order."""

import json
import posixpath
import re
from pathlib import Path

import numpy as np

from nfr_jax.common.atomic import PathLike
from nfr_jax.common.errors import InputError, reading, unknown
from nfr_jax.data.files import columns
from nfr_jax.data.files.columns import (
    NUMBER,
    ROLES,
    Columns,
    Contents,
    Naming,
    as_cells,
    plain_name,
    tidy,
)
from nfr_jax.data.files.listing import IMAGE_NAME
from nfr_jax.data.files.npz import read_array

_Match = tuple[str, str, np.ndarray]  # (the data's key, the table's column, each row's index in it)
_MARK = re.compile(r"[,;|\t]|\s-?[\d.]+\s*$")  # shows that a line has several cells
_HEADERS = {*ROLES["subject"], *ROLES["image"], "name", "label", "gender", "race", "age"}
_BY_POSITION = "name every column by its position, as in --columns=image=#1,subject=#2"


def join_labels(
    data: Contents, file: PathLike | None, naming: Naming, guessed: bool = False
) -> tuple[Columns, list[str]]:
    """The data's columns merged with the label table in `file`, and notes on how they were joined.

    Where both have a value, the table's is used. Subjects that were `guessed` from paths give way
    to any others.
    """
    (values, joined, header), path = data, Path(file or "").expanduser()
    if file:
        table, names = _read_labels(path, naming, values.shape)
        header, lines = header + names, max(table.values(), key=len, default=())
        if guessed and "subject" in table and set(table["subject"]).isdisjoint(joined["subject"]):
            joined = {name: cells for name, cells in joined.items() if name != "subject"}
    if absent := columns.renames(naming).keys() - (held := set(map(plain_name, header))):
        raise InputError(str(unknown("column", min(absent), held))[:300])
    if not file:
        return joined, []
    if any(map(columns.POSITION.fullmatch, table)):
        raise InputError(f"{path} has no header: {_BY_POSITION}.")
    count, keys = len(values), [key for key in ("image", "subject") if any(joined.get(key, ""))]
    match = None if naming.get("join") == "order" else _find_key(keys, joined, table, path)
    key, name, rows = match or ("", "", np.arange(count))
    labels = {other: table[other] for other in table if other not in (name, "index")}
    if key and np.array_equal(joined[key], table[name]):  # The rows already line up one to one.
        rows = np.arange(count)
    elif key:
        labels.pop("image", None)  # It would be one of the person's images, not each row's own.
        _check_one_value(key, table[name], {n: tidy(n, one) for n, one in labels.items()}, path)
    elif len(lines) != count:
        fault = f"has {len(lines):,} rows for {count:,} embeddings, and no column that is their key"
        raise InputError(f"{path} {fault}. If it has no header, {_BY_POSITION}.")
    if not labels:
        raise InputError(f"{path} has no column of labels.")
    for other, cells in labels.items():
        known = (rows >= 0) & (tidy(other, cells)[rows] != "")
        joined = joined | {other: np.where(known, cells[rows], joined.get(other, ""))}
    notes = {
        f"{path.name} is joined to the data by row order.": not key,
        f"{path.name} is joined on {name!r}, which holds the data's {key}s.": name != key,
        f"{(rows < 0).sum():,} of {count:,} images have no row in {path.name}.": rows.min() < 0,
    }
    return joined, [note for note, applies in notes.items() if applies]


def _read_labels(path: Path, naming: Naming, shape: tuple) -> tuple[Columns, list[str]]:
    """A label table's columns and header. A bare list with a line per embedding is of subjects."""
    if path.suffix.lower() == ".npy":
        return {"subject": as_cells(read_array(path).ravel())}, []
    if path.suffix.lower() in (".txt", ".csv", ".json", ".list", ".lst"):
        with reading(path, "a table"):
            text = path.read_text("utf-8-sig").strip()
            listed = path.suffix.lower() == ".json"
            cells = (
                json.loads(text) if listed and text[:1] == "[" else text.splitlines() * (not listed)
            )
            plain = all(isinstance(one, str | int) and not _MARK.search(str(one)) for one in cells)
            if plain and len(cells) == shape[0] and plain_name(str(cells[0])) not in _HEADERS:
                return {"subject": as_cells(np.array(cells, str))}, []
    from nfr_jax.data.files.tables import read_table  # pyarrow is slow to import

    return read_table(path, naming, shape[1])[1:]


def _find_key(keys: list[str], data: Columns, table: Columns, path: Path) -> _Match | None:
    """Finds the table column to join on. If one is named like the key, no other is tried.

    Returns None if no column resembles a key. Raises `InputError` if several match, or if one
    resembles a key but matches too few rows.
    """
    doubts = {}  # error message to the number of matching values
    for key in keys:
        wanted, sure = set(data[key].tolist()) - {""}, []
        stems = set() if key in table else {_spellings(cell)[-1] for cell in wanted}
        for name in [key] if key in table else [name for name in table if name not in ROLES]:
            held = set(table[name].tolist()) - {""}
            numbers = all(map(NUMBER.fullmatch, held))
            if numbers and name == "index":
                continue
            near = name == key or not stems.isdisjoint(_spellings(cell)[-1] for cell in held)
            rows = places(data[key], table[name], key) if near else np.array([-1])
            shared = np.count_nonzero(np.bincount(rows[rows >= 0]))
            # Ages and row numbers can equal numeric subjects by chance, so all numbers must match.
            enough = max(len(wanted), len(held)) if numbers else min(len(wanted), len(held)) / 2
            if shared and (name == key or shared >= enough):
                sure.append((key, name, rows))
            elif name == key or _looks_like(key, name, held, len(wanted), int(shared)):
                fault = f"{name!r} of {path} looks like a key, but matches {shared:,} of the data's"
                sample = f"it has {min(held, default='')!r} where the data has {min(wanted)!r}"
                hint = f", name it with --columns={key}={name}" * (name != key)
                doubts[f"{fault} {len(wanted):,} {key}s: {sample}. Mend it{hint}"] = int(shared)
        if len(names := [name for _, name, _ in sure]) > 1:
            raise InputError(f"{path} has {key}s in {names}. Choose with --columns={key}=NAME.")
        if names and names[0] != key and names[0] in map(plain_name, wanted):
            raise InputError(f"{path} has no header: {_BY_POSITION}.")
        if sure:
            return sure[0]
        if key in table:
            break
    if doubts:
        raise InputError(f"{max(doubts, key=doubts.__getitem__)}, or use --columns=join=order.")
    return None


def _looks_like(key: str, name: str, held: set[str], wanted: int, shared: int) -> bool:
    """Whether a column that matches too few rows was probably still meant as the key."""
    is_text, is_varied = not all(map(NUMBER.fullmatch, held)), len(held) >= 0.9 * wanted
    if (is_text and shared) or (key == "image" and any(map(IMAGE_NAME.fullmatch, held))):
        return True
    return is_varied and (name.endswith(("id", "name")) or (wanted if is_text else shared) > 3)


def _check_one_value(key: str, cells: np.ndarray, labels: Columns, path: Path) -> None:
    keys = cells.tolist()
    first = _first_places(keys, keys) if len(set(keys)) < len(keys) else np.arange(len(keys))
    for name, values in labels.items():
        if (rows := np.flatnonzero((values != values[first]) & (first >= 0))).size:
            both = f"both '{values[first[rows[0]]]}' and '{values[rows[0]]}'"
            raise InputError(f"{path} gives {key} '{cells[rows[0]]}' {both} as {name!r}.")


def places(ours: np.ndarray, theirs: np.ndarray, key: str) -> np.ndarray:
    """The first index in `theirs` of each of `ours`, or -1.

    If no image paths match as they are, the shorter forms from `_spellings` are tried.
    """
    left, right = ([cell.replace("\\", "/") for cell in side.tolist()] for side in (ours, theirs))
    if key == "image" and set(left).isdisjoint(right):
        sizes = len(set(left)), len(set(right))
        short = (zip(*map(_spellings, side), strict=True) for side in (left, right))
        for one, other in zip(*short, strict=True):
            if (len(set(one)), len(set(other))) == sizes and not set(one).isdisjoint(other):
                return _first_places(list(one), list(other))
    return _first_places(left, right)


def _first_places(wanted: list[str], cells: list[str]) -> np.ndarray:
    first = {cell: row for row, cell in reversed(list(enumerate(cells))) if cell}
    return np.array([first.get(cell, -1) for cell in wanted])


def _spellings(image: str) -> tuple[str, ...]:
    """Shorter forms of an image path: folder/name.ext, name.ext, folder/name and name."""
    parts = image.replace("\\", "/").split("/")
    names = "/".join(parts[-2:]), parts[-1]
    return *names, *(posixpath.splitext(name)[0] for name in names)
