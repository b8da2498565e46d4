"""CSV and TSV files as spreadsheets and scripts write them."""

import csv
import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nfr_jax.data.files.columns import ROLES, plain_name
from nfr_jax.errors import InputError

_DELIMITERS = "\t;|,"  # The comma is last because it also stands inside numbers and arrays.
_HEAD_LINES = 50
_BLOCK_BYTES = 2**23
_KEYS = frozenset(itertools.chain(*ROLES.values()))

Line = tuple[int, list[str]]  # the line it starts on, counted from 0, and its cells


@dataclasses.dataclass(frozen=True)
class TableStart:
    """Where a table starts and how it is cut."""

    delimiter: str
    names: list[str]
    skip: int  # lines above the first row of data


def read_delimited(path: Path) -> tuple[list[str], Iterator[pa.RecordBatch]]:
    """The column names, and the rows that are not empty, as batches of text."""
    with path.open(encoding="utf-8-sig") as file:
        head = list(itertools.islice(iter(lambda: file.readline(_BLOCK_BYTES), ""), _HEAD_LINES))
    if not any(map(str.strip, head)) or (layout := _find_layout(head)).skip == len(head):
        raise InputError(f"{path} has no rows.")
    return layout.names, _batches(path, layout)


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, with either decimal mark."""
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _find_layout(head: list[str]) -> TableStart:
    readings = {delimiter: _rows(head, delimiter) for delimiter in _DELIMITERS}
    for delimiter, rows in readings.items():
        for line, cells in rows:
            if _filled(cells) > 1 and _KEYS.intersection(map(plain_name, cells)):
                return TableStart(delimiter, cells, line + 1)
    for delimiter, rows in (readings | {" ": _rows(head, " ")}).items():
        wide = [(line, cells) for line, cells in rows if _filled(cells) > 1]
        if 2 * len(wide) > len(rows) and (delimiter != " " or all(map(is_number, wide[0][1]))):
            return _layout_at(delimiter, *wide[0])
    keyed = (row for row in readings[","] if plain_name(row[1][0]) in _KEYS)
    return _layout_at(",", *next(itertools.chain(keyed, readings[","]), (0, [""])))


def _layout_at(delimiter: str, line: int, cells: list[str]) -> TableStart:
    """A row of numbers is data, unless it counts the columns as pandas' default header does."""
    counted = [str(number) for number in range(len(cells) + 1)]
    if all(map(is_number, cells)) and cells not in (counted[:-1], counted[1:]):
        return TableStart(delimiter, counted[:-1], line)
    return TableStart(delimiter, cells, line + 1)


def _rows(lines: list[str], delimiter: str) -> list[Line]:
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


def _batches(path: Path, layout: TableStart) -> Iterator[pa.RecordBatch]:
    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(layout.delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(position) for position in range(len(layout.names))]
    try:
        for batch in pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=layout.skip,
                block_size=_BLOCK_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ):
            yield _without_empty_rows(batch)
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"{path}: the row that starts {row.text[:40]!r} has {row.actual_columns} cells, "
            f"the header has {row.expected_columns}."
        ) from None


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    filled = pa.scalar(False)
    for column in batch.columns:
        filled = pc.or_(filled, pc.not_equal(pc.utf8_trim_whitespace(column), ""))
        if pc.all(filled).as_py():
            return batch
    return batch.filter(filled)
