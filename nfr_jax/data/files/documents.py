"""JSON, JSON Lines and Excel files, which are read whole."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nfr_jax.common.errors import InputError
from nfr_jax.data.files.columns import NUMBER, Naming, plain_name
from nfr_jax.data.files.delimited import Rows, read_delimited
from nfr_jax.data.files.listing import IMAGE_NAME

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # as in a CSV


def read_json(path: Path, known: set[str]) -> Rows:
    """Reads JSON or JSON Lines as a table.

    The data may be a list of records or vectors, an object of columns, or an object that maps each
    person or image to its records or vectors.
    """
    text = path.read_text("utf-8-sig").rstrip()
    if path.suffix.lower() == ".jsonl":  # As one list, so that an error names its true line.
        text = "[" + "\n".join(line.strip() and f"{line}," for line in text.split("\n"))[:-1] + "]"
    data = _DECODER.decode(text)
    if isinstance(data, list):
        records = _records(data)
    elif known & set(map(plain_name, data)) or any(map(_is_names, data.values())):
        bare = len(data) == 1 and len(_records(*data.values())) == 1  # {"embedding": [1, 2]}
        one_row = bare or not all(isinstance(value, list | dict) for value in data.values())
        records = [data] if one_row else pd.DataFrame(data, dtype=object).to_dict("records")
    else:
        key = "image" if all(map(IMAGE_NAME.fullmatch, data)) else "subject"
        records = [{key: name} | record for name in data for record in _records(data[name])]
    batch = pa.RecordBatch.from_struct_array(pa.array(records or [{}], from_pandas=True))
    return batch.schema.names, iter([batch])


def read_excel(path: Path, known: set[str], naming: Naming) -> Rows:
    """Reads the sheet named in `naming`, or the only non-empty one, as if it were a CSV file."""
    sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="calamine")
    filled = [name for name, sheet in sheets.items() if sheet.size]
    if (name := naming.get("sheet", filled[0] if len(filled) == 1 else "")) not in filled:
        raise InputError(f"{path} has the sheets {filled}. Choose with --columns=sheet=NAME.")
    return read_delimited(path, known, sheets[name].to_csv(sep="\t", header=False, index=False))


def _records(value: object) -> list[dict]:
    if not isinstance(value, list) or (value and NUMBER.fullmatch(str(value[0]))):
        value = [value]
    name = "label" if _is_names(value) else "embedding"
    return [item if isinstance(item, dict) else {name: item} for item in value or [None]]


def _is_names(value: object) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, str) and not NUMBER.fullmatch(first)
