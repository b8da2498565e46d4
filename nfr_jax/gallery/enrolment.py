"""From photos of people to one negative template each (section 3.1)."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np

from nfr_jax.core.vectors import unit
from nfr_jax.model.negative import NegativeModel
from nfr_jax.parallel import spans

BATCH = 3072  # people; under 32 MB of templates, past which each batch would take fresh pages


@dataclasses.dataclass(frozen=True, eq=False)
class People:
    """Rows grouped by person.

    Attributes:
        names: the subjects, sorted.
        sizes: how many rows each has.
        rows: their positions, the first person's first.
    """

    names: np.ndarray
    sizes: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, subjects: np.ndarray) -> Self:
        """From the subject of each row."""
        rows = np.argsort(subjects, kind="stable")
        ordered = subjects[rows]
        starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
        return cls(ordered[starts], np.diff(starts, append=len(rows)), rows)

    @property
    def starts(self) -> np.ndarray:
        """Where in `rows` each person begins."""
        return np.cumsum(self.sizes) - self.sizes

    def keep(self, mask: np.ndarray) -> Self:
        """Only the `rows` that a mask marks, and only the people who still have one."""
        if mask.all():
            return self
        sizes = np.add.reduceat(mask, self.starts, dtype=int)
        return type(self)(self.names[sizes > 0], sizes[sizes > 0], self.rows[mask])

    def templates(
        self, model: NegativeModel, embeddings: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of subjects and their templates, drawn from the operating system's generator.

        A person's photos are averaged first: several negatives of one face would give it away.
        """
        all_starts = self.starts
        for batch in spans(len(self.names), BATCH):
            starts, sizes = all_starts[batch], self.sizes[batch]
            faces = embeddings[self.rows[starts[0] : starts[-1] + sizes[-1]]]
            if len(faces) > len(starts):
                # A lone photo passes untouched, so that it has the same template as its probe.
                means = np.add.reduceat(unit(faces), starts - starts[0])
                faces = np.where(sizes[:, None] == 1, faces[starts - starts[0]], means)
            yield self.names[batch], model.reference(faces)


def templates_by_person(
    model: NegativeModel, embeddings: np.ndarray, subjects: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """`People.templates` of every row, with no photo left out."""
    return People.of(subjects).templates(model, embeddings)
