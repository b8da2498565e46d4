"""Folds that never share a person."""

import dataclasses
import hashlib
from collections.abc import Sequence

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.data.attributes import MAX_CLASSES, as_numbers
from nfr_jax.data.dataset import Dataset, checked
from nfr_jax.data.look_alikes import with_groups
from nfr_jax.data.people import repeated

PROTOCOLS = ("disjoint", "paper", "pairs", "set_aside")
HELD_BACK = 0.15
# All pairs of these rows are held in memory, so larger sets are cut to a sample of their people.
MAX_ATTACKER_ROWS = 12_000
MAX_TEST_ROWS = 8_000


@dataclasses.dataclass(frozen=True)
class Split:
    """One fold's rows by role: fitting the method, setting thresholds, attacking, testing."""

    method: np.ndarray
    held_back: np.ndarray  # the method's people that it is not fitted on
    attacker: np.ndarray
    test: np.ndarray


def deal(
    rng: np.random.Generator, subjects: np.ndarray, strata: list[np.ndarray], folds: int
) -> np.ndarray:
    """Each row's fold. People are dealt out like cards, so that classes spread evenly.

    Each array in `strata` has one class per row. People of the rarest classes are dealt first.
    """
    _, first, person = np.unique(subjects, return_index=True, return_inverse=True)
    sizes = []
    for stratum in strata:
        _, kinds, counts = np.unique(stratum[first], return_inverse=True, return_counts=True)
        sizes.append(counts[kinds] + kinds / len(counts))  # classes of one size stay apart
    order = np.lexsort([rng.random(len(first)), *np.sort(sizes, axis=0)[::-1]])
    return (np.argsort(order) % folds)[person]


def with_copies_joined(data: Dataset) -> Dataset:
    """`data` with one name for people who share an identical row, so that one fold has them all.

    Otherwise an attacker would find a stolen row among its own, and look the label up.
    """
    from scipy.sparse import coo_array, csgraph  # the fit verb starts faster without SciPy

    names, person = np.unique(data.subjects, return_inverse=True)
    _, first, copy = np.unique(row_digests(data), return_index=True, return_inverse=True)
    links = coo_array((np.ones(len(data)), (person, person[first][copy])), (len(names),) * 2)
    count, group = csgraph.connected_components(links, directed=False)
    if count == len(names):
        return data
    if np.bincount(group).max() > max(len(names) / 10, 4):  # probably coarse values, not copies
        note = "Many people share identical rows. If those are copies, leaks are overstated."
        return dataclasses.replace(data, notes=(*data.notes, note))
    note = (
        f"People who share an identical row stay in one fold: {len(names) - count:,} were joined."
    )
    joined = names[np.unique(group, return_index=True)[1]][group][person]
    return dataclasses.replace(data, subjects=joined, notes=(*data.notes, note))


def row_digests(data: Dataset) -> np.ndarray:
    """The SHA-256 of each embedding, for finding identical rows."""
    return np.array([hashlib.sha256(row.tobytes()).digest() for row in data.embeddings])


def hold_back(rng: np.random.Generator, subjects: np.ndarray) -> np.ndarray:
    """A row mask of 15% of the people with several images, and 15% of those with one."""
    several, chosen = repeated(subjects), []
    for group in (np.unique(subjects[several]), np.unique(subjects[~several])):
        share = max(round(HELD_BACK * len(group)), min(2, len(group) // 2))
        chosen.append(rng.permutation(group)[:share])
    return np.isin(subjects, np.concatenate(chosen))


def at_most(
    rng: np.random.Generator, subjects: np.ndarray, rows: np.ndarray, limit: int
) -> np.ndarray:
    """At most `limit` of `rows`, sampled person by person."""
    people, person = np.unique(subjects[rows], return_inverse=True)
    return np.sort(rows[np.argsort(rng.random(len(people))[person], kind="stable")[:limit]])


def assign_folds(rng: np.random.Generator, data: Dataset, folds: int) -> np.ndarray:
    """Each row's fold, with the classes and the people who have genuine pairs spread evenly."""
    if folds < 3:
        raise InputError(f"folds must be 3 or more, not {folds}.")
    if (people := len(np.unique(data.subjects))) < 2 * folds:
        raise InputError(f"{folds} folds need at least {2 * folds} people; the data has {people}.")
    return deal(rng, data.subjects, _strata(data), folds)


def split(data: Dataset, shares: Sequence[float] = (4, 1), seed: int = 0) -> tuple[Dataset, ...]:
    """One data set per share, with no person in two of them, and classes spread evenly.

    `shares` are proportions of the people, as in (4, 1) or (0.6, 0.2, 0.2).
    """
    data = with_groups(checked(data))
    joined, ends = with_copies_joined(data), np.cumsum([0, *np.ravel(shares)])
    people = len(np.unique(joined.subjects))
    if len(ends) < 3 or not (np.isfinite(ends[-1]) and np.diff(ends).min() > 0):
        raise InputError(f"shares are two or more numbers above 0, as in (4, 1), not {shares}.")
    if not (sizes := np.diff(np.rint(people * ends / ends[-1])).astype(int)).all():
        raise InputError(f"{people:,} people are too few for the shares {shares}.")
    # The parts take turns at the dealt people, each at its own even pace.
    turns = np.argsort(np.concatenate([(np.arange(size) + 0.5) / size for size in sizes]))
    place = deal(np.random.default_rng(seed), joined.subjects, _strata(joined), people)
    part = np.repeat(np.arange(len(sizes)), sizes)[turns][place]
    return tuple(data.take(part == number) for number in range(len(sizes)))


def _strata(data: Dataset) -> list[np.ndarray]:
    classes = [labels for labels in data.attributes.values() if as_numbers(labels) is None]
    return [repeated(data.subjects), *classes]


def require_pairs(data: Dataset, folds: int) -> None:
    """Refuses data with too few genuine pairs to measure recognition in every fold."""
    if (people := len(np.unique(data.subjects[repeated(data.subjects)]))) < 4 * folds:
        raise InputError(
            f"{folds} folds need at least {4 * folds} people with two or more images; "
            f"the data has {people}."
        )


def roles(
    rng: np.random.Generator, data: Dataset, fold_of: np.ndarray, fold: int, protocol: str
) -> Split:
    """The roles when `fold` is the test fold.

    Under `paper` the method and the attacker learn from all other folds. Otherwise each
    gets half of them.
    """
    folds = fold_of.max() + 1
    turn = (fold_of - fold) % folds
    method = attacker = turn > 0
    if protocol != "paper":
        attacker = turn > folds // 2
        method = method & ~attacker
    rows = np.flatnonzero(method)
    held = hold_back(rng, data.subjects[rows])
    return Split(
        method=rows[~held],
        held_back=at_most(rng, data.subjects, rows[held], MAX_TEST_ROWS),
        attacker=at_most(rng, data.subjects, np.flatnonzero(attacker), MAX_ATTACKER_ROWS),
        test=at_most(rng, data.subjects, np.flatnonzero(turn == 0), MAX_TEST_ROWS),
    )


def usable_labels(data: Dataset, assignments: list[np.ndarray]) -> Dataset:
    """`data` with continuous attributes as floats, and without the classes that a fold lacks.

    Args:
        data: the faces. What is left out is added to their notes.
        assignments: each row's fold, for each seed.
    """
    folds, attributes, notes = assignments[0].max() + 1, {}, []

    def everywhere(rows: np.ndarray) -> bool:
        return all(len(np.unique(fold_of[rows])) == folds for fold_of in assignments)

    for name, labels in data.attributes.items():
        classes = np.unique(labels[labels != ""]).tolist()
        if (numbers := as_numbers(labels)) is not None and everywhere(labels != ""):
            attributes[name] = numbers
            continue
        if len(classes) > MAX_CLASSES:
            notes.append(
                f"{name} is left out: group its values into at most {MAX_CLASSES} classes."
            )
            continue
        rare = [kind for kind in classes if not everywhere(labels == kind)]
        notes += [
            f"Class {kind!r} of {name} is left out: it needs a person in each of {folds} folds, "
            f"and has {len(np.unique(data.subjects[labels == kind]))} in all."
            for kind in rare
        ]
        if len(classes) - len(rare) < 2:
            notes.append(f"{name} is left out: it needs two classes of {folds} or more people.")
        else:
            attributes[name] = np.where(np.isin(labels, rare), "", labels)
    if data.attributes and not attributes:
        raise InputError(" ".join(notes[-3:]))
    return dataclasses.replace(data, attributes=attributes, notes=(*data.notes, *notes))
