"""The audit: measures what labelled templates leak, whether given or made by a given model."""

import dataclasses
import functools
import logging
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from nfr_jax.common.errors import InputError
from nfr_jax.data.dataset import Dataset
from nfr_jax.evaluation import splits
from nfr_jax.evaluation.attack_stage import attack, described
from nfr_jax.evaluation.evidence import Evidence, UninformedEvidence
from nfr_jax.evaluation.pattern_evidence import informed
from nfr_jax.evaluation.records import Attempts
from nfr_jax.experiments import provenance
from nfr_jax.experiments.results import RowResult, StudyResults
from nfr_jax.experiments.seeds import derived_key, derived_rng, derived_seed, digest
from nfr_jax.experiments.stages import Stages
from nfr_jax.experiments.study import summary
from nfr_jax.experiments.study.roles import seeds_of
from nfr_jax.experiments.study.schedule import Fold, each_fold
from nfr_jax.model import membership
from nfr_jax.model.base import Model
from nfr_jax.model.model_file import fingerprint
from nfr_jax.model.profile import check_face_model

MIN_UNSEEN = 50  # people; fewer could not show a leak


def run(config: ConfigDict, workdir: Path, data: Dataset, model: Model | None) -> StudyResults:
    """Runs an audit and returns its results. Attackers learn from all folds but the test fold."""
    if not data.attributes:
        raise InputError("An audit needs labels, such as a gender column, beside the templates.")
    inputs = [described(config.attack), model and [type(model), fingerprint(model)], config.folds]
    if model:
        check_face_model(model, data.embeddings, data.extractor)
        data = _unseen(data, model)
    joined = splits.with_copies_joined(data)
    assignments = {
        seed: splits.assign_folds(derived_rng(seed, "folds"), joined, config.folds)
        for seed in seeds_of(config)
    }
    usable, stages = splits.usable_labels(joined, list(assignments.values())), Stages(workdir)

    def attack_fold(exposed: Dataset, known: int, seed: int, *tuning: Any) -> Attempts:
        evidence: Evidence = UninformedEvidence(exposed.embeddings, known)
        if model:
            evidence = informed(derived_key(seed), model, exposed.embeddings, known)
        if not any((found := attack(seed, evidence, exposed, config.attack, *tuning)).values()):
            raise InputError("Those attackers need the model (--model), or another kind of label.")
        return found

    def measure_fold(test: Fold, earlier: Any) -> tuple[Attempts, summary.Answers]:
        seed, fold = test
        rng = derived_rng(seed, "roles", fold)
        split = splits.roles(rng, usable, assignments[seed], fold, "paper")
        rows, known = np.append(split.attacker, split.test), len(split.attacker)
        exposed, spared = usable.take(rows), assignments[seed][rows] // group == fold // group
        job = exposed, known, derived_seed(seed, fold), earlier and earlier[0], spared
        found = stages.result([inputs, job], Attempts, functools.partial(attack_fold, *job))
        progress.update()
        return found, summary.Answers(exposed.subjects, exposed.attributes, known)

    tests = [(seed, fold) for seed in assignments for fold in range(config.folds)]
    # Tuning takes most of the time, so a group of folds shares one, on the people outside it.
    group = config.folds // 2 if config.attack.tune_each_fold else 1
    tuners = {(seed, fold): (seed, fold - fold % group) for seed, fold in tests}
    tuners = tuners if config.attack.tune_each_fold else dict.fromkeys(tests, tests[0])
    with tqdm(desc="audit", total=len(tests), unit="fold", smoothing=0) as progress:
        done = each_fold(measure_fold, tests, len(usable), tuners)
    attempts, answers = map(list, zip(*done, strict=True))
    row = RowResult(
        method=model.method if model else "audited",
        label=f"templates of {model.method}" if model else "audited templates",
        options={},
        settings=dict(model.options) if model else {},
        **summary.of_attacks(config.seed, attempts, answers),
    )
    header = provenance.header("audit", config, dataclasses.replace(data, notes=usable.notes))
    return StudyResults(**header, rows=(row,), splits=digest([usable.digest(), tests]))


def _unseen(data: Dataset, model: Model) -> Dataset:
    """`data` without the people that `model` was fitted on, as it hides more of them."""
    if not model.params:
        return data
    marks, profile = model.extras.marks, model.extras.profile
    seen = membership.fitted_on(model, data)
    fitted, rest = np.unique(data.subjects[seen]), data.take(~seen)
    too_few = len(fitted) and len(np.unique(rest.subjects)) < MIN_UNSEEN
    if too_few or (profile and membership.same_people(profile, rest.embeddings, rest.subjects)):
        raise InputError(
            "The model was fitted on these people, so it hides more of them than of others. "
            "Audit it on other people: nfr_jax.split sets some aside before a fit.",
            "fitted_on",
        )
    if len(marks) and not len(fitted):
        return data
    note = f"{len(fitted):,} people are left out, since the model was fitted on them."
    if not len(marks):
        note = "This model does not record whom it was fitted on. Leave those people out yourself."
    logging.getLogger("nfr_jax").warning(note)
    return dataclasses.replace(rest, notes=(*rest.notes, note))
