"""Adience (Eidinger, Enbar and Hassner 2014), from the user's copy."""

import collections
import csv
import dataclasses
import re
from collections.abc import Iterator

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError
from nfr_jax.data.builder import Example, FaceBuilder
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files.listing import Entry
from nfr_jax.data.photos import Photos

AGES = ((0, 2), (4, 6), (8, 12), (15, 20), (25, 32), (38, 43), (48, 53), (60, 100))
_GENDERS = {"f": "female", "m": "male"}
_FOLD = re.compile(r"(?:.*/)?(fold_\d_data\.txt)")
_COLUMNS = ("user_id", "original_image", "face_id", "age", "gender")
_PREFIXES = ("landmark_aligned_face", "coarse_tilt_aligned_face")  # in order of preference


class Adience(FaceBuilder):
    """The rows of Adience's fold files, with ages and genders as they are written there."""

    LABELS = ("age", "gender")
    ARCHIVES = "aligned|faces"
    ADVICE = (
        "Get Adience from talhassner.github.io/home/projects/Adience/Adience-data.html and put "
        "fold_0_data.txt to fold_4_data.txt and aligned.tar.gz (or faces.tar.gz) in {path}."
    )

    def folds(self) -> dict[str, Entry]:
        return {match[1]: entry for entry in self.files if (match := _FOLD.fullmatch(entry.name))}

    def examples(self) -> Iterator[Example]:
        images = {"/".join(e.name.split("/")[-2:]): e for e in self.files if e.is_image}
        for fold in self.folds().values():
            for user, original, face, age, gender in _rows(fold):
                names = [f"{user}/{prefix}.{face}.{original}" for prefix in _PREFIXES]
                name = next(filter(images.__contains__, names), names[0])
                entry = dataclasses.replace(images.get(name, Entry(name, "")), name=name)
                yield entry, {"subject": face, "age": age, "gender": gender}


def load(config: ConfigDict) -> Dataset:
    builder = Adience(config.data.path or "data/adience")
    photos = with_classes(builder.photos())
    if not any(entry.file for entry in photos.entries):
        raise builder.missing()
    if (folds := len(builder.folds())) < 5:
        photos = photos.with_columns({}, f"Only {folds} of the 5 fold files were found.")
    present = photos.without(["" if entry.file else "is missing" for entry in photos.entries])
    return present.to_dataset(config, centred=True)


def with_classes(photos: Photos) -> Photos:
    """Drops repeated rows, maps the labels to classes, and counts every odd one in the notes."""
    images = photos.columns["image"]
    first = np.r_[True, images[1:] != images[:-1]]
    photos = photos.take(first)
    ages, genders = photos.columns["age"].tolist(), photos.columns["gender"].tolist()
    odd = [age for age in ages if age not in map(str, AGES)]
    counts = {
        "Repeated rows, dropped": ["repeats"] * int(np.sum(~first)),
        "Odd ages, put in the one range that they touch": [age for age in odd if age_class(age)],
        "Ages left unknown": [age for age in odd if not age_class(age)],
        "Genders left unknown": [gender for gender in genders if gender not in _GENDERS],
    }
    columns = {
        "age": np.array([age_class(age) for age in ages]),
        "gender": np.array([_GENDERS.get(gender, "") for gender in genders]),
    }
    return photos.with_columns(columns, *(_note(*item) for item in counts.items() if item[1]))


def age_class(age: str) -> str:
    """The standard range that an age or age range overlaps, or "" unless there is exactly one."""
    years = [int(number) for number in re.findall(r"\d+", age)]
    if not years:
        return ""
    # An older copy writes (25, 23) for (25, 32); taken as 23 to 25 it touches that range alone.
    touched = [f"{low}-{high}" for low, high in AGES if low <= max(years) and min(years) <= high]
    return touched[0] if len(touched) == 1 else ""


def _note(what: str, values: list[str]) -> str:
    counts = collections.Counter(values).most_common()
    detail = ", ".join(f"{count:,} × {value or 'none'}" for value, count in counts)
    return f"{what}: {len(values):,} rows ({detail})."


def _rows(fold: Entry) -> Iterator[list[str]]:
    table = csv.DictReader(fold.text().splitlines(), delimiter="\t", restval="")
    if absent := [name for name in _COLUMNS if name not in (table.fieldnames or ())]:
        raise InputError(
            f"{fold.file} is not an Adience fold file: it has no column {absent[0]!r}."
        )
    for row in table:
        cells = [row[name].strip() for name in _COLUMNS]
        if all(cells[:3]):
            yield cells
        elif any(cells):
            raise InputError(f"{fold.file}: line {table.line_num} names no image.")
