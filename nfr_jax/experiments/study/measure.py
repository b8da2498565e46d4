"""Measures one row of a study (a method with one choice of options) on one fold."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from nfr_jax import planner
from nfr_jax.evaluation import linkage, verification
from nfr_jax.evaluation.attack_stage import attack
from nfr_jax.evaluation.evidence import Evidence, InformedEvidence
from nfr_jax.evaluation.inversion import inversion
from nfr_jax.evaluation.pattern_evidence import informed
from nfr_jax.evaluation.records import Attempts, Inversion, Link, Recognition
from nfr_jax.experiments.seeds import derived_rng, derived_seed
from nfr_jax.experiments.study.roles import Roles
from nfr_jax.experiments.study.rows import Row
from nfr_jax.model.negative import NegativeModel, why_not

MAX_LOSSES = 200  # points of a loss curve


@dataclasses.dataclass(frozen=True)
class FoldResult:
    """One row on one fold. What the data, the method or the settings do not allow is None.

    `positive_counts` and `negative_counts` are the genuine and the impostor pairs at each distance.
    """

    settings: Mapping[str, Any]
    attacks: Attempts
    inversion: Inversion[float]
    losses: tuple[float, ...]
    dial: tuple[float, bool] | None
    recognition: Recognition | None = None
    pairs_accuracy: float | None = None
    positive_counts: list[list[int]] | None = None
    negative_counts: list[list[int]] | None = None
    links: Mapping[str, Mapping[str, Link]] | None = None  # by case, then by linker
    forgery_accepted: float | None = None
    positive_attacks: Attempts | None = None


def measure(config: ConfigDict, roles: Roles, row: Row, fit: Callable, tuned: Any) -> FoldResult:
    """All measurements of `row`.

    Args:
        config: the study's.
        roles: the fold's people.
        row: the method and its options.
        fit: `fit(row, copy)` gives a row's model. Each `copy` has its own secret.
        tuned: None, or an earlier `FoldResult` whose hyperparameters are used without tuning.
    """
    dial, kept, test = None, row.secret == "kept", roles.test
    if row.target and row.dial:
        dial = verification.calibrate_dial(
            roles.key("dial"),
            fit(row.target, 0),
            lambda value: roles.fit(row.method, row.dialled(value).options),
            row.dial[1:],
            roles.held_back,
        )
        row = row.dialled(dial[0])

    def evidence_of(model: Any, copy: int) -> InformedEvidence:
        held, faces = model.without_secrets() if kept else model, roles.exposed.embeddings
        return informed(roles.key("attack", copy), held, faces, roles.known)

    model, seed = fit(row, 0), derived_seed(roles.seed, roles.number)
    evidence, found = evidence_of(model, 0), dict[str, Any]()
    attacks = attack(seed, evidence, roles.exposed, config.attack, tuned and tuned.attacks)
    if config.attack.positives and isinstance(model, NegativeModel):
        positives = Evidence(evidence.probes, roles.known)
        earlier = tuned and tuned.positive_attacks
        found["positive_attacks"] = attack(seed, positives, roles.exposed, config.attack, earlier)
    if roles.pairs:
        found["pairs_accuracy"] = _pairs_accuracy(roles, model, kept)
    if test.has_identities:
        recognition = verification.verify(roles.key("verify"), model, roles.held_back, test, kept)
        found["recognition"] = recognition
        if not why_not(model, equation=4):
            positive = planner.positive_counts(model, test.embeddings, test.subjects)
            negative = _negative_counts(model, evidence, test.subjects)
            found |= {"positive_counts": positive.tolist(), "negative_counts": negative.tolist()}
        if config.linkage:
            renewed, threshold = fit(row, 1), recognition.deployed.threshold
            subjects = np.concatenate([roles.exposed.subjects[: roles.known], test.subjects])
            rng, key = derived_rng(seed, "linkage"), roles.key("forgery")
            # A forger submits an embedding, which the system encodes under the new secret itself.
            renewal = renewed.reference(test.embeddings, roles.key("renewal"))
            forged = key, evidence, renewed, renewal, test.subjects, threshold
            found["links"] = linkage.linkage(rng, evidence, evidence_of(renewed, 1), subjects)
            found["forgery_accepted"] = linkage.forgeries_accepted(*forged)
    losses = np.ravel(model.params.get("losses", ()))
    pieces = np.array_split(losses, min(len(losses), MAX_LOSSES)) if len(losses) else []
    curve = tuple(float(piece.mean()) for piece in pieces)
    return FoldResult(dict(model.options), attacks, inversion(evidence), curve, dial, **found)


def _pairs_accuracy(roles: Roles, model: Any, kept: bool) -> float:
    assert roles.pairs
    faces, same, tested = roles.pairs

    def scored(model: Any) -> np.ndarray:
        probes = model.probe(faces[:, 0], roles.key("pairs", "probes"))
        return model.paired_scores(probes, model.reference(faces[:, 1], roles.key("pairs")))

    scores = np.where(same, scored(model), scored(model.without_secrets() if kept else model))
    return verification.pairs_accuracy(scores, same, tested)


def _negative_counts(model: Any, evidence: InformedEvidence, subjects: np.ndarray) -> np.ndarray:
    probes, references = evidence.probes[evidence.known :], evidence.stored[evidence.known :]
    counts = model.index(references).histograms(probes, subjects, subjects)
    own = np.rint(model.paired_scores(probes, references) * model.layout.length).astype(int)
    np.subtract.at(counts[0], own, 1)  # leave out each image against its own reference
    return counts
