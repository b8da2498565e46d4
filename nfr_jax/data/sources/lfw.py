"""Labeled Faces in the Wild (Huang et al. 2007), downloaded or from a local copy."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.common.downloads import download
from nfr_jax.common.errors import InputError
from nfr_jax.data.builder import Example, FaceBuilder
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files.listing import Entry
from nfr_jax.data.photos import Photos

_IMAGE = re.compile(r"(?:.*/)?(([^/]+)/\2_\d{4}\.\w+)")


class LabeledFacesInTheWild(FaceBuilder):
    """LFW's images, `Name/Name_0001.jpg`. They come with no attributes."""

    ARCHIVES = r"lfw[\w-]*|archive"  # Kaggle calls every download archive.zip.
    ADVICE = (
        "Get lfw.tgz, or Kaggle's jessicali9530/lfw-dataset, and put it in {path}, "
        "or name the archive or its folder in data.path. Other photos need data.source=folder."
    )

    def examples(self) -> Iterator[Example]:
        matches = ((_IMAGE.fullmatch(entry.name), entry) for entry in self.files if entry.is_image)
        # A folder may hold the plain and the funneled images: take each name once.
        for name, entry in {match[1]: entry for match, entry in matches if match}.items():
            yield dataclasses.replace(entry, name=name), {"subject": name.partition("/")[0]}


def load(config: ConfigDict) -> Dataset:
    photos = LabeledFacesInTheWild(_local_copy(config.data)).photos()
    if config.data.male_names or config.data.female_names:
        photos = _with_gender(photos, config.data)
    return photos.to_dataset(config, centred=True)


def _local_copy(data: ConfigDict) -> Path:
    """The path of LFW, which is downloaded if a folder data/NAME is absent.

    Any other absent path is probably a typo, so it is returned for the caller to report.
    """
    path = Path(data.path or "data/lfw").expanduser()
    if path.exists() or path.parent != Path("data"):
        return path
    advice = LabeledFacesInTheWild.ADVICE.format(path=path)
    return download(data.url, "lfw.tgz", data.sha256, advice)


def _with_gender(photos: Photos, data: ConfigDict) -> Photos:
    male, female = _listed(photos, data.male_names), _listed(photos, data.female_names)
    gender = np.select([male & ~female, female & ~male], ["male", "female"], "")
    both, neither = np.sum(male & female), np.sum(~male & ~female)
    note = f"Gender is unknown for {both:,} images in both name lists and {neither:,} in neither."
    return photos.with_columns({"gender": gender}, *[note] * bool(both or neither))


def _listed(photos: Photos, file: str) -> np.ndarray:
    """Which photos a list names, by their file or by their person."""
    if not file:
        return np.zeros(len(photos.entries), bool)
    lines = Entry(file, str(Path(file).expanduser())).text().splitlines()
    names = [line.strip().rpartition("/")[2] for line in lines]
    files = np.strings.rpartition(photos.columns["image"], "/")[2]
    listed = np.isin(files, names) | np.isin(photos.columns["subject"], names)
    if not listed.any():
        raise InputError(f"{file} names none of the images. Its lines should read like {files[0]}.")
    return listed
