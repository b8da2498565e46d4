"""Tables of embeddings or labels, read a batch at a time so that their text is never all held."""

import functools
import itertools
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from nfr_jax.data.files import dimensions
from nfr_jax.data.files.columns import Columns, standard_names, tidy
from nfr_jax.data.files.delimited import read_delimited
from nfr_jax.data.files.limits import MAX_LABEL, check_size
from nfr_jax.errors import InputError, reading

_UNNAMED = ["0"]  # the header of a bare column of numbers
_INDEX = re.compile(r"|index|level_0|unnamed:_[\d.]+|__index_level_\d+__")


def read_embedding_table(path: Path) -> tuple[np.ndarray, Columns]:
    """The (n, d) values of a table, and its other columns."""
    with reading(path, "a table"):
        first, batches = _open(path)
        names = dimensions.dimension_columns(first, path)
        if first.schema.names == _UNNAMED:  # one vector, a value a line
            return _read(batches, _UNNAMED, [], path)[0].T, {}
        if not names:
            raise InputError(
                f"{path} needs an 'embedding' column, or a numbered column a dimension such as "
                f"e0, e1, ... Its header starts: {', '.join(first.schema.names[:6])[:100]}."
            )
        dimensions.check_no_gap(names, path)
        return _read(batches, names, _label_names(first, names), path)


def read_label_table(path: Path, width: int) -> Columns:
    """The columns of a table, less any embedding of `width` values or more that it carries."""
    with reading(path, "a table"):
        first, batches = _open(path)
        ignored = ["embedding"]
        for candidate in dimensions.candidates(first):
            if candidate.fractional and candidate.width >= width:
                ignored += candidate.names
        if not (labels := _label_names(first, ignored)):
            raise InputError(f"{path} has no column of labels.")
        return _read(batches, [], labels, path)[1]


def _open(path: Path) -> tuple[pa.RecordBatch, Iterator[pa.RecordBatch]]:
    """The first batch, and all batches, under standard names and without index columns."""
    check_size(path, size=path.stat().st_size)
    header, raw = _read_parquet(path) if path.suffix.lower() == ".parquet" else read_delimited(path)
    names = standard_names(header, path)
    kept = {position: name for position, name in enumerate(names) if not _INDEX.fullmatch(name)}
    batches = (
        batch.select(list(kept)).rename_columns(list(kept.values())) for batch in raw if len(batch)
    )
    if (first := next(batches, None)) is None:
        raise InputError(f"{path} has no rows.")
    return first, itertools.chain([first], batches)


def _read_parquet(path: Path) -> tuple[list[str], Iterator[pa.RecordBatch]]:
    file = pyarrow.parquet.ParquetFile(path)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_size(path, size=sum(g.total_byte_size for g in groups), rows=file.metadata.num_rows)
    return file.schema_arrow.names, file.iter_batches(batch_size=2**14)


def _label_names(batch: pa.RecordBatch, taken: list[str]) -> list[str]:
    flat = (field.name for field in batch.schema if not pa.types.is_nested(field.type))
    return list(itertools.filterfalse(set(taken).__contains__, flat))


def _read(
    batches: Iterator[pa.RecordBatch], names: list[str], labels: list[str], path: Path
) -> tuple[np.ndarray, Columns]:
    blocks: list[np.ndarray] = []
    parts: dict[str, list[np.ndarray]] = {name: [] for name in labels}
    rows = 0
    for batch in _one_ahead(batches):
        refuse = functools.partial(_refusal, path, rows)
        if len(names) == 1 and names != _UNNAMED:
            blocks.append(dimensions.parse_arrays(batch[names[0]], refuse))
        else:
            blocks.append(dimensions.parse_columns(batch, names, refuse))
        if (width := blocks[-1].shape[1]) != blocks[0].shape[1]:
            raise refuse(0, f"has {width} values where the first has {blocks[0].shape[1]}")
        for name in labels:
            parts[name].append(tidy(name, _labels(batch[name], name, refuse)))
        rows += len(batch)
        check_size(path, size=4 * rows * width, rows=rows)
    values = np.concatenate(blocks, out=np.empty((rows, width), np.float32))
    return values, {name: np.concatenate(part) for name, part in parts.items()}


def _one_ahead(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Cuts the next batch on another core while the caller converts this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _labels(cells: pa.Array, name: str, refuse: dimensions.Refusal) -> np.ndarray:
    if pa.types.is_floating(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    text = pc.cast(cells, pa.string()).fill_null("")
    if (row := pc.index(pc.greater(pc.utf8_length(text), MAX_LABEL), True).as_py()) >= 0:
        raise refuse(row, f"has over {MAX_LABEL} characters in {name!r}, too many for a label")
    return np.array(text.to_pylist(), str)


def _refusal(path: Path, offset: int, row: int, fault: str) -> InputError:
    return InputError(f"{path}: row {offset + row + 1} (counted from 1) {fault}.")
