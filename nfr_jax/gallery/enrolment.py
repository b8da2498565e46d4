"""From photos of people to one negative template each (section 3.1)."""

from collections.abc import Iterator

import numpy as np

from nfr_jax.core.vectors import unit
from nfr_jax.errors import InputError
from nfr_jax.model.negative import NegativeModel
from nfr_jax.parallel import spans

BATCH = 8192  # people


def require_negative(kind: type, method: str) -> None:
    """Refuses a method whose references are not negative templates."""
    if not issubclass(kind, NegativeModel):
        raise InputError(f"A gallery holds negative templates, which {method} does not make.")


def templates_by_person(
    model: NegativeModel, embeddings: np.ndarray, subjects: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of subjects and their templates, drawn from the operating system's generator.

    A person's photos are averaged first: several negatives of one face would give it away.
    """
    order = np.argsort(subjects, kind="stable")
    ordered = subjects[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    ends = np.append(starts[1:], len(order))
    for people in spans(len(starts), BATCH):
        first = starts[people.start]
        faces = embeddings[order[first : ends[people.stop - 1]]]
        # A lone photo passes untouched, so that it has the same template as its probe.
        lone = (ends - starts)[people, None] == 1
        means = np.add.reduceat(unit(faces), starts[people] - first)
        combined = np.where(lone, faces[starts[people] - first], means)
        yield ordered[starts[people]], model.reference(combined)
