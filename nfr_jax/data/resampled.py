"""Synthetic faces that cluster as some real ones do.

A few Gaussians would give under half of the rare false matches, since real people come in small
groups of look-alikes. So a new face starts from a real one, and moves at random within the space of
that face's nearest neighbours.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.common.parallel import spans
from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset

NEIGHBOURS = 8
LIKENESS = 0.87  # between a new face and its start, as a correlation within the neighbourhood
MAX_FACES = 20_000


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Resampler:
    """A generator of faces.

    Attributes:
        mean: (d,), of the real faces at their usual length.
        offsets: (n, d), of each real face from the mean.
        near: (n, 1 + NEIGHBOURS): each face's own row, then the nearest rows of other people.
    """

    mean: np.ndarray
    offsets: np.ndarray
    near: np.ndarray

    def photos(self, keys: jax.Array) -> jax.Array:
        """One face of a new person for each key."""

        def photo(key: jax.Array) -> jax.Array:
            start_key, move_key = jax.random.split(key)
            rows = jnp.asarray(self.near)[jax.random.randint(start_key, (), 0, len(self.near))]
            start, others = jnp.split(jnp.asarray(self.offsets)[rows], [1])
            moves = jax.random.normal(move_key, (NEIGHBOURS, 1))
            moves = (moves - moves.mean()) * np.sqrt((1 - LIKENESS**2) / (NEIGHBOURS - 1))
            offset = LIKENESS * start[0] + jnp.sum(
                (moves + (1 - LIKENESS) / NEIGHBOURS) * others, 0
            )
            return self.mean + unit(offset) * jnp.linalg.norm(start)

        return jax.vmap(photo)(keys)


def resampler(rng: np.random.Generator, data: Dataset) -> Resampler:
    """The generator of faces like those of `data`, which has more than `NEIGHBOURS` people."""
    data = data.take(rng.permutation(len(data))[:MAX_FACES])
    length = np.median(np.linalg.norm(data.embeddings, axis=1))  # a method may depend on it
    faces, people = length * unit(data.embeddings), np.unique(data.subjects, return_inverse=True)[1]
    offsets, near = faces - faces.mean(0), []
    directions = unit(offsets)
    for rows in spans(len(faces), 512):
        cosines = np.where(people[rows, None] == people, -2, directions[rows] @ directions.T)
        near.append(np.c_[np.r_[rows], np.argpartition(-cosines, NEIGHBOURS)[:, :NEIGHBOURS]])
    return Resampler(faces.mean(0), offsets, np.vstack(near).astype(np.int32))
