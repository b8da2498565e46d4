"""JSON, JSON Lines and Excel files, which are read whole."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from nfr_jax.common.errors import InputError
from nfr_jax.data.files.columns import NUMBER, Naming, plain_name
from nfr_jax.data.files.delimited import Rows, read_delimited
from nfr_jax.data.files.listing import IMAGE_NAME

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # as in a CSV
# Keys that hold the rows, and are nobody's name.
_WRAPPER = re.compile(
    r"(?i).*(result|response|data|face|item|record|row|people|person|user|entrie|prediction|output"
    r"|embedding|encoding|descriptor|vector|feature|payload|detection|representation|^hit|^body)s?"
)


def read_json(path: Path, known: set[str], naming: Naming) -> Rows:
    """Reads JSON or JSON Lines as a table, with a row per vector and the labels around it."""
    text = path.read_text("utf-8-sig").rstrip()
    if path.suffix.lower() == ".jsonl":  # As one list, so that an error names its true line.
        text = "[" + "\n".join(line.strip() and f"{line}," for line in text.split("\n"))[:-1] + "]"
    data = _DECODER.decode(text)
    if key := naming.get("rows"):
        if not isinstance(data, dict) or key not in data:
            raise InputError(f"{path} has no key {key!r} at its top.")
        data = data[key]
    records = _records(data, "embedding", known)
    batch = pa.RecordBatch.from_struct_array(pa.array(records or [{}], from_pandas=True))
    return batch.schema.names, iter([batch])


def read_excel(path: Path, known: set[str], naming: Naming) -> Rows:
    """Reads the sheet named in `naming`, or the only non-empty one, as if it were a CSV file."""
    sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="calamine")
    filled = [name for name, sheet in sheets.items() if sheet.size]
    if (name := naming.get("sheet", filled[0] if len(filled) == 1 else "")) not in filled:
        raise InputError(f"{path} has the sheets {filled}. Choose with --columns=sheet=NAME.")
    return read_delimited(path, known, sheets[name].to_csv(sep="\t", header=False, index=False))


def _records(node: Any, name: str, known: set[str], keyed: bool = True) -> list[dict]:
    """The flat records under `node`, whose key is `name`. If `keyed`, its keys may be people."""
    if _is_vector(node) or node is None:
        return [{name: node}]
    if not isinstance(node, list | dict):
        return [{"label": node}]
    if isinstance(node, list) and len(node) == 2 and _is_names(node) and isinstance(node[1], list):
        return [{"subject": node[0]} | one for one in _records(node[1], name, known, False)]
    if isinstance(node, list):
        return [one for item in node or [None] for one in _records(item, name, known, False)]
    nested = {key: value for key, value in node.items() if isinstance(value, list | dict)}
    scalars = {key: value for key, value in node.items() if key not in nested}
    named = not known.isdisjoint(map(plain_name, node))
    names = any(isinstance(value, list) and _is_names(value) for value in nested.values())
    is_table = (named or names) and len(nested) > 1 and len(set(map(len, nested.values()))) == 1
    if keyed and is_table and not all(map(_is_vector, nested.values())):  # an object of columns
        table = pd.DataFrame(nested, dtype=object).to_dict("records")
        return _records([scalars | row for row in table], name, known)
    wrapped = named or (nested and (scalars or any(map(_WRAPPER.fullmatch, nested))))
    if (images := all(map(IMAGE_NAME.fullmatch, node))) or (keyed and not wrapped):
        role = "image" if images else "subject"
        found = ((key, _records(value, "embedding", known, False)) for key, value in node.items())
        return [{role: key} | one for key, records in found for one in records]
    # A record. Its widest vectors give the rows, and all else describes each of them.
    keyed = keyed and not known.intersection(map(plain_name, scalars))
    parts = {
        key: _records(value, key, known, keyed and bool(_WRAPPER.fullmatch(key)))
        for key, value in nested.items()
    }
    main = max(parts, key=lambda key: _width(parts[key]), default=None)
    rows = parts.pop(main) if main is not None and _width(parts[main]) else [{}]
    for key, (first, *others) in ((key, part) for key, part in parts.items() if part):
        if _is_vector(nested[key]):
            scalars[key] = nested[key]
        elif isinstance(nested[key], dict) and not others:
            scalars |= {
                one if plain_name(one) in known | {"name"} else f"{key}_{one}": first[one]
                for one in first
            }
    return [scalars | row for row in rows]


def _width(records: list[dict]) -> int:
    return max(
        (len(one) for row in records[:9] for one in row.values() if _is_vector(one)), default=0
    )


def _is_vector(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, str) and bool(NUMBER.fullmatch(first))


def _is_names(values: list) -> bool:
    return bool(values) and isinstance(values[0], str) and not _is_vector(values)
