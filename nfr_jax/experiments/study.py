"""The study: person-disjoint cross-validation of recognition and leakage for each method."""

import dataclasses
import sys
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from nfr_jax.data.dataset import Dataset
from nfr_jax.data.people import photo_counts, sample_rows
from nfr_jax.errors import InputError
from nfr_jax.evaluation.attack_stage import check_settings
from nfr_jax.evaluation.verification import ROC_FMRS
from nfr_jax.experiments import fold, provenance, summary, trial
from nfr_jax.experiments.fold import Fold, FoldResult
from nfr_jax.experiments.results import StudyResults
from nfr_jax.experiments.roles import Cast
from nfr_jax.experiments.rows import Row, plan_methods, plan_rows
from nfr_jax.experiments.stages import Stages, digest
from nfr_jax.model.registry import Method

TRIAL_PEOPLE = 60


def run(config: ConfigDict, workdir: Path) -> StudyResults:
    """Runs a study and returns its results. Stages already saved in `workdir` are reused."""
    methods = plan_methods(config)
    plan_rows(config, methods)  # a bad option fails before any data is read
    check_settings(config.attack)
    cast = Cast.load(config)
    methods, notes = _possible(methods, cast)
    calibrate = cast.data.has_identities or bool(cast.train and cast.train.has_identities)
    rows, stages = plan_rows(config, methods, calibrate), Stages.open(workdir)
    code = fold.measuring_code(fold.__name__, config.attack)
    _try_methods(Fold(config, stages, code, cast.roles(*cast.folds[0])), rows)

    measured: list[list[FoldResult]] = [[] for _ in rows]
    labels, sizes, identities = [], [], []
    # JAX does the large matrix products, and idle BLAS threads would compete with it for cores.
    with threadpool_limits(1), tqdm(total=len(rows) * len(cast.folds), unit="stage") as progress:
        for place, (seed, number) in enumerate(cast.folds, start=1):
            roles = cast.roles(seed, number)
            current = Fold(config, stages, code, roles)
            for row, results in zip(rows, measured, strict=True):
                progress.set_description(f"{provenance.device()}, fold {place}, {row.label}")
                results.append(current.measure(row, results[0] if results else None))
                progress.update()
            labels.append(summary.Answers.of(roles.exposed, roles.known))
            sizes.append(roles.sizes)
            identities.append(roles.identity)

    found = summary.of_study(config, rows, measured, labels)
    header = provenance.header("study", config, cast.data)
    notes += [
        f"{row.label}: no value of {row.calibrated.option} reaches the EER of {row.calibrated.to} "
        f"in {row.calibrated.missed_folds} of {len(sizes)} folds, so the two are not matched."
        for row in found
        if row.calibrated and row.calibrated.missed_folds
    ]
    facts = dataclasses.replace(
        header.data,
        notes=(*header.data.notes, *_notes(cast), *notes),
        rows_a_fold=tuple(sizes),
        missing_pairs=cast.pairs.missing if cast.pairs else None,
    )
    header, fmrs = dataclasses.replace(header, data=facts), tuple(ROC_FMRS.tolist())
    return StudyResults(**vars(header), rows=found, roc_fmr=fmrs, splits=digest(identities))


def _possible(methods: list[Method], cast: Cast) -> tuple[list[Method], list[str]]:
    """The methods that can be fitted on this data, and a note on each one that cannot."""
    fitted_on, reasons = cast.train or cast.data, {}
    for method in methods:
        if method.kind.uses_population and cast.population is None:
            reasons[method.name] = "needs labelled public faces in config.population.path"
        elif method.kind.needs_subjects and not fitted_on.has_identities:
            reasons[method.name] = "learns from identities, so it needs some in config.train.path"
    possible = [method for method in methods if method.name not in reasons]
    if reasons and len(possible) == 1:
        raise InputError("{} {}.".format(*next(iter(reasons.items()))))
    notes = [f"{name} is left out: it {reason}." for name, reason in reasons.items()]
    for note in notes:
        print(note, file=sys.stderr)
    return possible, notes


def _try_methods(first: Fold, rows: list[Row]) -> None:
    """Fits each method on a few people and checks it, those from outside the package first."""
    subjects, rng = first.roles.method.subjects, np.random.default_rng(0)
    few = sample_rows(rng, subjects, TRIAL_PEOPLE, 4)
    several = np.flatnonzero(photo_counts(subjects) > 1)
    few[several] |= sample_rows(rng, subjects[several], TRIAL_PEOPLE, 4)
    faces = first.roles.test.embeddings[np.unique(first.roles.test.subjects, return_index=True)[1]]
    once = {row.method.name: row for row in reversed(rows)}
    for row in sorted(once.values(), key=lambda row: not row.method.outside):
        with trial.rule(row.method, "train returns a dict of arrays"):
            try:
                model = first.fit(row, row.options | dict(row.method.kind.trial_options), 0, few)
            except InputError:  # it may only need more people
                model = first.model(row)
        trial.try_model(row.method, model, faces)


def _notes(cast: Cast) -> list[str]:
    config, notes = cast.config, []
    if not cast.data.has_identities:
        notes.append("The data has no identities, so no error rate or linkage is measured.")
    if cast.train:
        notes.append(f"The methods were fitted on {Path(config.train.path).name}.")
    if cast.population is not None:
        faces = isinstance(cast.population, Dataset)
        notes.append(
            f"The population is {Path(config.population.path).name}"
            + (", less anybody attacked." if faces else ". Its statistics may include test people.")
        )
    if config.own.people:
        notes.append(f"The methods were fitted on at most {config.own.people:,} people.")
    if cast.pairs and cast.pairs.missing:
        notes.append(f"{cast.pairs.missing:,} pairs lack an image, and are left out.")
    return notes
