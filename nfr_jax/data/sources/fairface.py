"""FairFace (Kärkkäinen and Joo 2021), from the user's copy. It has no identity labels."""

import dataclasses
import re

from ml_collections import ConfigDict

from nfr_jax.data.dataset import Dataset, respelled
from nfr_jax.data.files.listing import Entry
from nfr_jax.data.layouts import load_layout, unlabelled, with_tables
from nfr_jax.data.photos import Photos

_LABELS = ("gender", "race", "age")
_IMAGE = re.compile(r"(?:.*/)?((?:train|val)/\d+\.jpg)")
_TABLE = re.compile(r"(?:.*/)?fairface_label_(train|val)\.csv")
# A spreadsheet takes two of the age classes for dates, and writes them as 03-Sep or Oct-19.
_DATES = {"3-9": r"\b(sep|mar|0?3\W0?9|0?9\W0?3)\b", "10-19": r"\b(oct|10)\b"}
_ADVICE = (
    "Get FairFace from github.com/joojs/fairface and put fairface_label_train.csv, "
    "fairface_label_val.csv and the photos' zip file, or its train and val folders, in {path}."
)


def load(config: ConfigDict) -> Dataset:
    return load_layout(config, "fairface", find, r"fairface[\w-]*", _ADVICE)


def find(files: list[Entry]) -> Photos | None:
    """The photos of `train` and `val`, with the labels of their two tables."""
    tables = {match[1]: entry for entry in files if (match := _TABLE.fullmatch(entry.name))}
    if not tables or not (photos := unlabelled(files, _IMAGE, centred=True)):
        return None
    photos = with_tables(photos, tables.values(), {}, _LABELS)
    columns = {name: photos.columns[name] for name in ("image", "subject", *_LABELS)}
    return dataclasses.replace(photos, columns=columns | {"age": respelled(columns["age"], _age)})


def _age(label: str) -> str:
    return next((age for age, date in _DATES.items() if re.search(date, label)), label)
