"""The people who are searched for in a simulation: their probes, and their own references."""

import dataclasses

import jax
import numpy as np

from nfr_jax.data.dataset import Dataset
from nfr_jax.data.people import photo_numbers, repeated
from nfr_jax.model.negative import NegativeModel
from nfr_jax.model.randomness import substream

BATCHES = 16  # random sets of people. The differences between them give an FMR its interval.
MAX_KINDS = 40  # combinations of labels; an attribute that would make more is left out


@dataclasses.dataclass(frozen=True, eq=False)
class Searched:
    """Photos with known owners. The first `count` rows are compared with the crowd.

    Attributes:
        people: each row's person, numbered from zero.
        labels: each row's class, for the attributes that are reported.
        probes, references: each row's templates.
        pairs: (2, genuine pairs), the row of the probe and the row of the reference.
    """

    people: np.ndarray
    labels: dict[str, np.ndarray]
    probes: np.ndarray
    references: np.ndarray
    pairs: np.ndarray
    count: int

    @property
    def cohorts(self) -> np.ndarray:
        """For the first `count` rows, a number that rows share if their labels and batch agree."""
        rows = np.column_stack([self.people % BATCHES, *self.labels.values()])[: self.count]
        return np.unique(rows, axis=0, return_inverse=True)[1].astype(np.int32)


def searched(key: jax.Array, model: NegativeModel, data: Dataset, most_probes: int) -> Searched:
    """`data` with its templates. Probes are taken from as many people as possible."""
    from scipy.sparse import csr_array

    data = data.take(np.lexsort((~repeated(data.subjects), photo_numbers(data.subjects))))
    people, labels = np.unique(data.subjects, return_inverse=True)[1], dict[str, np.ndarray]()
    for name, classes in sorted(data.attributes.items(), key=lambda item: len(set(item[1]))):
        if len(set(zip(*labels.values(), classes, strict=True))) <= MAX_KINDS:
            labels[name] = classes
    owners = csr_array((np.ones(len(data)), (np.arange(len(data)), people)))
    pairs = np.array((owners @ owners.T).nonzero())
    return Searched(
        people,
        labels,
        model.layout.check(model.probe(data.embeddings, substream(key, 2))),
        model.layout.check(model.reference(data.embeddings, key)),
        pairs[:, pairs[0] != pairs[1]],
        min(most_probes, len(data)),
    )
