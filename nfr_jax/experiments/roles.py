"""Assigns people to roles in each fold of a study: training, held back, attacker's and test."""

import dataclasses
import functools
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files.pairs import Pairs, read_pairs
from nfr_jax.data.people import photo_counts, sample_rows
from nfr_jax.data.selection import kept_rows, load_dataset
from nfr_jax.enlargement.population import Population, as_population
from nfr_jax.errors import InputError, unknown
from nfr_jax.evaluation import leakage, splits
from nfr_jax.experiments.population_input import read_population
from nfr_jax.experiments.stages import derived_rng, digest

SET_ASIDE = 5  # the set_aside protocol tests one person in this many


@dataclasses.dataclass(frozen=True, eq=False)
class PairedFaces:
    """The pairs that set one fold's threshold, and the pairs that are tested."""

    faces: np.ndarray  # (pairs, 2, d)
    same: np.ndarray
    tested: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Roles:
    """The people of one fold.

    Attributes:
        method: the faces that methods are fitted on.
        held_back: the faces that thresholds and dials are set on.
        exposed: the attacker's `known` rows, then the test rows, as attacks see them.
        test: the test rows with their original subjects, before copies were joined.
        shared_models: whether every fold of this seed fits on the same people.
    """

    seed: int
    number: int
    method: Dataset
    held_back: Dataset
    exposed: Dataset
    known: int
    test: Dataset
    population_faces: Dataset | Population | None = None
    pairs: PairedFaces | None = None
    shared_models: bool = False

    @functools.cached_property
    def population(self) -> Population | None:
        """The statistics of `population_faces`."""
        return None if self.population_faces is None else as_population(self.population_faces)

    @functools.cached_property
    def identity(self) -> str:
        """A digest of every role but the population."""
        people = [data.digest() for data in (self.method, self.held_back, self.exposed, self.test)]
        pairs = self.pairs and [zlib.crc32(array.tobytes()) for array in vars(self.pairs).values()]
        return digest([self.seed, self.number, self.known, self.test.has_identities, people, pairs])

    @property
    def sizes(self) -> dict[str, int]:
        """How many rows each role has."""
        sizes = {"method": len(self.method), "held_back": len(self.held_back)}
        return sizes | {"attacker": self.known, "test": len(self.test)}


@dataclasses.dataclass(frozen=True, eq=False)
class Cast:
    """All the data of a study, with each person assigned to a fold.

    Attributes:
        data: as loaded, with the study's notes.
        exposed: the same rows after `splits.with_copies_joined` and `splits.usable_labels`.
        assignments: each row's fold, by seed.
        whole: under the pairs protocol, every image, since the pairs name some that `data` drops.
    """

    config: ConfigDict
    data: Dataset
    exposed: Dataset
    assignments: dict[int, np.ndarray]
    train: Dataset | None
    population: Dataset | Population | None
    whole: Dataset
    pairs: Pairs | None

    @classmethod
    def load(cls, config: ConfigDict) -> "Cast":
        """Reads and checks everything that `config` names."""
        if config.protocol not in splits.PROTOCOLS:
            raise unknown("protocol", config.protocol, splits.PROTOCOLS)
        if (config.protocol == "pairs") != bool(config.data.pairs):
            raise InputError("config.protocol=pairs and config.data.pairs=pairs.txt go together.")
        whole, pairs = load_dataset(_untrimmed(config) if config.data.pairs else config), None
        if config.data.pairs:
            pairs = read_pairs(config.data.pairs, whole)
        data = whole.take(kept_rows(whole.subjects, config)) if pairs else whole
        joined = splits.with_copies_joined(data)
        assignments = {seed: _folds(config, seed, joined, pairs) for seed in seeds_of(config)}
        if data.has_identities:
            splits.require_pairs(data, config.folds)
        exposed = splits.usable_labels(joined, list(assignments.values()))
        labels = {
            name: data.attributes[name] if leakage.is_continuous(usable) else usable
            for name, usable in exposed.attributes.items()
        }
        data = dataclasses.replace(data, attributes=labels, notes=exposed.notes)
        train, population = _train(config), read_population(config.population.path, config)
        for name, other in (("train", train), ("population", population)):
            _check_same_face_model(name, other, data)
        return cls(config, data, exposed, assignments, train, population, whole, pairs)

    @property
    def folds(self) -> list[tuple[int, int]]:
        """The seed and number of every fold that is tested."""
        tested = 1 if self.config.protocol == "set_aside" else None
        numbers = range(next(iter(self.assignments.values())).max() + 1)[:tested]
        return [(seed, number) for seed in self.assignments for number in numbers]

    def roles(self, seed: int, number: int) -> Roles:
        """The roles when fold `number` is tested."""
        rng, fold_of = derived_rng(seed, "roles", number), self.assignments[seed]
        split = splits.split(rng, self.exposed, fold_of, number, self.config.protocol)
        method, held_back = self.data.take(split.method), self.data.take(split.held_back)
        # People outside the method's folds must not be in `train` or the population. Under `paper`
        # those are only the test people, since the attacker shares the method's folds.
        unseen = self.data.take(~np.isin(fold_of, fold_of[split.method]))
        if self.train:
            train, rng = _without(self.train, unseen, "train"), derived_rng(seed, "train")
            held = splits.hold_back(rng, train.subjects)
            compared = splits.at_most(
                rng, train.subjects, np.flatnonzero(held), splits.MAX_TEST_ROWS
            )
            method = train.take(~held)
            held_back = train.take(compared) if train.has_identities else held_back
        population = self.population
        if isinstance(population, Dataset):
            population = _without(population, unseen, "population")
        method = _cut_down(rng, method, self.config.own)
        return Roles(
            seed=seed,
            number=number,
            method=method,
            held_back=held_back,
            exposed=self.exposed.take(np.concatenate([split.attacker, split.test])),
            known=len(split.attacker),
            test=dataclasses.replace(
                self.exposed.take(split.test), subjects=self.data.subjects[split.test]
            ),
            population_faces=population,
            pairs=self._paired(number, method),
            shared_models=self.train is not None,
        )

    def _paired(self, number: int, method: Dataset) -> PairedFaces | None:
        """This fold's test pairs, and the other folds' pairs that the method was not fitted on."""
        if not self.pairs:
            return None
        people, tested = self.whole.subjects[self.pairs.rows], self.pairs.folds == number
        used = tested | ~np.isin(people, method.subjects).any(1)
        faces = self.whole.embeddings[self.pairs.rows[used]]
        return PairedFaces(faces, (people[:, 0] == people[:, 1])[used], tested[used])


def seeds_of(config: ConfigDict) -> list[int]:
    """`config.seeds`, or else the one `config.seed`."""
    seeds = list(dict.fromkeys(config.seeds or (config.seed,)))
    if not all(isinstance(seed, int) and seed >= 0 for seed in seeds):
        raise InputError("Seeds are whole numbers from 0.")
    return seeds


def _untrimmed(config: ConfigDict) -> ConfigDict:
    whole = config.copy_and_resolve_references()
    whole.data.update(subjects=0, per_subject=0)
    return whole


def _train(config: ConfigDict) -> Dataset | None:
    if not config.train.path:
        return None
    if not Path(config.train.path).expanduser().exists():
        raise InputError(f"config.train.path is {config.train.path}, which does not exist.")
    other = config.copy_and_resolve_references()
    other.data = other.train
    return load_dataset(other)


def _check_same_face_model(name: str, other: Any, data: Dataset) -> None:
    if other is None:
        return
    width = other.embeddings.shape[1] if isinstance(other, Dataset) else other.width
    if width != data.embeddings.shape[1]:
        raise InputError(
            f"config.{name} has {width} values per face, the data {data.embeddings.shape[1]}."
        )
    if name == "train" and len({other.extractor, data.extractor} - {""}) > 1:
        raise InputError(
            f"config.train's extractor is {other.extractor}, the data's {data.extractor}."
        )


def _folds(config: ConfigDict, seed: int, data: Dataset, pairs: Pairs | None) -> np.ndarray:
    rng = derived_rng(seed, "folds")
    if pairs:
        dealt = splits.assign_folds(rng, data, int(pairs.folds.max()) + 1)
        return np.array(list(map(pairs.fold_of.get, data.subjects.tolist(), dealt)))
    if config.protocol != "set_aside":
        return splits.assign_folds(rng, data, config.folds)
    # Chosen by a hash of the name, so that the same people are set aside for any seed or sample.
    rest = np.array([zlib.crc32(name.encode()) % SET_ASIDE > 0 for name in data.subjects.tolist()])
    fold_of = np.zeros(len(data), int)
    fold_of[rest] = 1 + splits.assign_folds(rng, data.take(rest), SET_ASIDE - 1)
    return fold_of


def _without(faces: Dataset, unseen: Dataset, name: str) -> Dataset:
    """`faces` without the people who share an embedding or a name with `unseen`."""
    shared = np.isin(splits.row_digests(faces), splits.row_digests(unseen))
    if faces.has_identities and unseen.has_identities:
        # Two data sets may both number their people, so equal numbers are not a match.
        shared |= np.isin(faces.subjects, unseen.subjects) & ~np.strings.isdigit(faces.subjects)
    shared |= np.isin(faces.subjects, faces.subjects[shared]) & (faces.subjects != "")
    if shared.all():
        raise InputError(f"Everybody in config.{name}.path is also among the attacked people.")
    return faces.take(~shared)


def _cut_down(rng: np.random.Generator, method: Dataset, own: ConfigDict) -> Dataset:
    """The small data set that `config.own` asks for."""
    if min(own.values()) < 0:
        raise InputError("The keys of config.own are 0 (no limit) or more.")
    method = method.take(photo_counts(method.subjects) >= own.least_photos)
    limits = (own[key] or len(method) for key in ("people", "most_photos"))
    return method.take(sample_rows(rng, method.subjects, *limits))
