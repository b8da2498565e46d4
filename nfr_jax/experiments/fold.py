"""Measures one row of a study (a method with one choice of options) on one fold."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from ml_collections import ConfigDict

from nfr_jax import planner
from nfr_jax.evaluation import linkage, verification
from nfr_jax.evaluation.attack_stage import attack
from nfr_jax.evaluation.attacker import attacker_modules, attackers
from nfr_jax.evaluation.evidence import Evidence, InformedEvidence
from nfr_jax.evaluation.inversion import inversion
from nfr_jax.evaluation.records import Attempts, DialSetting, Inversion, Links, Recognition
from nfr_jax.experiments.code_digest import code_digest
from nfr_jax.experiments.results import as_json
from nfr_jax.experiments.stages import Stages, derived_key, derived_rng, derived_seed
from nfr_jax.model.base import Model
from nfr_jax.model.training import fit_dataset

if TYPE_CHECKING:  # a stage depends on who the people are, not on the code that read them
    from nfr_jax.experiments.roles import Roles
    from nfr_jax.experiments.rows import Row

MAX_LOSSES = 200  # points of a loss curve


@dataclasses.dataclass(frozen=True)
class Histograms:
    """Genuine and impostor counts of each distance, before and after negation."""

    positive: tuple[tuple[int, ...], ...]
    negative: tuple[tuple[int, ...], ...]


@dataclasses.dataclass(frozen=True)
class FoldResult:
    """One row on one fold. What the data or the method does not allow is None."""

    settings: Mapping[str, Any]
    attacks: Attempts
    inversion: Inversion[float]
    losses: tuple[float, ...]
    dial: DialSetting | None
    recognition: Recognition | None
    pairs_accuracy: float | None
    histograms: Histograms | None
    links: Links | None
    positive_attacks: Attempts | None = None


@dataclasses.dataclass(frozen=True)
class AttackResult:
    """The saved result of a stage that runs only attacks."""

    attacks: Attempts


def measuring_code(module: str, settings: ConfigDict) -> str:
    """A digest of the code of `module`, and of the attackers that `settings` choose."""
    files = attacker_modules()
    return code_digest({module, *(files[one.name] for one in attackers(settings.attackers))})


@dataclasses.dataclass(frozen=True)
class Fold:
    """One test fold of a study. `code` is its `measuring_code`."""

    config: ConfigDict
    stages: Stages
    code: str
    roles: Roles

    def measure(self, row: Row, first: FoldResult | None) -> FoldResult:
        """All measurements of `row` on this fold, read from saved stages where they exist.

        `first` is the row's result on the first fold. Its hyperparameters are reused unless
        `attack.tune_each_fold` is set.
        """
        reused = None if self.config.attack.tune_each_fold else first
        settings = self.config.attack.to_dict() | {"positives": None}
        inputs = [self.code, self.roles.identity, row.identity, self._population(row), settings]
        inputs += [row.target and self._population(row.target)]
        inputs += [reused and as_json(reused)]
        result = self.stages.result(
            ["references", self.config.linkage, *inputs],
            FoldResult,
            lambda: self._references(row, reused.attacks if reused else None),
        )
        if not (self.config.attack.positives and row.method.kind.is_negative()):
            return result
        positives = self.stages.result(
            ["positives", *inputs],
            AttackResult,
            lambda: self._positives(row, reused.positive_attacks if reused else None),
        )
        return dataclasses.replace(result, positive_attacks=positives.attacks)

    def model(self, row: Row, dial: DialSetting | None = None, copy: int = 0) -> Model:
        """The row's model, fitted on the method's people. Each `copy` has its own secret."""
        kind, roles, options = row.method.kind, self.roles, dict(row.options)
        if dial and kind.dial:
            options[kind.dial[0]] = dial.value
        # Rows that differ only in options that training ignores share that training.
        late = {name: options.pop(name) for name in kind.late_options if name in options}
        seed = self._fit_seed(row, copy)
        trained = dataclasses.replace(row, options=options, secret="", target=None).identity
        model = self.stages.model(
            [trained, seed, roles.method.digest(), self._population(row)],
            row.method,
            lambda: self.fit(row, options, seed),
        )
        changed = {name: value for name, value in late.items() if value != model.options[name]}
        return model.adjusted(roles.method, **changed) if changed else model

    def fit(
        self, row: Row, options: Mapping[str, Any], seed: int, rows: Any = slice(None)
    ) -> Model:
        """Fits the row's method on `rows` of the fold's training people, without saving it."""
        population = self.roles.population if row.method.kind.uses_population else None
        faces = self.roles.method.take(rows)
        return fit_dataset(faces, row.method, seed, options, population, profiled=False)

    def _references(self, row: Row, tuned: Attempts | None) -> FoldResult:
        roles, dial, kept = self.roles, self._dial(row), row.secret == "kept"
        model, recognition = self.model(row, dial), None
        if roles.test.has_identities:
            key = self._key("verify")
            recognition = verification.verify(key, model, roles.held_back, roles.test, kept)
        evidence = self._evidence(model, kept, 0)
        losses = np.ravel(model.params.get("losses", ()))
        pieces = np.array_split(losses, min(len(losses), MAX_LOSSES)) if len(losses) else []
        return FoldResult(
            settings=dict(model.options),
            attacks=attack(self._seed, evidence, roles.exposed, self.config.attack, tuned),
            inversion=inversion(self._key("inversion"), evidence),
            losses=tuple(float(piece.mean()) for piece in pieces),
            dial=dial,
            recognition=recognition,
            pairs_accuracy=self._pairs_accuracy(model, kept),
            histograms=self._histograms(evidence) if recognition and model.is_negative() else None,
            links=(
                self._links(self.model(row, dial, copy=1), kept, evidence, recognition)
                if recognition and self.config.linkage
                else None
            ),
        )

    def _dial(self, row: Row) -> DialSetting | None:
        if not (row.target and row.method.kind.dial):
            return None
        name, weak, strong = row.method.kind.dial
        return verification.calibrate_dial(
            self._key("dial"),
            self.model(row.target),
            lambda value: self.fit(row, row.options | {name: value}, self._fit_seed(row, 0)),
            (weak, strong),
            self.roles.held_back,
        )

    def _pairs_accuracy(self, model: Model, kept: bool) -> float | None:
        if not (pairs := self.roles.pairs):
            return None

        def scored(model: Model) -> np.ndarray:
            probes = model.probe(pairs.faces[:, 0], self._key("pairs", "probes"))
            return model.paired_scores(
                probes, model.reference(pairs.faces[:, 1], self._key("pairs"))
            )

        scores = scored(model)
        if kept:
            scores = np.where(pairs.same, scores, scored(model.without_secrets()))
        return verification.pairs_accuracy(scores, pairs.same, pairs.tested)

    def _histograms(self, evidence: InformedEvidence) -> Histograms:
        model, test = evidence.model.as_negative("Equation 4"), self.roles.test
        probes, references = evidence.probes[evidence.known :], evidence.stored[evidence.known :]
        negative = model.index(references).histograms(probes, test.subjects, test.subjects)
        own = np.rint(model.paired_scores(probes, references) * model.layout.length).astype(int)
        np.subtract.at(negative[0], own, 1)  # leave out each image against its own reference
        positive = planner.positive_counts(model, test.embeddings, test.subjects)
        return Histograms(*(tuple(map(tuple, counts.tolist())) for counts in (positive, negative)))

    def _links(
        self, renewed: Model, kept: bool, old: InformedEvidence, found: Recognition
    ) -> Links:
        test, new = self.roles.test, self._evidence(renewed, kept, 1)
        subjects = np.concatenate([self.roles.exposed.subjects[: old.known], test.subjects])
        # A forger submits an embedding, which the system encodes under the new secret itself.
        references = renewed.reference(test.embeddings, self._key("renewal"))
        forged = self._key("forgery"), old, renewed, references, test.subjects
        return Links(
            linkage.linkage(derived_rng(self._seed, "linkage"), old, new, subjects),
            linkage.forgeries_accepted(*forged, found.deployed.threshold),
        )

    def _positives(self, row: Row, tuned: Attempts | None) -> AttackResult:
        roles, model = self.roles, self.model(row, self._dial(row))
        evidence = Evidence(model.probe(roles.exposed.embeddings, self._key("attack")), roles.known)
        return AttackResult(attack(self._seed, evidence, roles.exposed, self.config.attack, tuned))

    def _evidence(self, model: Model, kept: bool, copy: int) -> InformedEvidence:
        held, roles = model.without_secrets() if kept else model, self.roles
        return InformedEvidence(
            self._key("attack", copy), held, roles.exposed.embeddings, roles.known
        )

    def _population(self, row: Row) -> str | None:
        return self._population_digest if row.method.kind.uses_population else None

    @functools.cached_property
    def _population_digest(self) -> str | None:
        faces = self.roles.population_faces
        return None if faces is None else faces.digest()

    def _fit_seed(self, row: Row, copy: int) -> int:
        number = 0 if self.roles.shared_models else self.roles.number
        return derived_seed(self.roles.seed, number, row.method.name, copy)

    def _key(self, *purpose: Any) -> jax.Array:
        return derived_key(self.roles.seed, self.roles.number, *purpose)

    @property
    def _seed(self) -> int:
        return derived_seed(self.roles.seed, self.roles.number)
