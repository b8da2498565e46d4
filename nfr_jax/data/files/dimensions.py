"""Finds the embedding among the columns of a table, and parses its numbers."""

import collections
import itertools
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nfr_jax.common.errors import InputError
from nfr_jax.data.files.columns import NAME_IT, NUMBER

# (width, column names): one column of arrays, or numbered columns in order.
Candidate = tuple[int, list[str]]

BARE = (["#1"], ["0"])  # the header of a lone column of numbers
NUMBERED = re.compile(r"(.*?)(\d+)\]?")
_LEAD = 8  # Unless the user names it, the embedding must be this many times as wide as any other.
_ARRAY = re.compile(r"(?s)\s*([\w.]+\()?\[.*[\])]\s*")
_WRAPPING = r"(?:np\.|jnp\.)?(?:[Aa]rray|tensor|float\d+)\(|dtype=[\w.]+|[\[\](){}]"


class BadRow(Exception):
    """A row cannot be parsed. The arguments are its index in the batch, and the problem."""


def candidates(sample: pa.RecordBatch) -> list[Candidate]:
    """The columns of arrays and runs of numbered columns that may be the embedding, widest first.

    Runs are found by name, since the values of an age or a 0/1 label look like a dimension's.
    """
    found, runs = [], collections.defaultdict(list)
    for name, cells in zip(sample.schema.names, sample.columns, strict=True):
        cell = str(cells[0].as_py())
        size = len(NUMBER.findall(cell)) if _ARRAY.fullmatch(cell) else 0
        if name == "embedding" or size > 2 or pa.types.is_nested(cells.type):  # [20, 30] is a class
            found.append((size, [name]))
        elif match := NUMBERED.fullmatch(name):
            runs[match[1]].append((int(match[2]), name))
    found += [(len(run), [name for _, name in sorted(run)]) for run in runs.values() if run[1:]]
    return sorted(found, reverse=True)


def choose(found: list[Candidate], named: str, path: Path) -> Candidate:
    """The candidate with the column `named`, or else the one that is far wider than the rest."""
    if not found:
        raise InputError(f"{path} needs arrays, or a numbered column a dimension: e0, e1, ...")
    chosen = [candidate for candidate in found if named in candidate[1]]
    if not chosen and found[1:] and found[0][0] < _LEAD * found[1][0]:
        one, other = (names[0] for _, names in found[:2])
        raise InputError(f"{path} has vectors at {one!r} and {other!r}. {NAME_IT}")
    width, names = (chosen or found)[0]
    for low, high in itertools.pairwise(filter(None, map(NUMBERED.fullmatch, names))):
        if int(high[2]) != int(low[2]) + 1:
            raise InputError(f"{path}: a dimension is missing between {low[0]!r} and {high[0]!r}.")
    return width, names


def parse(batch: pa.RecordBatch, names: list[str]) -> np.ndarray:
    """The (n, d) values of one column per dimension, or of a column of lists or printed arrays."""
    if len(names) != 1 or names in BARE:
        columns = np.empty((len(names), len(batch)), np.float32)
        for column, name in zip(columns, names, strict=True):
            column[:] = _floats(batch[name], 1, name)
        return columns.T
    cells = getattr(batch[names[0]], "storage", batch[names[0]])  # what an extension type wraps
    if not pa.types.is_nested(cells.type):
        cells = pc.cast(cells, pa.large_string())
        if (row := pc.index(pc.match_substring_regex(cells, r"\.\.\.|…"), True).as_py()) >= 0:
            raise BadRow(row, "is cut short with '...'. Write it with .tolist(), or as .npz")
        bare = pc.replace_substring(pc.replace_substring_regex(cells, _WRAPPING, " "), ",", " ")
        bare = pc.utf8_trim_whitespace(bare)
        cells = pc.ascii_split_whitespace(pc.if_else(pc.equal(bare, ""), None, bare))
    while pa.types.is_nested(cells.type.value_type):  # a batch axis of one
        if (row := pc.index(pc.not_equal(pc.list_value_length(cells), 1), True).as_py()) >= 0:
            raise BadRow(row, "has a matrix in place of one embedding")
        cells = cells.flatten()
    sizes = pc.list_value_length(cells).fill_null(0).to_numpy()
    width = int(np.bincount(sizes).argmax())
    if (odd := np.flatnonzero((sizes != width) | (sizes == 0))).size:
        size = sizes[odd[0]]
        fault = f"has {size} values where most have {width}" if size else "has no embedding"
        raise BadRow(odd[0], fault)
    return _floats(cells.flatten(), width, names[0]).reshape(len(cells), width)


def _floats(cells: pa.Array, per_row: int, name: str, mended: bool = False) -> np.ndarray:
    try:
        return pc.cast(cells, pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        if not mended:
            cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), ",", ".")
            return _floats(pc.replace_substring(cells, "\N{MINUS SIGN}", "-"), per_row, name, True)
        for place, cell in enumerate(cells.fill_null("nan").to_pylist()):
            if not (cell.isascii() and NUMBER.fullmatch(cell)):
                fault = f"has {cell[:40]!r} in {name!r}, which is not a number"
                fault += ". Name labels by position: --columns=subject=#1" * name.startswith("#")
                raise BadRow(place // per_row, fault) from None
        raise
