"""Finds the embedding among the columns of a table, and parses its numbers."""

import collections
import itertools
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nfr_jax.data.files.columns import choose_embedding, is_number
from nfr_jax.errors import InputError

Refusal = Callable[[int, str], InputError]  # from a row of the batch and what is wrong with it
Candidate = tuple[int, list[str]]  # a width, and one column of arrays or a numbered run in order

NUMBERED = re.compile(r"(.*?)(\d+)\]?")
_LEAD = 8  # An embedding that nobody named must be this many times as wide as any rival.
_WRAPPING = r"(?:np\.|jnp\.)?(?:[Aa]rray|tensor|float\d+)\(|dtype=[\w.]+|[\[\](){}]"


def candidates(sample: pa.RecordBatch) -> list[Candidate]:
    """Widest first. Names decide, since by its values an age or a 0/1 label is like a dimension."""
    found, runs = [], collections.defaultdict(list)
    for name, cells in zip(sample.schema.names, sample.columns, strict=True):
        cell = str(cells[0].as_py())
        words = re.sub(f"{_WRAPPING}|[,']", " ", cell).split() if "[" in cell else []
        if name == "embedding" or sum(map(is_number, words)) > 1:
            found.append((len(words), [name]))
        elif match := NUMBERED.fullmatch(name):
            runs[match[1]].append((int(match[2]), name))
    found += [(len(run), [name for _, name in sorted(run)]) for run in runs.values() if run[1:]]
    return sorted(found, reverse=True)


def choose(found: list[Candidate], named: str, header: list[str], path: Path) -> Candidate:
    """The candidate with the column `named`, or else the one that is far wider than the rest."""
    chosen = [candidate for candidate in found if named in candidate[1]]
    if not found:
        fault = "has no column of arrays, and no numbered column a dimension such as e0, e1, ..."
        raise InputError(f"{path} {fault} Its header starts: {', '.join(header[:6])[:100]}.")
    if not chosen and found[1:] and found[0][0] < _LEAD * found[1][0]:
        raise choose_embedding(path, f"has vectors at {found[0][1][0]!r} and {found[1][1][0]!r}")
    width, names = (chosen or found)[0]
    numbered = [(int(match[2]), match[0]) for match in map(NUMBERED.fullmatch, names) if match]
    for (low, before), (high, after) in itertools.pairwise(numbered):
        if high != low + 1:
            raise InputError(f"{path}: a dimension is missing between {before!r} and {after!r}.")
    return width, names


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
