"""Turns each person's embeddings into one negative template (section 3.1)."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import spans
from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import as_subjects
from nfr_jax.model.negative import NegativeModel

MAX_SUBJECT_LENGTH = 1024
BATCH_SYMBOLS = 24 << 20  # keeps a batch's templates under 32 MB, above which memory is not reused


@dataclasses.dataclass(frozen=True, eq=False)
class People:
    """Rows grouped by person.

    Attributes:
        names: the subjects, sorted.
        sizes: how many rows each has.
        rows: the row indices, grouped by person in the order of `names`.
    """

    names: np.ndarray
    sizes: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, subjects: np.ndarray) -> Self:
        """Groups row indices by `subjects`, which has one name per row."""
        rows = np.argsort(subjects, kind="stable")
        ordered = subjects[rows]
        starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
        return cls(ordered[starts], np.diff(starts, append=len(rows)), rows)

    @classmethod
    def named(cls, subjects: ArrayLike, count: int) -> Self:
        """`of`, for a caller's names of `count` rows. Those that cannot be stored are refused."""
        names = as_subjects(subjects, count)
        if np.strings.str_len(names).max() > MAX_SUBJECT_LENGTH:
            raise InputError(f"A subject has at most {MAX_SUBJECT_LENGTH} characters.")
        codes = np.ascontiguousarray(names).view(np.uint32)
        if codes.max() >= 0xD800 and np.any(codes >> 11 == 0xD800 >> 11):  # surrogates
            raise InputError("A subject's name has bytes that are not UTF-8. Rename it.")
        return cls.of(names)

    @property
    def starts(self) -> np.ndarray:
        """Where in `rows` each person begins."""
        return np.cumsum(self.sizes) - self.sizes

    def keep(self, mask: np.ndarray) -> Self:
        """Keeps the entries of `rows` where `mask` is true, and drops people left with none."""
        if mask.all():
            return self
        sizes = np.add.reduceat(mask, self.starts, dtype=int)
        return type(self)(self.names[sizes > 0], sizes[sizes > 0], self.rows[mask])

    def templates(
        self, model: NegativeModel, embeddings: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields batches of (subjects, negative templates), using the system's random generator.

        A person's embeddings are averaged into one template, since several negative templates of
        one face would together reveal its positive template.
        """
        all_starts = self.starts
        for batch in spans(len(self.names), BATCH_SYMBOLS // model.layout.length):
            starts, sizes = all_starts[batch], self.sizes[batch]
            faces = embeddings[self.rows[starts[0] : starts[-1] + sizes[-1]]]
            if len(faces) > len(starts):
                # A single photo is not rescaled, so its positive template equals that of its probe.
                means = np.add.reduceat(unit(faces), starts - starts[0])
                faces = np.where(sizes[:, None] == 1, faces[starts - starts[0]], means)
            yield self.names[batch], model.layout.check(model.reference(faces))
