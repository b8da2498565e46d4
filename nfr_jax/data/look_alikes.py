"""Groups look-alike photos, to use in place of people when the data has no identities."""

import dataclasses
import hashlib

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.data.dataset import Dataset

MAX_ROWS = 300_000  # Every pair is compared.
# The most photos per group; the distance to this nearest neighbour is a photo's scale.
_LARGEST = 64
_ALIKE = 0.65  # the distance, in units of that scale, below which two photos are joined
_BLOCK = 2**23  # distances held at a time


def with_groups(dataset: Dataset) -> Dataset:
    """`dataset`, with groups of look-alike photos as its subjects if it names nobody."""
    if any(dataset.subjects):
        return dataset
    leaders, group = np.unique(look_alike_groups(dataset.embeddings), return_inverse=True)
    # Named by content, so that groups of two data sets are never taken for the same person.
    digests = [hashlib.sha256(dataset.embeddings[row].tobytes()).hexdigest() for row in leaders]
    subjects = np.array([f"group-{digest[:12]}" for digest in digests])[group]
    note = (
        f"The data names no people. Its {len(dataset):,} images form "
        f"{len(set(digests)):,} groups of look-alikes, which the face model found."
    )
    notes = (*dataset.notes, note)
    return dataclasses.replace(dataset, subjects=subjects, notes=notes, has_identities=False)


def look_alike_groups(embeddings: np.ndarray) -> np.ndarray:
    """For each row, the index of the first row in its group.

    Two photos are joined when they are much closer to each other than to the other photos around
    them. That needs no threshold per face model, and it keeps apart faces that a model crowds
    together, such as babies'. The closest pairs are joined first, and none is joined that would
    make a group too large, so that a chain of similar photos cannot merge everybody.
    """
    count = len(embeddings)
    if count > MAX_ROWS:
        raise InputError(
            f"Look-alikes are found among at most {MAX_ROWS:,} images, not {count:,}. "
            "Use fewer, or add a 'subject' column."
        )
    neighbours, distances = _nearest(embeddings, min(_LARGEST, count // 2 + 1))
    scale = distances.max(axis=1)
    relative = distances / np.sqrt(scale[:, None] * scale[neighbours]).clip(1e-4)
    rows, ranks = np.nonzero(relative < _ALIKE)
    order = np.argsort(relative[rows, ranks], kind="stable")
    leader, members = list(range(count)), [[row] for row in range(count)]
    largest = min(_LARGEST, max(4, count // 10))  # Small data must still fill its folds.
    for one, other in np.c_[rows, neighbours[rows, ranks]][order].tolist():
        kept, joined = sorted((leader[one], leader[other]))
        if kept != joined and len(members[kept]) + len(members[joined]) <= largest:
            members[kept] += members[joined]
            for row in members[joined]:
                leader[row] = kept
    return np.array(leader)


def _nearest(embeddings: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` nearest rows, itself included, and their cosine distances once centred."""
    from nfr_jax.core.vectors import unit  # loads JAX, which `embed` seldom needs

    rows = unit(unit(embeddings) - unit(embeddings).mean(axis=0))
    neighbours, distances = [], []
    for block in np.array_split(rows, -(-(len(rows) ** 2) // _BLOCK)):
        cosines = block @ rows.T
        neighbours.append(np.argpartition(cosines, -count, axis=1)[:, -count:].copy())
        distances.append(1 - np.take_along_axis(cosines, neighbours[-1], axis=1))
    return np.concatenate(neighbours), np.concatenate(distances).clip(0)
