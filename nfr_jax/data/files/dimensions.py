"""Finds the embedding among the columns of a table, and parses its numbers."""

import collections
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nfr_jax.data.files.delimited import is_number
from nfr_jax.errors import InputError

Refusal = Callable[[int, str], InputError]  # from a row of the batch and what is wrong with it

_NUMBERED = re.compile(r"(.*?)(\d+)\]?")
_SAMPLE_ROWS = 20
_WRAPPING = r"(?:np\.|jnp\.)?(?:[Aa]rray|tensor|float\d+)\(|dtype=[\w.]+|[\[\](){}]"


class Candidate(NamedTuple):
    """Columns that could be the embedding: one of arrays, or a numbered run in order."""

    width: int
    fractional: bool
    names: list[str]

    def __str__(self) -> str:
        return " to ".join(map(repr, dict.fromkeys([self.names[0], self.names[-1]])))


def candidates(sample: pa.RecordBatch) -> list[Candidate]:
    """Widest first. Names decide, since by its values an age or a 0/1 label is like a dimension."""
    names = sample.schema.names
    found = [
        Candidate(len(run), _fractional(numbers), run)
        for run in _numbered_runs(names)
        if (numbers := _numbers(_first_cells(sample, run[:64])))
    ]
    for name in set(names).difference(*(run.names for run in found)):
        if "[" in (cell := str(sample[name][0].as_py())):
            numbers = _numbers(re.sub(f"{_WRAPPING}|,", " ", cell).split())
            found += [Candidate(len(numbers), _fractional(numbers), [name])] * (len(numbers) > 1)
    return sorted(found, reverse=True)


def dimension_columns(sample: pa.RecordBatch, path: Path) -> list[str]:
    """The `embedding` column, or else the one candidate that has no serious rival."""
    if "embedding" in sample.schema.names:
        return ["embedding"]
    if not (found := candidates(sample)):
        return []
    best, *rivals = found
    for rival in rivals:
        # Whole numbers are likelier labels than fractions are, unless there are very many.
        lead = {1: 1, 0: 4, -1: 32}[best.fractional - rival.fractional]
        if best.width < lead * rival.width:
            raise InputError(
                f"{path}: the embedding could be {best} or {rival}. "
                "Rename or remove the columns that are not dimensions."
            )
    return best.names


def check_no_gap(run: list[str], path: Path) -> None:
    """Refuses numbered columns that skip a number: a dimension was lost or misnamed."""
    for before, after in zip(run, run[1:], strict=False):
        if _split(after)[1] != _split(before)[1] + 1:
            raise InputError(f"{path}: a dimension is missing between {before!r} and {after!r}.")


def parse_columns(batch: pa.RecordBatch, names: list[str], refuse: Refusal) -> np.ndarray:
    """The (n, d) values of a column a dimension."""
    columns = np.empty((len(names), len(batch)), np.float32)
    for column, name in zip(columns, names, strict=True):
        column[:] = _floats(batch[name], 1, refuse, name)
    return columns.T


def parse_arrays(cells: pa.Array, refuse: Refusal) -> np.ndarray:
    """The (n, d) values of a column of lists, or of arrays printed as text."""
    if isinstance(cells, pa.ExtensionArray):
        cells = cells.storage
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        cells = _split_printed(cells, refuse)
    lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
    width = int(np.bincount(lengths).argmax())
    if (odd := np.flatnonzero((lengths != width) | (lengths == 0))).size:
        length = lengths[odd[0]]
        fault = f"has {length} values where most have {width}" if length else "has no embedding"
        raise refuse(odd[0], fault)
    return _floats(cells.flatten(), width, refuse, "embedding").reshape(len(cells), width)


def _split(name: str) -> tuple[str, int]:
    match = _NUMBERED.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, -1)


def _numbered_runs(names: list[str]) -> list[list[str]]:
    runs = collections.defaultdict(list)
    for name in sorted(filter(_NUMBERED.fullmatch, names), key=_split):
        runs[_split(name)[0]].append(name)
    return [run for run in runs.values() if len(run) > 1]


def _first_cells(sample: pa.RecordBatch, names: list[str]) -> list[str]:
    return [str(cell) for name in names for cell in sample[name][:_SAMPLE_ROWS].to_pylist()]


def _numbers(cells: list[str]) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in cells if is_number(cell)]


def _fractional(numbers: list[float]) -> bool:
    return any(number % 1 > 0 for number in numbers)


def _split_printed(cells: pa.Array, refuse: Refusal) -> pa.Array:
    if (row := pc.index(pc.match_substring_regex(cells, r"\.\.\.|…"), True).as_py()) >= 0:
        raise refuse(row, "is cut short with '...'. Write embeddings with .tolist(), or as .npz")
    bare = pc.replace_substring(pc.replace_substring_regex(cells, _WRAPPING, " "), ",", " ")
    bare = pc.utf8_trim_whitespace(bare)
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(bare, ""), None, bare))


def _floats(cells: pa.Array, per_row: int, refuse: Refusal, name: str) -> np.ndarray:
    try:
        return _cast(cells)
    except pa.ArrowInvalid:
        cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), ",", ".")
        cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    try:
        return _cast(cells)
    except pa.ArrowInvalid:
        for position, cell in enumerate(cells.to_pylist()):
            if cell is not None and not is_number(cell):
                fault = f"has {cell[:40]!r} in {name!r}, which is not a number"
                raise refuse(position // per_row, fault) from None
        raise


def _cast(cells: pa.Array) -> np.ndarray:
    return pc.cast(cells, pa.float32(), safe=False).to_numpy(zero_copy_only=False)
