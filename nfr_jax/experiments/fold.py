"""The measurements of one row on one fold."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from nfr_jax import planner
from nfr_jax.data.dataset import Dataset
from nfr_jax.evaluation import protection, verification
from nfr_jax.evaluation.attack_stage import Outcomes, attack
from nfr_jax.evaluation.evidence import Evidence, InformedEvidence
from nfr_jax.evaluation.splits import Split
from nfr_jax.experiments.rows import Row
from nfr_jax.experiments.stages import Stages, derived_key, derived_rng, derived_seed
from nfr_jax.model.base import Model
from nfr_jax.model.negative import NegativeModel
from nfr_jax.model.registry import find_method
from nfr_jax.model.training import fit_dataset


@dataclasses.dataclass(frozen=True)
class Fold:
    """One test fold of a study, with the people who play the other roles."""

    config: ConfigDict
    stages: Stages
    data: Dataset
    split: Split
    number: int

    def measure(self, row: Row, first: dict[str, Any] | None) -> dict[str, Any]:
        """Everything about `row`. `first` is its first fold's result, which holds the tuning."""
        tuned = {} if first is None or self.config.attack.tune_each_fold else first
        linkage = self.config.linkage and self.number == 0
        name = [self.number, row.identity, self.config.attack.to_dict()]
        result = self.stages.result(
            ["references", linkage, *name],
            lambda: self._references(row, tuned.get("attacks"), linkage),
        )
        if self.config.attack.positives and issubclass(find_method(row.method).kind, NegativeModel):
            result["positive_attacks"] = self.stages.result(
                ["positives", *name], lambda: self._positives(row, tuned.get("positive_attacks"))
            )
        return result

    def model(self, row: Row, copy: int = 0) -> Model:
        """The row's model, fitted on the method's people. Each `copy` has its own secret."""
        options, train = dict(row.options), self.data.take(self.split.method)
        kind = find_method(row.method).kind
        if row.target and kind.dial:
            key, held_back = self._key("dial"), self.data.take(self.split.held_back)
            options[kind.dial[0]] = verification.calibrate_dial(
                key, self.model(row.target), row.method, options, held_back
            )
        # Rows that differ in k alone share one enlargement.
        bins = options.pop("bins", None) if issubclass(kind, NegativeModel) else None
        seed = derived_seed(self.config.seed, self.number, row.method, copy)
        model = self.stages.model(
            [self.number, copy, Row(row.method, options).identity],
            lambda: fit_dataset(train, row.method, seed, options),
        )
        if isinstance(model, NegativeModel) and bins not in (None, model.layout.bins):
            return model.adjusted(train, bins=bins)
        return model

    def _references(self, row: Row, tuned: Outcomes | None, linkage: bool) -> dict[str, Any]:
        model = self.model(row)
        held_back, test = self.data.take(self.split.held_back), self.data.take(self.split.test)
        result = verification.verify(self._key("verify"), model, held_back, test)
        evidence = self._evidence(model, 0)
        result["settings"] = dict(model.options)
        result["attacks"] = attack(self._seed, evidence, self._exposed, self.config.attack, tuned)
        result["inversion"] = protection.inversion(self._key("inversion"), evidence)
        if isinstance(model, NegativeModel):
            probes = evidence.probes[evidence.known :]
            index = model.index(model.negate(probes, self._key("verify")))
            negative = index.histograms(probes, test.subjects, test.subjects)
            negative[0, -1] -= len(probes)  # each image against its own negative
            positive = planner.positive_counts(model, test.embeddings, test.subjects)
            result["histograms"] = {"positive": positive.tolist(), "negative": negative.tolist()}
        if linkage:
            renewed = self._evidence(self.model(row, copy=1), 1)
            rng, threshold = derived_rng(self._seed, "linkage"), result["deployed"]["threshold"]
            result["linkage"] = protection.linkage(rng, evidence, renewed, test.subjects, threshold)
        return result

    def _positives(self, row: Row, tuned: Outcomes | None) -> Outcomes:
        positives = self.model(row).probe(self._exposed.embeddings)
        evidence = Evidence(positives, len(self.split.attacker))
        return attack(self._seed, evidence, self._exposed, self.config.attack, tuned)

    def _evidence(self, model: Model, copy: int) -> InformedEvidence:
        key, known = self._key("attack", copy), len(self.split.attacker)
        return InformedEvidence(key, model, self._exposed.embeddings, known)

    def _key(self, *purpose: Any) -> jax.Array:
        return derived_key(self.config.seed, self.number, *purpose)

    @property
    def _seed(self) -> int:
        return derived_seed(self.config.seed, self.number)

    @functools.cached_property
    def _exposed(self) -> Dataset:
        """The attacker's rows, then the test rows."""
        return self.data.take(np.concatenate([self.split.attacker, self.split.test]))
