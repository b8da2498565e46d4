"""UTKFace (Zhang, Song and Qi 2017), from the user's copy. It has no identity labels."""

import posixpath
import re

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files.listing import Entry
from nfr_jax.data.layouts import load_layout, unlabelled
from nfr_jax.data.photos import Photos

GENDERS = {"0": "male", "1": "female"}
RACES = {"0": "white", "1": "black", "2": "asian", "3": "indian", "4": "other"}
_IMAGE = re.compile(r"(?:.*/)?((\d{1,3})_(\d?)_(?:(\d?)_)?\d{14,}[^/]*)")
_FOLDERS = r"(?i)(.*/)?(utkface|(crop_)?part\d)"
_ADVICE = (
    "Get UTKFace from susanqq.github.io/UTKFace and put UTKFace.tar.gz or its photos in {path}."
)


def load(config: ConfigDict) -> Dataset:
    return load_layout(config, "utkface", find, _FOLDERS, _ADVICE)


def find(files: list[Entry]) -> Photos | None:
    """The photos named AGE_GENDER_RACE_STAMP, with the age in years."""
    if not (photos := unlabelled(files, _IMAGE)):
        return None
    matches = filter(None, map(_IMAGE.fullmatch, photos.columns["image"].tolist()))
    _, ages, genders, races = zip(*(match.groups() for match in matches), strict=True)
    # Where a name lacks a field, nothing tells whether the one left is the gender or the race.
    known = [
        (GENDERS.get(gender, ""), RACES.get(race, "")) if race is not None else ("", "")
        for gender, race in zip(genders, races, strict=True)
    ]
    gender, race = np.array(known).T
    odd = np.count_nonzero((gender == "") | (race == ""))
    note = f"The names of {odd:,} images do not give both gender and race."
    columns = {"gender": gender, "race": race, "age": np.array([str(int(age)) for age in ages])}
    return photos.with_columns(columns, *[note][:odd])


def recognise(files: list[Entry]) -> Photos | None:
    """Like `find`, but None if most photos have other names or are in per-person folders."""
    images = [entry.name for entry in files if entry.is_image]
    ours = list(filter(_IMAGE.fullmatch, images))
    folders = set(map(posixpath.dirname, ours))
    as_published = len(folders) == 1 or all(re.fullmatch(_FOLDERS, name) for name in folders)
    return find(files) if as_published and 2 * len(ours) > len(images) else None
