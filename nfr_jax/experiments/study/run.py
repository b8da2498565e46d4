"""The study: person-disjoint cross-validation of recognition and leakage for each method."""

import dataclasses
import functools
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from nfr_jax.common.errors import InputError
from nfr_jax.data.people import repeated, sample_rows
from nfr_jax.evaluation.attack_stage import described
from nfr_jax.evaluation.verification import ROC_FMRS
from nfr_jax.experiments import provenance, trial
from nfr_jax.experiments.results import StudyResults
from nfr_jax.experiments.seeds import digest
from nfr_jax.experiments.stages import Stages
from nfr_jax.experiments.study import summary
from nfr_jax.experiments.study.measure import FoldResult, measure
from nfr_jax.experiments.study.roles import Folds, Roles
from nfr_jax.experiments.study.rows import Row, plan_methods, plan_rows
from nfr_jax.experiments.study.schedule import Fold, each_fold
from nfr_jax.model.negative import NegativeModel, why_not
from nfr_jax.model.registry import Method

TRIAL_PEOPLE = 60


class _Measured(NamedTuple):
    results: list[FoldResult]  # one per row
    answers: summary.Answers
    sizes: dict[str, int]  # the rows in each role
    identity: str


def run(config: ConfigDict, workdir: Path, **given: Any) -> StudyResults:
    """Runs a study, on the data sets `given` as for `Folds`. Stages in `workdir` are reused."""
    methods = plan_methods(config)
    plan_rows(config, methods)  # a bad option fails before any data is read
    settings, folds = [described(config.attack), config.linkage], Folds(config, **given)
    print(f"Read {folds.data}.", file=sys.stderr)
    methods, notes = _possible(methods, folds)
    calibrate = folds.data.has_identities or bool(folds.train and folds.train.has_identities)
    rows, stages = plan_rows(config, methods, calibrate), Stages(workdir)
    _try_methods(first := folds.roles(*folds.tested[0]), rows)

    def measure_fold(fold: Fold, earlier: Any) -> _Measured:
        roles, results = folds.roles(*fold), []
        fit = functools.partial(_model, stages, roles)
        for place, row in enumerate(rows):
            tuned = earlier and earlier.results[place]
            inputs = [settings, row, roles.identity, roles.population, tuned]
            compute = functools.partial(measure, config, roles, row, fit, tuned)
            results.append(stages.result(inputs, FoldResult, compute))
            progress.set_postfix_str(f"fold {folds.tested.index(fold) + 1}, {row.label}", False)
            progress.update()
        answers = summary.Answers(roles.exposed.subjects, roles.exposed.attributes, roles.known)
        counts = {name: len(getattr(roles, name)) for name in ("method", "held_back", "test")}
        return _Measured(results, answers, counts | {"attacker": roles.known}, roles.identity)

    total = len(rows) * len(folds.tested)
    tuners = {} if config.attack.tune_each_fold else dict.fromkeys(folds.tested, folds.tested[0])
    with tqdm(desc=provenance.device(), total=total, unit="stage", smoothing=0) as progress:
        done = each_fold(measure_fold, folds.tested, len(first.exposed), tuners)
    by_fold, answers, sizes, identities = map(list, zip(*done, strict=True))
    measured = list(map(list, zip(*by_fold, strict=True)))
    found = summary.of_study(config, rows, measured, answers)
    notes += [
        f"{row.label}: no value of {row.calibrated.option} reaches the EER of {row.calibrated.to} "
        f"in {row.calibrated.missed_folds} of {len(sizes)} folds, so the two are not matched."
        for row in found
        if row.calibrated and row.calibrated.missed_folds
    ]
    data = dataclasses.replace(folds.data, notes=(*folds.data.notes, *notes))
    missing = folds.pairs.missing if folds.pairs else None
    header = provenance.header("study", config, data, rows_a_fold=(*sizes,), missing_pairs=missing)
    return StudyResults(
        **header, rows=found, roc_fmr=(*ROC_FMRS.tolist(),), splits=digest(identities)
    )


def _model(stages: Stages, roles: Roles, row: Row, copy: int) -> Any:
    """The row's model. Rows that differ only in options that training ignores share a training."""
    method, late = row.method, row.about_train("late_options")
    early = {name: value for name, value in row.options.items() if name not in late}
    population = method.kind.uses_population and roles.population
    inputs = [early, roles.fit_seed(method, copy), roles.method, population]
    model: Any = stages.model(inputs, method, lambda: roles.fit(method, early, copy))
    changed = dataclasses.replace(
        model, options=model.options | {n: row.options[n] for n in late if n in row.options}
    )
    if changed.options == model.options or not isinstance(model, NegativeModel):
        return changed
    params = model.with_edges(
        model.params, roles.method, changed.layout.bins, changed.layout.length
    )
    return dataclasses.replace(changed, params=params)


def _possible(methods: list[Method], folds: Folds) -> tuple[list[Method], list[str]]:
    """The methods that can be fitted on this data, and a note on all that is left out."""
    fitted_on, reasons = folds.train or folds.data, {}
    for method in methods:
        if method.kind.uses_population and folds.population is None:
            reasons[method.name] = "needs labelled public faces in config.population.path"
        elif method.kind.needs_subjects and not fitted_on.has_identities:
            reasons[method.name] = "learns from identities, so it needs some in config.train.path"
    possible = [method for method in methods if method.name not in reasons]
    if reasons and len(possible) == 1:
        raise InputError("{} {}.".format(*next(iter(reasons.items()))))
    notes = [f"{name} is left out: it {reason}." for name, reason in reasons.items()]
    notes += [
        f"{method.name} {reason}, so equation 4 does not describe it, and is left out."
        for method in possible
        if issubclass(method.kind, NegativeModel) and (reason := why_not(method.kind, equation=4))
    ]
    for note in notes:
        print(note, file=sys.stderr)
    return possible, notes


def _try_methods(roles: Roles, rows: list[Row]) -> None:
    """Fits each method on a few people and checks it, those from outside the package first."""
    subjects, rng = roles.method.subjects, np.random.default_rng(0)
    few, several = sample_rows(rng, subjects, TRIAL_PEOPLE, 4), np.flatnonzero(repeated(subjects))
    few[several] |= sample_rows(rng, subjects[several], TRIAL_PEOPLE, 4)
    faces = roles.test.embeddings[np.unique(roles.test.subjects, return_index=True)[1]]
    once = {row.method.name: row for row in reversed(rows)}
    for row in sorted(once.values(), key=lambda row: not row.method.outside):
        quick = row.options | dict(row.about_train("trial_options"))
        with trial.rule(row.method, "train returns a dict of arrays"):
            try:
                model = roles.fit(row.method, quick, rows=few)
            except InputError:  # it may only need more people
                model = roles.fit(row.method, row.options)
        trial.try_model(row.method, model, faces)
