"""Rows grouped by their person."""

import numpy as np

from nfr_jax.errors import InputError

MIN_REPEATED = 15  # the fewest people with two or more photos that an equaliser needs


def photo_counts(subjects: np.ndarray) -> np.ndarray:
    """For each row, how many rows its person has."""
    _, person, counts = np.unique(subjects, return_inverse=True, return_counts=True)
    return counts[person]


def photo_numbers(subjects: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its person come before it."""
    order = np.argsort(subjects, kind="stable")
    grouped, numbers = subjects[order], np.empty_like(order)
    numbers[order] = np.arange(len(order)) - np.searchsorted(grouped, grouped)
    return numbers


def person_sums(rows: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The sum of each person's rows, where `people` are numbers from zero."""
    from scipy.sparse import csr_array  # slow to import, and only fitting needs it

    return csr_array((np.ones(len(rows), rows.dtype), (people, np.arange(len(rows))))) @ rows


def person_means(rows: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The mean row of each person who has any, in the order of their numbers."""
    _, person, counts = np.unique(people, return_inverse=True, return_counts=True)
    return person_sums(rows, person) / counts[:, None]


def require_repeated(counts: np.ndarray, purpose: str) -> None:
    """Refuses too few people with several photos. `counts` has each person's number of photos."""
    if (repeated := np.sum(counts > 1)) < MIN_REPEATED:
        raise InputError(
            f"{purpose} needs at least {MIN_REPEATED} people with two or more images each; "
            f"found {repeated}."
        )


def sample_rows(
    rng: np.random.Generator, subjects: np.ndarray, people: int, photos: int
) -> np.ndarray:
    """A random mask that keeps at most `people` people, and at most `photos` rows per person."""
    names, person = np.unique(subjects, return_inverse=True)
    kept = rng.permutation(len(names))[person] < people
    shuffled = rng.permutation(len(person))
    kept[shuffled] &= photo_numbers(person[shuffled]) < photos
    return kept
