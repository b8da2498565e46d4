"""Reads a command's --input: an embeddings file, a photo, or a folder of photos."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.common.atomic import PathLike
from nfr_jax.common.errors import InputError
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files.columns import Naming, tidy
from nfr_jax.data.files.embeddings import SUFFIXES, is_embeddings_file, read_embeddings
from nfr_jax.data.files.listing import Entry, list_files, listing_notes
from nfr_jax.data.photos import Photos, folder_subjects
from nfr_jax.data.sources import celeba, fairface, utkface


def read_input(
    path: PathLike,
    extractor: ConfigDict,
    *,
    labels: PathLike | None = None,
    columns: Naming | None = None,
    need_subjects: bool = True,
    keep_poor: bool = False,
    **how: Any,
) -> Dataset:
    """Reads embeddings, or makes them from photos.

    Args:
        path: an embeddings file, one photo, a folder of `person/image` files, or a flat folder.
            A folder
            of UTKFace, FairFace or CelebA is recognised by its layout.
        extractor: the `extractor` section of a configuration.
        labels: a label table.
        columns: which column or array is which, as for `read_embeddings`.
        need_subjects: if false, rows whose person is unknown are kept.
        keep_poor: if false, `quality` drops a poor photo, and a row that was embedded from one.
        **how: the keywords of `extract`.
    """
    how_named = (columns or {}).get("subject", "")
    if is_embeddings_file(path):
        data = read_embeddings(path, labels, columns, need_subjects=need_subjects)
    else:
        photos = _photos(Path(path).expanduser(), how_named).with_labels(labels, columns)
        data = (photos.with_subjects() if need_subjects else photos).embed(extractor, **how)
    return data.without_poor_photos() if how.get("quality") and not keep_poor else data


def recognise(files: list[Entry]) -> Photos | None:
    """The photos of UTKFace, FairFace or CelebA, if `files` are laid out as one of them."""
    photos = fairface.find(files) or celeba.find(files) or utkface.recognise(files)
    return photos and photos.with_columns({}, *listing_notes(files))


def _photos(path: Path, how: str) -> Photos:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    whole = Path(os.path.normpath(path.absolute()))
    if path.is_dir():
        folder, entries = whole, list_files(path)
        if published := recognise(entries):
            return published
        fault = "holds no images"
    else:
        folder, entries = whole.parent, [Entry(path.name, str(whole))]
        fault = f"is neither a photo nor an embeddings file ({', '.join(SUFFIXES)})"
    notes = listing_notes(entries)
    if not (images := [entry for entry in entries if entry.is_image]):
        raise InputError(" ".join([f"{path} {fault}.", *notes[:1]]))
    subjects, note = folder_subjects(images, folder.name, how * how.startswith("@"))
    cells, notes = (
        {"subject": subjects, "image": [i.name for i in images]},
        notes + (note,) * bool(note),
    )
    return Photos(images, {name: tidy(name, np.array(cells[name])) for name in cells}, (), notes)
