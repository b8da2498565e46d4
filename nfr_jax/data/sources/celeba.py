"""CelebA (Liu et al. 2015), from the user's copy."""

import dataclasses
import posixpath
import re

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files.listing import Entry
from nfr_jax.data.layouts import load_layout, unlabelled, with_tables
from nfr_jax.data.photos import Photos

_IMAGE = re.compile(r"(?:.*/)?(\d{6})\.(?:jpg|png)")
# Labels of 1 and -1 become yes and no, but these two attributes are named as in other data sets.
_CLASSES = {"male": ("gender", "male", "female"), "young": ("age", "young", "not_young")}
_ADVICE = (
    "Get CelebA from mmlab.ie.cuhk.edu.hk/projects/CelebA.html and put img_align_celeba (or its "
    "zip file), list_attr_celeba.txt and identity_CelebA.txt in {path}."
)


def load(config: ConfigDict) -> Dataset:
    return load_layout(config, "celeba", find, "img_align_celeba", _ADVICE)


def find(files: list[Entry]) -> Photos | None:
    """The photos with their attributes and identities, or None. Kaggle's copy has no identities."""
    by_name = {posixpath.basename(entry.name).lower(): entry for entry in files}
    attributes = by_name.get("list_attr_celeba.txt") or by_name.get("list_attr_celeba.csv")
    people = by_name.get("identity_celeba.txt")
    if not (attributes or people) or not (photos := unlabelled(files, _IMAGE, r"\1.jpg", True)):
        return None
    if attributes:
        labelled = with_tables(photos, [attributes], {"image": "image_id"}, ())
        columns = dict(photos.columns)
        for name, signs in labelled.columns.items():
            if name not in photos.columns:
                name, yes, no = _CLASSES.get(name, (name, "yes", "no"))
                columns[name] = np.select([signs == "1", signs == "-1"], [yes, no], "")
        photos = dataclasses.replace(labelled, columns=columns)
    if people:
        photos = with_tables(photos, [people], {"image": "#1", "subject": "#2"}, ("subject",))
    return dataclasses.replace(photos, has_identities=bool(people))
