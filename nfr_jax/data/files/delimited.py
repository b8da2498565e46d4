"""Reads CSV, TSV and similar files, detecting the delimiter and the header line."""

import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, open_csv

from nfr_jax.common.errors import InputError
from nfr_jax.data.files.columns import NUMBER, POSITION, plain_name
from nfr_jax.data.files.listing import IMAGE_NAME

Rows = tuple[list[str], Iterator[pa.RecordBatch]]  # a header, and the rows below it

_DELIMITERS = "\t;|,"  # The comma is last because it also occurs inside numbers and arrays.
_HEAD_LINES = 50
_BLOCK_BYTES = 2**23


def read_delimited(path: Path, known: set[str], text: str = "") -> Rows:
    """The column names, and batches of the non-empty rows.

    Args:
        path: the file.
        known: column names that identify a line as the header.
        text: if given, it is parsed in place of the file's contents.
    """
    with io.StringIO(text) if text else path.open(encoding="utf-8-sig") as file:
        head = list(itertools.islice(iter(lambda: file.readline(_BLOCK_BYTES), ""), _HEAD_LINES))
    mark, lines = _cut(head, known, path.suffix.lower() in (".txt", ".list", ".lst"))
    last = lines[max(lines)]
    first = min(lines)  # Further down, a known name among numbers is only a label such as "person".
    headers = (n for n, cells in lines.items() if n == first or _is_header(cells))
    named = next(([n] for n in headers if _has_name(lines[n], known)), [])
    # Skip title lines, which leave columns empty. A header may leave only the first one empty.
    least = _filled(last[1:]) - (mark == " ")
    tops = (n for n, cells in lines.items() if _filled(cells[1:]) >= least or not _is_header(cells))
    start = named[0] if named else next(tops)
    names, skip = lines[start], start + 1
    if any(map(POSITION.fullmatch, known)) or not (named or _is_header(names)):
        is_path = IMAGE_NAME.fullmatch(names[0]) and "#1" not in known
        names, skip = [f"#{place + 1}" for place in range(len(names))], start
        names[0] = "image" if is_path and names[3:] else names[0]  # a path, then its values
    elif skip >= len(head):
        raise InputError(f"{path} has no rows.")
    elif names[0] == "#" and len(names) == len(last) + 1:  # as in LFW's attributes
        names = names[1:]
    elif mark == " " and len(names) == len(last) - 1 and IMAGE_NAME.fullmatch(last[0]):
        names = ["image", *names]  # as in CelebA's attributes
    if mark == " " and any(line.split() != line[:-1].split(" ") for line in head):
        text = "\n".join(" ".join(line.split()) for line in path.read_text("utf-8-sig").split("\n"))
    source = pa.py_buffer(text.encode()) if text else path
    return [names[0].removeprefix("# "), *names[1:]], _batches(path, source, mark, skip, len(names))


def _cut(head: list[str], known: set[str], is_txt: bool) -> tuple[str, dict[int, list[str]]]:
    """The delimiter, and the cells of each line that it splits, by line number.

    A delimiter that reveals a known column name is preferred, then one that splits most lines.
    """
    text = {number: line for number, line in enumerate(head) if line.strip()} or {len(head): "-"}
    readings = {mark: {n: _cells(line, mark) for n, line in text.items()} for mark in _DELIMITERS}
    spaced = (any if is_txt else all)(map(_is_value, text[max(text)].split()))
    if spaced and not _has_name([text[min(text)]], known) and "[" not in "".join(head):
        readings[" "] = {number: line.split() for number, line in text.items()}
    wide = {mark: {n: c for n, c in readings[mark].items() if _filled(c[1:])} for mark in readings}
    marks = [m for m in wide if any(_has_name(cells, known) for cells in wide[m].values())]
    marks += [m for m in wide if 2 * len(wide[m]) > sum(map(any, readings[m].values()))]
    return (marks[0], wide[marks[0]]) if marks else (",", readings[","])


def _has_name(cells: list[str], known: set[str]) -> bool:
    return not known.isdisjoint(map(plain_name, cells))


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or IMAGE_NAME.fullmatch(cell))


def _is_header(cells: list[str]) -> bool:
    """Whether a row has no numbers or image names, except column numbers such as 0, 1, 2."""
    values = list(filter(_is_value, cells))
    return any(values == [str(first + n) for n in range(len(values))] for first in (0, 1))


def _cells(line: str, mark: str) -> list[str]:
    try:  # Parse one line at a time, so that an unclosed quote cannot absorb later lines.
        return next(csv.reader([line], delimiter=mark, skipinitialspace=True))
    except csv.Error:  # The wrong delimiter makes a long line one cell, past the reader's limit.
        return [line]


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _batches(path: Path, source: Path | pa.Buffer, mark: str, skip: int, width: int) -> Iterator:
    names, ragged = list(map(str, range(width))), []

    def on_ragged(row: InvalidRow) -> str:
        if row.text.replace(mark, "").strip():
            ragged.append(f"the row that starts {row.text[:40]!r} has {row.actual_columns} cells")
        return "error" if ragged else "skip"

    cut = ReadOptions(
        use_threads=False, block_size=_BLOCK_BYTES, skip_rows=skip, column_names=names
    )
    parse = ParseOptions(delimiter=mark, newlines_in_values=True, invalid_row_handler=on_ragged)
    as_text = ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        yield from map(_without_empty_rows, open_csv(source, cut, parse, as_text))
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(f"{path}: {ragged[0]}, the header has {width}.") from None


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    filled = pa.scalar(False)
    for column in batch.columns:
        filled = pc.or_(filled, pc.not_equal(pc.utf8_trim_whitespace(column), ""))
        if pc.all(filled).as_py():
            return batch
    return batch.filter(filled)
