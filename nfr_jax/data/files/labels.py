"""Joins a label table to rows: on the column that holds their images or subjects, or by order."""

import itertools
import posixpath
from pathlib import Path

import numpy as np

from nfr_jax.atomic import PathLike
from nfr_jax.data.files import columns as names
from nfr_jax.data.files.columns import ROLES, Columns, Naming, is_number, plain_name, tidy
from nfr_jax.data.files.listing import IMAGE_NAME
from nfr_jax.errors import InputError

_BY_POSITION = "name every column by its position, as in --columns=image=#1,subject=#2"


def join_labels(
    data: names.Contents, file: PathLike | None, naming: Naming, width: int = 64
) -> tuple[Columns, list[str]]:
    """The data's columns with those of the table in `file`, whose values win, and notes."""
    if not file:
        names.check_naming(naming, data.header)
        return data.columns, []
    from nfr_jax.data.files.tables import read_table  # pyarrow is slow to import

    path = Path(file).expanduser()
    (values, table, header, _), count = read_table(path, naming, width), len(data.values)
    names.check_naming(naming, [*data.header, *header])
    if any(map(names.POSITION.fullmatch, table)):
        raise InputError(f"{path} has no header: {_BY_POSITION}.")
    keys = {
        key: data.columns[key] for key in ("image", "subject") if any(data.columns.get(key, ""))
    }
    key, name, rows = _find_key({} if naming.get("join") == "order" else keys, table, path)
    if not key and len(values) != count:
        raise InputError(
            f"{path} has {len(values):,} rows for {count:,} embeddings, and no column with their "
            f"images or subjects. If it has no header, {_BY_POSITION}."
        )
    labels = {other: tidy(other, table[other]) for other in table if other not in (name, "index")}
    if not labels:
        raise InputError(f"{path} has no column of labels.")
    if not key or np.array_equal(keys[key], table[name]):
        rows = np.arange(count)
    else:
        _check_one_value(key, table[name], labels, path)
    joined = dict(data.columns)
    for other, cells in labels.items():
        cells = np.where(rows < 0, "", cells[rows])
        joined[other] = np.where(cells == "", joined.get(other, ""), cells)
    notes = {
        f"{path.name} is joined to the data by row order.": not key,
        f"{path.name} is joined on {name!r}, which holds the data's {key}s.": name != key,
        f"{(rows < 0).sum():,} of {count:,} images have no row in {path.name}.": rows.min() < 0,
    }
    return joined, [note for note, applies in notes.items() if applies]


def _find_key(keys: Columns, table: Columns, path: Path) -> tuple[str, str, np.ndarray]:
    """The data's key, the table's column for it, and each row's place there or -1."""
    doubts = []
    for key, ours in keys.items():
        wanted, sure = set(ours.tolist()) - {""}, {}
        stems = {_shortened(cell, 1, False) for cell in wanted}
        for name in [key] if key in table else [name for name in table if name not in ROLES]:
            held = set(table[name].tolist()) - {""}
            numbers = all(map(is_number, held))
            if numbers and name == "index":
                continue
            near = not stems.isdisjoint(_shortened(cell, 1, False) for cell in held)
            rows = _positions(*_spelled_alike(ours, table[name], key)) if near else np.array([-1])
            shared, sizes = len(set(rows.tolist()) - {-1}), (len(wanted), len(held))
            # Ages and row numbers meet numbered subjects by chance, so numbers must match in full.
            if shared and (name == key or shared >= (max(sizes) if numbers else min(sizes) / 2)):
                sure[name] = rows
            elif (
                name == key
                or (shared and not numbers)
                or (key == "image" and any(map(IMAGE_NAME.fullmatch, held)))
                or (len(held) >= len(wanted) and name.endswith(("id", "name")))
                or (len(held) >= len(wanted) > 3 and (shared or not numbers))
            ):
                doubts.append(
                    f"{name!r} of {path} looks like a key, but matches {shared:,} of the data's "
                    f"{len(wanted):,} {key}s: it has {min(held, default='')!r} where the data has "
                    f"{min(wanted)!r}. If it is the key, mend it or add --columns={key}={name}"
                )
        for name, rows in sure.items():
            if name != key and name in map(plain_name, wanted):
                raise InputError(f"{path} has no header: {_BY_POSITION}.")
            if not all(np.array_equal(rows, other) for other in sure.values()):
                raise InputError(f"{path} has {key}s in {list(sure)}. Add --columns={key}=NAME.")
            return key, name, rows
        if key in table:
            break
    if doubts:
        raise InputError(f"{doubts[0]}; to join by row order, add --columns=join=order.")
    return "", "", np.array([-1])


def _check_one_value(key: str, cells: np.ndarray, labels: Columns, path: Path) -> None:
    if key == "subject":
        labels.pop("image", None)  # one of the person's images, not each row's own
    first = _positions(cells.tolist(), cells.tolist())
    for name, values in labels.items():
        for row in np.flatnonzero((values != values[first]) & (first >= 0))[:1]:
            both = f"{str(values[first[row]])!r} and {str(values[row])!r}"
            raise InputError(f"{path} gives {key} {str(cells[row])!r} both {both} as {name!r}.")


def _spelled_alike(ours: np.ndarray, theirs: np.ndarray, key: str) -> tuple[list[str], list[str]]:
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
    kept = "/".join(name.replace("\\", "/").split("/")[-parts:])
    return kept if ending else posixpath.splitext(kept)[0]
