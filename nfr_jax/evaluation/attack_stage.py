"""The attack stage: tune each attacker on its own people, then label the stolen templates."""

import contextlib
import functools
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import sklearn
from ml_collections import ConfigDict
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import thread_map
from nfr_jax.data.attributes import MAX_CLASSES
from nfr_jax.data.dataset import Dataset
from nfr_jax.evaluation import leakage, splits, tuning
from nfr_jax.evaluation.attacker import Attacker, Task, View, attackers
from nfr_jax.evaluation.attackers._bagging import bags
from nfr_jax.evaluation.evidence import Evidence
from nfr_jax.evaluation.records import Attempt, Attempts

WORKING_BYTES = 5 << 28  # shared by the running attackers of a fold, whatever the number of cores
LARGE_PAIRS = 1 << 26  # above this many attacker rows × all rows, views are built one at a time
THREADS = 8  # more would wait for Python's lock, and each holds on to freed memory
SCREENING_ROWS = 500  # a trial is first scored on just enough inner folds to cover this many rows
FINALISTS = 3  # the best trials, which are then scored on all inner folds

# Warnings to drop, along with ConvergenceWarning: a trial has a fixed number of steps, so it need
# not converge, and the search may try a point twice.
_HARMLESS = re.compile("The objective has been evaluated|`sklearn.utils.parallel.delayed`")
_UNDISTURBED = threading.Lock()


def described(settings: ConfigDict) -> dict[str, Any]:
    """An `attack` section with its attackers looked up. One that cannot run is refused."""
    if settings.trials < 1 or settings.inner_folds < 2 or settings.sample < 2 * MAX_CLASSES:
        raise InputError("config.attack needs at least 1 trial, 2 inner_folds and a sample of 64.")
    return settings.to_dict() | {"attackers": attackers(settings.attackers)}


def attack(
    seed: int,
    evidence: Evidence,
    data: Dataset,
    settings: ConfigDict,
    tuned: Attempts | None = None,
    spared: np.ndarray | None = None,
) -> Attempts:
    """Attacks every attribute with every attacker whose view `evidence` offers.

    Args:
        seed: for samples, inner folds and classifiers.
        evidence: the templates.
        data: the subjects and attributes of the same rows. Floats are a continuous attribute.
        settings: the `attack` section of a configuration.
        tuned: earlier attempts, whose hyperparameters are then used without tuning.
        spared: a mask of the rows that tuning must not see, though the attackers learn from them.

    Returns:
        Each `Attempt`, by attribute and then by attacker.
    """
    jobs = [
        (name, attacker)
        for attacker in attackers(settings.attackers)
        if evidence.offers(attacker.view)
        for name, labels in data.attributes.items()
        if attacker.regress or not leakage.is_continuous(labels)
    ]

    def labels_and_rows(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        labels = data.attributes[name]
        rows = np.flatnonzero(leakage.is_known(labels))
        if not leakage.is_continuous(labels):
            labels = np.unique(labels, return_inverse=True)[1]
        return labels, rows[rows < evidence.known], rows[rows >= evidence.known]

    def prepare(view: View, name: str, attacker: Attacker) -> Mapping[str, Any]:
        if tuned and attacker.name in tuned[name]:
            return tuned[name][attacker.name].hyperparameters
        labels, own, _ = labels_and_rows(name)
        own = own if spared is None else own[~spared[own]]
        return tune(seed, attacker, view, own, labels, data.subjects, settings)

    def attempt(view: View, name: str, attacker: Attacker, best: Mapping[str, Any]) -> Attempt:
        labels, own, stolen = labels_and_rows(name)
        predict = leakage.is_continuous(labels) and attacker.regress or attacker.predict
        guesses = predict(view.task(own, stolen, labels, data.subjects, seed), **best)
        if np.shape(guesses) != stolen.shape:
            raise InputError(f"The attacker {attacker.name} must give one label per test row.")
        per_row = leakage.marks(labels[stolen], np.asarray(guesses))
        return Attempt(leakage.balanced_mean(labels[stolen], per_row), best, (*per_row.tolist(),))

    def run_on(views: list[str]) -> dict[tuple[str, Attacker], Attempt]:
        seen = {view: getattr(evidence, view) for view in views}
        work = [(seen[one.view], name, one) for name, one in jobs if one.view in seen]
        best = _in_threads(prepare, work, min(evidence.known, settings.sample))
        final = [(*job, point) for job, point in zip(work, best, strict=True)]
        found = _in_threads(attempt, final, evidence.known)
        return {job[1:]: one for job, one in zip(work, found, strict=True)}

    views = list(dict.fromkeys(attacker.view for _, attacker in jobs))
    done: dict[tuple[str, Attacker], Attempt] = {}
    large = evidence.known * len(evidence.stored) > LARGE_PAIRS
    with undisturbed():
        for group in [[view] for view in views] if large else [views]:
            done |= run_on(group)
    return {
        name: {attacker.name: done[name, attacker] for of, attacker in jobs if of == name}
        for name in data.attributes
    }


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Drops harmless warnings, and gives BLAS one thread, since its idle ones would take cores.

    Both are settings of the whole process, so only the first caller makes and undoes them.
    """
    if not _UNDISTURBED.acquire(blocking=False):
        yield
        return
    try:  # Warnings are recorded and not filtered, since scikit-learn resets the filters.
        with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
            yield
    finally:
        _UNDISTURBED.release()
    for warning in caught:
        if warning.category is not ConvergenceWarning and not _HARMLESS.match(str(warning.message)):
            warnings.warn(warning.message, stacklevel=2)


def _in_threads(function: Callable, jobs: list[tuple], rows: int) -> list:
    """Runs as many jobs at once as fit in memory, if each learns from `rows` rows of its view."""

    def call(job: tuple) -> Any:
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return function(*job)

    each = max((job[0].working_bytes(rows) for job in jobs), default=1)
    return thread_map(call, jobs, most_threads=int(np.clip(WORKING_BYTES // each, 1, THREADS)))


def tune(
    seed: int,
    attacker: Attacker,
    view: View,
    rows: np.ndarray,
    labels: np.ndarray,
    subjects: np.ndarray,
    settings: ConfigDict,
) -> Mapping[str, Any]:
    """The attacker's best hyperparameters, or {} if there is nothing to tune or to validate on.

    Trials are scored on a class-balanced sample of `rows`, split into inner folds that share no
    person. An attacker with `out_of_bag` is scored by that instead.
    """
    if not attacker.space or settings.trials <= 1:
        return {}
    rng, continuous = np.random.default_rng(seed), leakage.is_continuous(labels)
    strata = leakage.strata(labels)
    rows = rows[bags(rng, strata[rows], settings.sample)[0]]
    fold_of = splits.deal(rng, subjects[rows], [strata[rows]], settings.inner_folds)
    folds = [(rows[fold_of != fold], rows[fold_of == fold]) for fold in np.unique(fold_of)]
    folds = [(train, test) for train, test in folds if len(np.unique(labels[train])) > 1]
    if not folds:  # one person per class leaves nothing to validate on
        return {}
    predict = (attacker.regress if continuous else attacker.out_of_bag) or attacker.predict
    if predict is attacker.out_of_bag:
        folds = [(rows, rows)]
    sizes = np.cumsum([len(test) for _, test in folds])
    screening = min(int(np.searchsorted(sizes, SCREENING_ROWS)) + 1, len(folds))

    @functools.cache
    def task(fold: int) -> Task:
        return view.task(*folds[fold], labels, subjects, seed)

    @functools.cache
    def guesses(fold: int, **point: Any) -> np.ndarray:
        return predict(task(fold), **point)

    def merit(count: int, point: Mapping[str, Any]) -> float:
        """How well `point` does on the first `count` inner folds."""
        truth = np.concatenate([labels[test] for _, test in folds[:count]])
        found = np.concatenate([guesses(fold, **point) for fold in range(count)])
        score = leakage.balanced_mean(truth, leakage.marks(truth, found))
        return -score if continuous else score

    screen = functools.partial(merit, screening)
    ranked = tuning.search(screen, attacker.space, attacker.defaults, settings.trials, seed)
    return max(ranked[:FINALISTS], key=functools.partial(merit, len(folds)))
