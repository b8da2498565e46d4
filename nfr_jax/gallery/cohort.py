"""A few people's packed templates, which a probe is compared with to see how common it is."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Self

import numpy as np

from nfr_jax.matching.index import PackedIndex
from nfr_jax.model.negative import NegativeModel, packed_index, patterns_of

MAX_PEOPLE = 1024  # so that the time of a decision does not grow with the gallery
FEW_PAIRS = 1 << 14  # up to here NumPy is done before the compiled kernel would have loaded


@dataclasses.dataclass(frozen=True, eq=False)
class Cohort:
    """Named references, with the most recently enrolled first."""

    model: NegativeModel
    names: np.ndarray
    packed: np.ndarray

    @classmethod
    def of(cls, model: NegativeModel, templates: Mapping[str, bytes]) -> Self:
        """From each subject's packed template."""
        packed = np.frombuffer(b"".join(templates.values()), np.uint8)
        return cls(
            model, np.array(list(templates), object), packed.reshape(-1, *model.layout.shape)
        )

    def joined(self, names: np.ndarray, references: np.ndarray) -> Self:
        """With these people in front."""
        packed = np.concatenate([self.model.layout.pack(references), self.packed])
        return type(self)(self.model, np.concatenate([names, self.names]), packed)

    def scores(self, probes: np.ndarray) -> np.ndarray:
        """The (probes, people) scores."""
        if patterns_of(self.model) or len(probes) * len(self.packed) > FEW_PAIRS:
            return self.index.scores(probes)
        return self.model.layout.nhd(self.model.layout.pack(probes), self.packed)

    def against_others(self, scores: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        """`scores`, with NaN for the person that `subjects` names in each row."""
        people, rows = np.unique(subjects, return_inverse=True)
        number = {name: place for place, name in enumerate(people.tolist())}
        columns = np.array([number.get(name, -1) for name in self.names.tolist()])
        return np.where(rows[:, None] == columns, np.nan, scores)

    @functools.cached_property
    def index(self) -> PackedIndex:
        """For searching them."""
        return packed_index(self.model, self.packed)
