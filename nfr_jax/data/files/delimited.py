"""CSV and TSV files as spreadsheets and scripts write them."""

import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv_reader

from nfr_jax.data.files.columns import POSITION, Naming, is_number, known_names, plain_name
from nfr_jax.data.files.listing import IMAGE_NAME
from nfr_jax.errors import InputError

Rows = tuple[list[str], Iterator[pa.RecordBatch]]  # a header, and the rows below it

_DELIMITERS = "\t;|,"  # The comma is last because it also stands inside numbers and arrays.
_HEAD_LINES = 50
_BLOCK_BYTES = 2**23


class _Start(NamedTuple):
    delimiter: str
    names: list[str]
    skip: int  # lines above the first row of data


def read_delimited(path: Path, naming: Naming, text: str = "") -> Rows:
    """The rows that are not empty, as text. `text`, if given, stands for the file's contents."""
    with io.StringIO(text) if text else path.open(encoding="utf-8-sig") as file:
        head = list(itertools.islice(iter(lambda: file.readline(_BLOCK_BYTES), ""), _HEAD_LINES))
    start = _find_start(head, naming, path.suffix.lower() == ".txt")
    if not any(map(str.strip, head)) or start.skip == len(head):
        raise InputError(f"{path} has no rows.")
    if start.delimiter == " " and any(line.split() != line[:-1].split(" ") for line in head):
        lines = path.read_text("utf-8-sig").splitlines()  # pyarrow cannot cut at runs of spaces
        text = "\n".join(" ".join(line.split()) for line in lines)
    return start.names, _batches(path, pa.py_buffer(text.encode()) if text else path, start)


def _find_start(head: list[str], naming: Naming, is_txt: bool) -> _Start:
    """The first line with a known name, or else the first that a common delimiter cuts."""
    known = known_names(naming)
    readings = {mark: _rows(head, mark) for mark in _DELIMITERS}
    words = [(line, text.split()) for line, text in enumerate(head) if text.strip()]
    if words and (any if is_txt else all)(map(_is_value, words[-1][1])):
        readings[" "] = words
    by_position = any(map(POSITION.fullmatch, known))
    for mark in _DELIMITERS * (not by_position):
        for line, cells in readings[mark]:
            if _filled(cells) > 1 and known.intersection(map(plain_name, cells)):
                return _start_at(mark, line, cells, readings[mark], has_header=True)
    single = [row for row in readings[","] if plain_name(row[1][0]) in known]
    for mark, rows in readings.items():
        wide = [row for row in rows if _filled(row[1]) > 1]
        if 2 * len(wide) > len(rows) and not (single and mark == " "):
            break
    else:
        mark, rows, wide = ",", readings[","], single or readings[","] or [(0, [""])]
    return _start_at(mark, *wide[0], rows, not by_position and _is_header(wide[0][1]))


def _start_at(mark: str, line: int, cells: list[str], rows: list, has_header: bool) -> _Start:
    if not has_header:
        return _Start(mark, [f"#{place + 1}" for place in range(len(cells))], line)
    below = next((row for number, row in rows if number > line), cells)
    if cells[0] == "#" and len(cells) == len(below) + 1:  # as in LFW's attributes
        cells = cells[1:]
    elif mark == " " and len(cells) == len(below) - 1 and IMAGE_NAME.fullmatch(below[0]):
        cells = ["image", *cells]  # as in CelebA's attributes
    return _Start(mark, [cells[0].removeprefix("# "), *cells[1:]], line + 1)


def _is_value(cell: str) -> bool:
    return is_number(cell) or bool(IMAGE_NAME.fullmatch(cell))


def _is_header(cells: list[str]) -> bool:
    """A row with numbers or images is data, unless the numbers count columns as pandas does."""
    values = list(filter(_is_value, cells))
    counted = [str(number) for number in range(len(values) + 1)]
    return values in (counted[:-1], counted[1:])


def _rows(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    # Line by line, so that a quote which the head leaves open swallows nothing.
    rows = (_cells(line, delimiter) for line in lines)
    return [(line, cells) for line, cells in enumerate(rows) if _filled(cells)]


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # The wrong delimiter makes a long line one cell, past the reader's limit.
        return [line]


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _batches(path: Path, source: Path | pa.Buffer, start: _Start) -> Iterator[pa.RecordBatch]:
    names, ragged = list(map(str, range(len(start.names)))), []

    def on_ragged(row: csv_reader.InvalidRow) -> str:
        if row.text.replace(start.delimiter, "").strip():
            ragged.append(f"the row that starts {row.text[:40]!r} has {row.actual_columns} cells")
        return "error" if ragged else "skip"

    reading = csv_reader.ReadOptions(
        use_threads=False, block_size=_BLOCK_BYTES, skip_rows=start.skip, column_names=names
    )
    parsing = csv_reader.ParseOptions(delimiter=start.delimiter, newlines_in_values=True)
    parsing.invalid_row_handler = on_ragged
    as_text = csv_reader.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        yield from map(_without_empty_rows, csv_reader.open_csv(source, reading, parsing, as_text))
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(f"{path}: {ragged[0]}, the header has {len(names)}.") from None


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    filled = pa.scalar(False)
    for column in batch.columns:
        filled = pc.or_(filled, pc.not_equal(pc.utf8_trim_whitespace(column), ""))
        if pc.all(filled).as_py():
            return batch
    return batch.filter(filled)
