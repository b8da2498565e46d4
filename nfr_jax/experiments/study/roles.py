"""Assigns people to roles in each fold of a study: training, held back, attacker's and test."""

import dataclasses
import functools
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError, unknown
from nfr_jax.data.dataset import Dataset, check_one_face_model, checked
from nfr_jax.data.files.pairs import Pairs, read_pairs
from nfr_jax.data.people import photo_counts, sample_rows
from nfr_jax.data.selection import kept_rows, load_dataset
from nfr_jax.enlargement.population import (
    Population,
    as_population,
    check_ample,
    read_population,
    without_shared_subject,
)
from nfr_jax.evaluation import leakage, splits
from nfr_jax.experiments.seeds import derived_key, derived_rng, derived_seed, digest
from nfr_jax.model.base import Model
from nfr_jax.model.fitting import fit_dataset
from nfr_jax.model.registry import Method

SET_ASIDE = 5  # the set_aside protocol tests one person in this many


@dataclasses.dataclass(frozen=True, eq=False)
class Roles:
    """The people of one fold.

    Attributes:
        method: the faces that methods are fitted on.
        held_back: the faces that thresholds and dials are set on.
        exposed: the attacker's `known` rows, then the test rows, as attacks see them.
        test: the test rows with their original subjects, before copies were joined.
        pairs: (pairs, 2, d) faces, which pairs are genuine, and which are tested.
        shared_models: whether every fold of this seed fits on the same people.
    """

    seed: int
    number: int
    method: Dataset
    held_back: Dataset
    exposed: Dataset
    known: int
    test: Dataset
    population: Dataset | Population | None = None
    pairs: tuple | None = None
    shared_models: bool = False

    def key(self, *purpose: Any) -> jax.Array:
        """This fold's key for one purpose."""
        return derived_key(self.seed, self.number, *purpose)

    def fit_seed(self, method: Method, copy: int) -> int:
        """The seed of a method's model. Each `copy` has its own secret."""
        return derived_seed(self.seed, 0 if self.shared_models else self.number, method.name, copy)

    def fit(self, method: Method, options: dict, copy: int = 0, rows: Any = slice(None)) -> Model:
        """Fits a method on `rows` of this fold's training people."""
        population = self._statistics if method.kind.uses_population else None
        seed = self.fit_seed(method, copy)
        return fit_dataset(self.method.take(rows), method, seed, options, population, extras=False)

    @functools.cached_property
    def _statistics(self) -> Population | None:
        return check_ample(as_population(self.population)) if self.population else None

    @functools.cached_property
    def identity(self) -> str:
        """A digest of every role but the population."""
        people = [data.digest() for data in (self.method, self.held_back, self.exposed, self.test)]
        pairs = self.pairs and [zlib.crc32(array.tobytes()) for array in self.pairs]
        return digest([self.seed, self.number, self.known, self.test.has_identities, people, pairs])


class Folds:
    """All the data of a study, with each person assigned to a fold.

    `data`, `train` and `population` are read as `config` says, unless they are given.

    Attributes:
        data: as loaded, with the study's notes.
        exposed: the same rows after `splits.with_copies_joined` and `splits.usable_labels`.
        assignments: each row's fold, by seed.
        tested: the seed and number of every fold that is tested.
        whole: under the pairs protocol, every image, since the pairs name some that `data` drops.
    """

    def __init__(
        self, config: ConfigDict, data: Any = None, train: Any = None, population: Any = None
    ) -> None:
        if config.protocol not in splits.PROTOCOLS:
            raise unknown("protocol", config.protocol, splits.PROTOCOLS)
        if (config.protocol == "pairs") != bool(config.data.pairs):
            raise InputError("config.protocol=pairs and config.data.pairs=pairs.txt go together.")
        untrimmed = {"subjects": 0, "per_subject": 0} if config.data.pairs else {}
        self.config, self.whole = config, load_dataset(_with_data(config, untrimmed), data)
        self.pairs = read_pairs(config.data.pairs, self.whole) if config.data.pairs else None
        data = self.whole.take(kept_rows(self.whole.subjects, config)) if self.pairs else self.whole
        joined = splits.with_copies_joined(data)
        self.assignments = {s: _folds(config, s, joined, self.pairs) for s in seeds_of(config)}
        count = (
            1 if config.protocol == "set_aside" else max(map(max, self.assignments.values())) + 1
        )
        self.tested = [(seed, number) for seed in self.assignments for number in range(count)]
        if data.has_identities:
            splits.require_pairs(data, config.folds)
        self.exposed = splits.usable_labels(joined, list(self.assignments.values()))
        labels = {
            name: data.attributes[name] if leakage.is_continuous(usable) else usable
            for name, usable in self.exposed.attributes.items()
        }
        if config.train.path and not Path(config.train.path).expanduser().exists():
            raise InputError(f"config.train.path is {config.train.path}, which does not exist.")
        if config.train.path or train is not None:
            train = load_dataset(_with_data(config, config.train), train)
        if config.population.path:
            population = read_population(config.population.path, config)
        self.train = train
        self.population = (
            checked(without_shared_subject(population))
            if isinstance(population, Dataset)
            else population
        )
        check_one_face_model("config.data and config.train", data, train)
        check_one_face_model("config.data and config.population", data, self.population)
        notes = (*self.exposed.notes, *self._notes(data))
        self.data = dataclasses.replace(data, attributes=labels, notes=notes)

    def roles(self, seed: int, number: int) -> Roles:
        """The roles when fold `number` is tested."""
        rng, fold_of = derived_rng(seed, "roles", number), self.assignments[seed]
        split = splits.roles(rng, self.exposed, fold_of, number, self.config.protocol)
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
            population=population,
            pairs=self._paired(number, method),
            shared_models=self.train is not None,
        )

    def _paired(self, number: int, method: Dataset) -> tuple | None:
        """This fold's test pairs, and the other folds' pairs that the method was not fitted on."""
        if not self.pairs:
            return None
        people, tested = self.whole.subjects[self.pairs.rows], self.pairs.folds == number
        if not tested[used := ~np.isin(people, method.subjects).any(1)].any():
            return None
        faces = self.whole.embeddings[self.pairs.rows[used]]
        return faces, (people[:, 0] == people[:, 1])[used], tested[used]

    def _notes(self, data: Dataset) -> Iterator[str]:
        train, public = (Path(self.config[key].path).name for key in ("train", "population"))
        if not data.has_identities:
            yield "The data has no identities, so no error rate or linkage is measured."
        if self.train:
            yield f"The methods were fitted on {train or 'another data set'}."
        if isinstance(self.population, Dataset):
            yield f"The population is {public or 'the given one'}, less anybody attacked."
        elif self.population:
            yield f"The population is {public or 'given'}. Its statistics may include test people."
        if self.config.own.people:
            yield f"The methods were fitted on at most {self.config.own.people:,} people."
        if self.pairs and self.pairs.missing:
            yield f"{self.pairs.missing:,} pairs lack an image, and are left out."


def seeds_of(config: ConfigDict) -> list[int]:
    """`config.seeds`, or else the one `config.seed`."""
    seeds = list(dict.fromkeys(config.seeds or (config.seed,)))
    if not all(isinstance(seed, int) and seed >= 0 for seed in seeds):
        raise InputError("Seeds are whole numbers from 0.")
    return seeds


def _with_data(config: ConfigDict, keys: Any) -> ConfigDict:
    other = config.copy_and_resolve_references()
    other.data.update(keys)
    return other


def _folds(config: ConfigDict, seed: int, data: Dataset, pairs: Pairs | None) -> np.ndarray:
    rng = derived_rng(seed, "folds")
    if pairs:
        dealt = splits.assign_folds(rng, data, max(*pairs.fold_of.values(), 2) + 1)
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
