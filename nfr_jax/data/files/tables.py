"""Reads tables of embeddings or labels in batches, so that their full text is never in memory."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from nfr_jax.common.errors import InputError, reading
from nfr_jax.common.limits import MAX_DOCUMENT, MAX_LABEL, check_size
from nfr_jax.common.parallel import prefetched
from nfr_jax.data.files import columns, dimensions
from nfr_jax.data.files.columns import Contents, Naming, as_cells, plain_name
from nfr_jax.data.files.delimited import Rows, read_delimited

_INDEX = re.compile(r"|index|level_0|unnamed:_[\d.]+|__index_level_\d+__")


def read_table(path: Path, naming: Naming, width: int = 0) -> Contents:
    """Reads a table of embeddings or, if `width` is given, a table of labels.

    `width` is that of the embeddings which the labels describe. Any vectors in a label table are
    ignored, and its index column is kept, for use as a join key.
    """
    named = plain_name(naming.get("embedding", ""))
    # Do not rename it, or it would leave its numbered run.
    if dimensions.NUMBERED.fullmatch(named):
        naming = {new: old for new, old in naming.items() if new != "embedding"}
    else:
        named = "embedding"
    with reading(path, "a table"):
        header, rows = _open(path, naming)
        if (first := next(rows := filter(len, rows), None)) is None:
            raise InputError(f"{path} has no rows.")
        if _INDEX.fullmatch(plain_name(header[0])) and "index" not in map(plain_name, header):
            header[0] = "index"  # so that it can be named, or be a key
        names = columns.standard_names(header, path, naming)
        batches = (batch.rename_columns(names) for batch in itertools.chain([first], rows))
        labels = [name for name in names if not _INDEX.fullmatch(name)]
        if not width and labels in dimensions.BARE:  # one vector, with a value per line
            return _read(batches, labels, [], path)[0].T, {}, header
        found, chosen = dimensions.candidates(first.rename_columns(names)), list[str]()
        if not width:
            width, chosen = dimensions.choose(found, named, path)
        elif "index" in names:
            labels.append("index")
        vectors = {name for size, run in found if size >= width or len(run) == 1 for name in run}
        labels = [name for name in labels if name not in vectors]
        values, cells = _read(batches, chosen, labels, path)
        return values, cells, header


def _open(path: Path, naming: Naming) -> Rows:
    suffix, known = path.suffix.lower(), set(columns.renames(naming)).union(*columns.ROLES.values())
    if suffix in (".json", ".jsonl", ".xlsx", ".xls", ".ods"):
        from nfr_jax.data.files.documents import read_excel, read_json  # pandas is slow to import

        check_size(path, size=path.stat().st_size, limit=MAX_DOCUMENT)
        return (read_json if "json" in suffix else read_excel)(path, known, naming)
    check_size(path, size=path.stat().st_size)
    if suffix != ".parquet":
        return read_delimited(path, known)
    file = pyarrow.parquet.ParquetFile(path)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_size(path, size=sum(g.total_byte_size for g in groups), rows=file.metadata.num_rows)
    return file.schema_arrow.names, file.iter_batches(batch_size=2**14)


def _read(rows: Iterator, names: list[str], labels: list[str], path: Path) -> tuple:
    """The embedding in the columns `names`, and a dict of the columns `labels`."""
    blocks, parts, count = [], [], 0
    for batch in prefetched(rows):
        try:
            blocks.append(dimensions.parse(batch, names))
            parts.append([as_cells(_cells(batch, n)) for n in labels])
            if (width := blocks[-1].shape[1]) != (usual := blocks[0].shape[1]):
                raise dimensions.BadRow(0, f"has {width} values where the first has {usual}")
        except dimensions.BadRow as bad:
            row, fault = count + bad.args[0] + 1, bad.args[1]
            raise InputError(f"{path}: row {row} (counted from 1) {fault}.") from None
        count += len(batch)
        check_size(path, size=4 * count * width, rows=count)
    values = np.concatenate(blocks, out=np.empty((count, width), np.float32))
    with np.errstate(all="ignore"):  # Rows that are not finite are refused later, by number.
        gap = np.abs(values[:-1].sum(0) - values[-1]).max(initial=0)
    if count > 3 and width > 1 and gap < np.abs(values[-1]).max() / 100:
        raise InputError(f"{path}: the last row is the total of the others. Remove it.")
    return values, dict(zip(labels, map(np.concatenate, zip(*parts, strict=True)), strict=True))


def _cells(batch: pa.RecordBatch, name: str) -> np.ndarray:
    if pa.types.is_floating(batch[name].type):
        return batch[name].to_numpy(zero_copy_only=False)
    text = pc.cast(batch[name], pa.string()).fill_null("")
    if (row := pc.index(pc.greater(pc.utf8_length(text), MAX_LABEL), True).as_py()) >= 0:
        raise dimensions.BadRow(row, f"has over {MAX_LABEL} characters in the label {name!r}")
    return np.array(text.to_pylist(), str)
