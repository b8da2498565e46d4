"""Rows grouped by their person."""

import numpy as np

MIN_REPEATED = 15  # the fewest people with two or more photos that an equaliser needs


def photo_counts(subjects: np.ndarray) -> np.ndarray:
    """For each row, how many rows its person has."""
    _, person, counts = np.unique(subjects, return_inverse=True, return_counts=True)
    return counts[person]


def repeated(subjects: np.ndarray) -> np.ndarray:
    """Whether each row's person has two or more images."""
    return photo_counts(subjects) >= 2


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


def sample_rows(
    rng: np.random.Generator, subjects: np.ndarray, people: int, photos: int
) -> np.ndarray:
    """A random mask that keeps at most `people` people, and at most `photos` rows per person."""
    names, person = np.unique(subjects, return_inverse=True)
    kept = rng.permutation(len(names))[person] < people
    shuffled = rng.permutation(len(person))
    kept[shuffled] &= photo_numbers(person[shuffled]) < photos
    return kept
