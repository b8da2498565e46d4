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
from nfr_jax.data.files.columns import Contents, Naming, plain_name, standard_names, tidy
from nfr_jax.data.files.delimited import Rows, read_delimited
from nfr_jax.data.files.limits import MAX_DOCUMENT, MAX_LABEL, check_size
from nfr_jax.errors import InputError, reading

_JSON, _EXCEL = (".json", ".jsonl"), (".xlsx", ".xls", ".ods")
_INDEX = re.compile(r"|index|level_0|unnamed:_[\d.]+|__index_level_\d+__")


def read_table(path: Path, naming: Naming, width: int = 0) -> Contents:
    """A table of embeddings, or with `width` a table of labels for embeddings that wide.

    Labels keep their spelling and a label table its index, since either may be the key of a join.
    """
    named = plain_name(naming.get("embedding", ""))
    if dimensions.NUMBERED.fullmatch(named):  # It stays a member of its run.
        naming = {new: old for new, old in naming.items() if new != "embedding"}
    else:
        named = "embedding"
    with reading(path, "a table"):
        header, rows = _open(path, naming)
        if _INDEX.fullmatch(plain_name(header[0])) and "index" not in map(plain_name, header):
            header[0] = "index"  # so that it can be named, or be a key
        names = standard_names(header, path, naming)
        if (first := next(filled := filter(len, rows), None)) is None:
            raise InputError(f"{path} has no rows.")
        batches = (batch.rename_columns(names) for batch in itertools.chain([first], filled))
        found, chosen = dimensions.candidates(first.rename_columns(names)), []
        labels = [name for name in names if not _INDEX.fullmatch(name)]
        if not width and labels in (["#1"], ["0"]):  # one vector, a value a line
            return Contents(_read(batches, labels, [], path, False).values.T, {}, header)
        if not width:
            width, chosen = dimensions.choose(found, named, header, path)
        elif "index" in names:
            labels.append("index")
        taken = {name for size, run in found if size >= width or not run[1:] for name in run}
        taken |= {
            names[i] for i, field in enumerate(first.schema) if pa.types.is_nested(field.type)
        }
        labels = [name for name in labels if name not in taken]
        return _read(batches, chosen, labels, path, len(chosen) == 1)._replace(header=header)


def _open(path: Path, naming: Naming) -> Rows:
    check_size(path, size=path.stat().st_size)
    if (suffix := path.suffix.lower()) in _JSON + _EXCEL:
        from nfr_jax.data.files.documents import read_excel, read_json  # pandas is slow to import

        check_size(path, size=path.stat().st_size, limit=MAX_DOCUMENT)
        return (read_json if suffix in _JSON else read_excel)(path, naming)
    if suffix != ".parquet":
        return read_delimited(path, naming)
    file = pyarrow.parquet.ParquetFile(path)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_size(path, size=sum(g.total_byte_size for g in groups), rows=file.metadata.num_rows)
    return file.schema_arrow.names, file.iter_batches(batch_size=2**14)


def _read(
    batches: Iterator[pa.RecordBatch], names: list[str], labels: list[str], path: Path, arrays: bool
) -> Contents:
    blocks: list[np.ndarray] = []
    parts: dict[str, list[np.ndarray]] = {name: [] for name in labels}
    rows = 0
    for batch in _one_ahead(batches):
        refuse = functools.partial(_refusal, path, rows)
        if arrays:
            blocks.append(dimensions.parse_arrays(batch[names[0]], refuse))
        else:
            blocks.append(dimensions.parse_columns(batch, names, refuse))
        if (width := blocks[-1].shape[1]) != blocks[0].shape[1]:
            raise refuse(0, f"has {width} values where the first has {blocks[0].shape[1]}")
        for name in labels:
            cells = _labels(batch[name], name, refuse)
            parts[name].append(tidy(name if names else "subject", cells))
        rows += len(batch)
        check_size(path, size=4 * rows * width, rows=rows)
    values = np.concatenate(blocks, out=np.empty((rows, width), np.float32))
    return Contents(values, {name: np.concatenate(part) for name, part in parts.items()})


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
