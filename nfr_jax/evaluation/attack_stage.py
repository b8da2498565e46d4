"""The attack stage: tune each attacker on its own people, then label the stolen templates."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import sklearn
from ml_collections import ConfigDict
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError
from nfr_jax.evaluation import splits, tuning
from nfr_jax.evaluation.attacker import Attacker, View, attackers
from nfr_jax.evaluation.evidence import Evidence
from nfr_jax.evaluation.leakage import balanced_accuracy
from nfr_jax.parallel import thread_map

Outcomes = dict[str, dict[str, dict[str, Any]]]  # attribute, attacker, outcome


def check_settings(settings: ConfigDict) -> None:
    """Refuses an `attack` section that cannot run, before any work is done."""
    attackers(settings.attackers)
    if settings.trials < 1 or settings.inner_folds < 2 or settings.sample < 2 * splits.MAX_CLASSES:
        raise InputError("config.attack needs at least 1 trial, 2 inner_folds and a sample of 64.")


def attack(
    seed: int,
    evidence: Evidence,
    data: Dataset,
    settings: ConfigDict,
    tuned: Outcomes | None = None,
) -> Outcomes:
    """Runs every attacker whose view `evidence` offers on every attribute.

    Args:
        seed: for samples, inner folds and classifiers.
        evidence: the templates.
        data: the subjects and labels of the same rows.
        settings: the `attack` section of a configuration.
        tuned: earlier outcomes, whose hyperparameters then replace tuning.

    Returns:
        Each attack's `accuracy`, `hyperparameters`, and `correct`: a 0 or 1 a labelled stolen row.
    """
    chosen = [one for one in attackers(settings.attackers) if evidence.offers(one.view)]
    jobs = [(name, attacker) for attacker in chosen for name in data.attributes]
    seen = {attacker.view: getattr(evidence, attacker.view) for _, attacker in jobs}

    def run(job: tuple[str, Attacker]) -> dict[str, Any]:
        name, attacker = job
        text, view = data.attributes[name], seen[attacker.view]
        labels, rows = np.unique(text, return_inverse=True)[1], np.flatnonzero(text != "")
        own, stolen = rows[rows < evidence.known], rows[rows >= evidence.known]
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            if tuned:
                best = tuned[name][attacker.name]["hyperparameters"]
            else:
                best = tune(seed, attacker, view, own, labels, data.subjects, settings)
            guesses = attacker.predict(view.task(own, stolen, labels, data.subjects, seed), **best)
        correct = guesses == labels[stolen]
        return {
            "accuracy": balanced_accuracy(labels[stolen], correct),
            "hyperparameters": best,
            "correct": "".join(np.where(correct, "1", "0")),
        }

    outcomes: Outcomes = {name: {} for name in data.attributes}
    with threadpool_limits(1), warnings.catch_warnings():
        # A trial with a fixed budget of steps need not converge, and may revisit a point.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The objective has been evaluated|Some inputs do not")
        for (name, attacker), outcome in zip(jobs, thread_map(run, jobs), strict=True):
            outcomes[name][attacker.name] = outcome
    return outcomes


def balanced_sample(rng: np.random.Generator, labels: np.ndarray, size: int) -> np.ndarray:
    """At most `size` positions, as many of each class."""
    classes, counts = np.unique(labels, return_counts=True)
    each = min(counts.min(), size // len(classes))
    picks = [rng.permutation(np.flatnonzero(labels == kind))[:each] for kind in classes]
    return np.sort(np.concatenate(picks))


def tune(
    seed: int,
    attacker: Attacker,
    view: View,
    rows: np.ndarray,
    labels: np.ndarray,
    subjects: np.ndarray,
    settings: ConfigDict,
) -> dict[str, Any]:
    """The hyperparameters that do best on person-disjoint inner folds of a balanced sample."""
    rng = np.random.default_rng(seed)
    rows = rows[balanced_sample(rng, labels[rows], settings.sample)]
    fold_of = splits.deal(rng, subjects[rows], [labels[rows]], settings.inner_folds)
    folds = [(rows[fold_of != fold], rows[fold_of == fold]) for fold in np.unique(fold_of)]
    folds = [(train, test) for train, test in folds if len(np.unique(labels[train])) > 1]
    if not folds:  # one person a class leaves nothing to validate on
        return {}
    if attacker.out_of_bag:
        folds = [(rows, rows)]
    tasks = [view.task(train, test, labels, subjects, seed) for train, test in folds]
    truth = np.concatenate([labels[test] for _, test in folds])
    predict = attacker.out_of_bag or attacker.predict

    def accuracy(point: Mapping[str, Any]) -> float:
        guesses = np.concatenate([predict(task, **point) for task in tasks])
        return balanced_accuracy(truth, guesses == truth)

    parameters = inspect.signature(attacker.predict).parameters
    start = {name: parameters[name].default for name in attacker.space}
    return tuning.maximise(accuracy, attacker.space, start, settings.trials, seed)
