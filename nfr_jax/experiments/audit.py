"""The audit: measures what labelled templates leak, whether given or made by a given model."""

import dataclasses
import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from nfr_jax.data.dataset import Dataset, as_embeddings, as_subjects, as_text
from nfr_jax.errors import InputError, unknown
from nfr_jax.evaluation import splits
from nfr_jax.evaluation.attack_stage import attack, check_settings
from nfr_jax.evaluation.evidence import Evidence, InformedEvidence, UninformedEvidence
from nfr_jax.evaluation.records import Attempts
from nfr_jax.experiments import provenance, summary
from nfr_jax.experiments.config import default_config
from nfr_jax.experiments.fold import AttackResult, measuring_code
from nfr_jax.experiments.results import RowResult, StudyResults
from nfr_jax.experiments.roles import seeds_of
from nfr_jax.experiments.rows import method_code
from nfr_jax.experiments.stages import Stages, derived_key, derived_rng, derived_seed, digest
from nfr_jax.model.base import Model
from nfr_jax.model.profile import is_foreign
from nfr_jax.model.registry import find_method


def audit(
    data: Dataset, model: Model | None = None, *, seed: int = 0, folds: int = 5, **settings: Any
) -> RowResult:
    """Runs the attackers on every attribute of `data`.

    Args:
        data: templates with their subjects and attributes. With a `model`, embeddings.
        model: makes the templates, and the attackers then hold it too.
        seed: of the folds and the attackers.
        folds: each is tested once, by attackers who learn from the others.
        **settings: keys of a configuration's `attack` section, such as `attackers` and `trials`.

    Returns:
        The row of `results.json`. `.best[attribute].accuracy` is the best attacker's accuracy.
    """
    config, rows = default_config(), as_embeddings(data.embeddings)
    for name in settings.keys() - config.attack.keys():
        raise unknown("attack setting", name, config.attack.keys())
    config.attack.update({k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()})
    config.update(seed=seed, folds=folds)
    labels = {name: as_text(values, name, len(rows)) for name, values in data.attributes.items()}
    subjects = as_subjects(data.subjects, len(rows))
    checked = dataclasses.replace(data, embeddings=rows, subjects=subjects, attributes=labels)
    with tempfile.TemporaryDirectory() as workdir:
        return run(config, checked, Path(workdir), model).rows[0]


def run(config: ConfigDict, data: Dataset, workdir: Path, model: Model | None) -> StudyResults:
    """Runs an audit and returns its results. Attackers learn from all folds but the test fold."""
    if not data.attributes:
        raise InputError("An audit needs labels, such as a gender column, beside the templates.")
    check_settings(config.attack)
    if model:
        model.check_extractor(data.extractor)
        faces = as_embeddings(data.embeddings, model.width)
        if model.profile and is_foreign(model.profile, faces[:4096]).mean() > 0.5:
            raise InputError(
                "These are not embeddings of the model's face model.", "wrong_face_model"
            )
    joined = splits.with_copies_joined(data)
    assignments = {
        seed: splits.assign_folds(derived_rng(seed, "folds"), joined, config.folds)
        for seed in seeds_of(config)
    }
    usable, stages = splits.usable_labels(joined, list(assignments.values())), Stages.open(workdir)
    inputs = [measuring_code(__name__, config.attack), config.attack.to_dict(), usable.digest()]
    inputs += [model and [model.fingerprint, method_code(find_method(type(model)))], config.folds]

    def attack_fold(exposed: Dataset, known: int, seed: int, tuned: Any) -> AttackResult:
        evidence: Evidence = UninformedEvidence(exposed.embeddings, known)
        if model:
            evidence = InformedEvidence(derived_key(seed), model, exposed.embeddings, known)
        found = attack(seed, evidence, exposed, config.attack, tuned)
        if not any(found.values()):
            raise InputError("Those attackers need the model (--model), or another kind of label.")
        return AttackResult(found)

    attempts: list[Attempts] = []
    answers = []
    tests = [(seed, fold) for seed in assignments for fold in range(config.folds)]
    for seed, fold in tqdm(tests, desc="audit", unit="fold"):
        rng = derived_rng(seed, "roles", fold)
        split = splits.split(rng, usable, assignments[seed], fold, "paper")
        exposed, known = usable.take(np.append(split.attacker, split.test)), len(split.attacker)
        tuned = attempts[0] if attempts and not config.attack.tune_each_fold else None
        compute = functools.partial(attack_fold, exposed, known, derived_seed(seed, fold), tuned)
        attempts.append(
            stages.result([inputs, tests[0], seed, fold], AttackResult, compute).attacks
        )
        answers.append(summary.Answers.of(exposed, known))
    row = RowResult(
        method=model.method if model else "audited",
        label=f"templates of {model.method}" if model else "audited templates",
        options={},
        settings=dict(model.options) if model else {},
        **summary.of_attacks(config.seed, attempts, answers),
    )
    header = provenance.header("audit", config, data, usable.notes)
    return StudyResults(**vars(header), rows=(row,), splits=digest([usable.digest(), tests]))
