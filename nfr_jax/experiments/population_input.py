"""Reads the population that `--population` or `config.population.path` names."""

import dataclasses
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.data.dataset import Dataset
from nfr_jax.data.file_or_folder import read_input
from nfr_jax.data.files.npz import read_arrays
from nfr_jax.enlargement.population import FORMAT_KEY, SHIPPED, Population, as_population


def read_population(place: str, config: ConfigDict) -> Dataset | Population | None:
    """Labelled faces from a file or folder, or their statistics from a file or by name."""
    if not place:
        return None
    path = Path(place).expanduser()
    if place in SHIPPED or path.suffix.lower() == ".npz" and FORMAT_KEY in read_arrays(path):
        return as_population(place)
    labels = config.population.labels or None
    return as_crowd(
        read_input(path, config.extractor, labels=labels, need_subjects=False, cache=True)
    )


def as_crowd(faces: Dataset) -> Dataset:
    """Drops the subject if all faces have the same one, since a population is of many people.

    A folder without subfolders is otherwise read as the photos of one person.
    """
    if len(set(faces.subjects.tolist())) > 1:
        return faces
    return dataclasses.replace(faces, subjects=np.full(len(faces), ""), has_identities=False)
