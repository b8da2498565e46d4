"""Combines the measurements of all folds into the rows of `results.json`."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from nfr_jax import planner
from nfr_jax.evaluation import leakage
from nfr_jax.evaluation.records import Attempt, Attempts
from nfr_jax.experiments.results import (
    BestAttack,
    BestLink,
    BestRegression,
    Calibrated,
    Linkage,
    RowResult,
    Theory,
)
from nfr_jax.experiments.seeds import derived_rng
from nfr_jax.experiments.study.measure import FoldResult
from nfr_jax.experiments.study.rows import Row
from nfr_jax.model.options import recorded


class Answers(NamedTuple):
    """One fold's subjects and labels. The attacker's `known` rows come before the test rows."""

    subjects: np.ndarray
    attributes: Mapping[str, np.ndarray]
    known: int

    def marked(self, name: str, attempt: Attempt) -> leakage.Marked:
        """The subjects and labels of the labelled test rows, and the attempt's `leakage.marks`."""
        rows = self.known + np.flatnonzero(leakage.is_known(self.attributes[name][self.known :]))
        return self.subjects[rows], self.attributes[name][rows], np.array(attempt.per_row)

    def guessing(self, name: str) -> float:
        """The error of the best blind guess at a continuous attribute: the attacker's median."""
        own, tested = np.split(self.attributes[name], [self.known])
        return np.nanmean(np.abs(tested - np.nanmedian(own)))


def of_study(
    config: ConfigDict, rows: list[Row], measured: list[list[FoldResult]], answers: list[Answers]
) -> tuple[RowResult, ...]:
    """One `RowResult` per row, with one value per fold in each list. The first is unprotected."""
    found = []
    for row, folds in zip(rows, measured, strict=True):
        alike = [m for one, m in zip(rows, measured, strict=True) if one.method == row.method]
        predicted = all(fold.positive_counts for fold in folds)
        alike = [other for other in alike if all(fold.positive_counts for fold in other)]
        theory = _theory(folds, alike, config.target_eer) if predicted else None
        found.append(_row(config.seed, row, folds, answers, theory))
    return tuple(_against(found[0], row) for row in found)


def of_attacks(seed: int, attempts: list[Attempts], answers: list[Answers]) -> dict[str, Any]:
    """The fields of a `RowResult` that hold every attacker's scores, and the best attacker's."""
    attempts = [_completed(fold, attempts) for fold in attempts]
    fields: dict[str, dict] = {"attacks": {}, "best": {}, "regressions": {}, "best_regression": {}}
    for name, scores in _table(attempts, lambda attempt: attempt.score).items():
        continuous = leakage.is_continuous(answers[0].attributes[name])
        means = {attacker: float(np.mean(folds)) for attacker, folds in scores.items()}
        attacker = (min if continuous else max)(means, key=means.__getitem__)
        folds = [
            a.marked(name, one[name][attacker]) for a, one in zip(answers, attempts, strict=True)
        ]
        interval = leakage.confidence_interval(derived_rng(seed, "interval"), folds)
        if continuous:
            guessing = float(np.mean([one.guessing(name) for one in answers]))
            needed = leakage.people_needed(folds, interval, guessing)
            best: Any = BestRegression(attacker, means[attacker], interval, guessing, needed)
        else:
            chance = float(np.mean([1 / len(np.unique(labels)) for _, labels, _ in folds]))
            needed = leakage.people_needed(folds, interval, chance)
            best = BestAttack(attacker, means[attacker], interval, chance, people_needed=needed)
        fields["regressions" if continuous else "attacks"][name] = scores
        fields["best_regression" if continuous else "best"][name] = best
    return fields | {"hyperparameters": _table(attempts, lambda attempt: attempt.hyperparameters)}


def _completed(fold: Attempts, folds: list[Attempts]) -> Attempts:
    """`fold` with every attacker that ran in any of `folds`.

    A model may choose sign patterns in only some folds. In the others, the best attempt stands in
    for the attackers on patterns, so that leaving them out hides no leak.
    """
    return {
        name: {
            attacker: tried.get(attacker) or max(tried.values(), key=lambda one: one.score)
            for other in folds
            for attacker in other[name]
        }
        for name, tried in fold.items()
    }


def _row(
    seed: int, row: Row, folds: list[FoldResult], answers: list[Answers], theory: Theory | None
) -> RowResult:
    kind, first, options = row.method.kind, folds[0], recorded(row.options)
    fields = of_attacks(seed, [fold.attacks for fold in folds], answers)
    if recognitions := [fold.recognition for fold in folds if fold.recognition]:
        fields |= vars(_per_fold(recognitions))
        fields["roc_fnmr"] = tuple(np.mean(fields.pop("roc"), axis=0).tolist())
    if row.target:
        values, reached = zip(*(fold.dial for fold in folds if fold.dial), strict=True)
        fields["calibrated"] = Calibrated(
            row.target.label, row.dial[0], values, reached.count(False)
        )
        options[row.dial[0]] = float(np.mean(values))
    if positives := [fold.positive_attacks for fold in folds if fold.positive_attacks]:
        scores = _table(positives, lambda attempt: attempt.score)
        fields["positive_attacks"] = {n: scores[n] for n in fields["attacks"] if n in scores}
    if first.links:
        fields["linkage"] = _linkage(folds)
    return RowResult(
        method=row.method.name,
        label=row.label,
        options=options,
        supervised=kind.supervised or kind.uses_population,
        secret=row.secret,
        settings=first.settings,
        pairs_accuracy=tuple(f.pairs_accuracy for f in folds if f.pairs_accuracy is not None),
        inversion=_per_fold([fold.inversion for fold in folds]),
        theory=theory,
        losses=first.losses,
        **fields,
    )


def _against(original: RowResult, row: RowResult) -> RowResult:
    """`row` with its suppression rates and PIC, measured against the unprotected `original`."""
    best = {}
    for name, attack in row.best.items():
        accuracies = original.best[name].accuracy, attack.accuracy
        pic = leakage.pic(*accuracies, *_means(original.eer, row.eer)) if row.eer else None
        best[name] = dataclasses.replace(
            attack, suppression=leakage.suppression(*accuracies), pic=pic
        )
    suppression = {
        name: {
            attacker: leakage.suppression(*_means(original.attacks[name][attacker], folds))
            for attacker, folds in attacks.items()
            if attacker in original.attacks[name]
        }
        for name, attacks in row.attacks.items()
    }
    return dataclasses.replace(row, best=best, suppression=suppression)


def _linkage(folds: list[Any]) -> Linkage:
    def best(case: str) -> BestLink:
        names = [name for name in folds[0].links[case] if all(name in f.links[case] for f in folds)]
        linkers = {name: _per_fold([fold.links[case][name] for fold in folds]) for name in names}
        name = max(linkers, key=lambda name: np.mean(linkers[name].d_sys))
        found = linkers[name]
        shares = (tuple(np.mean(side, axis=0).tolist()) for side in (found.mated, found.non_mated))
        each = {name: link.d_sys for name, link in linkers.items()}
        return BestLink(*_means(found.d_sys, found.floor), *shares, name, each)  # type: ignore

    forged = float(np.mean([fold.forgery_accepted for fold in folds]))
    return Linkage(**{case: best(case) for case in folds[0].links}, forgery_accepted=forged)


def _theory(folds: list[Any], of_method: list[list[Any]], eer: float) -> Theory:
    """Equation 4 on the scores of positive templates, beside the measured negative ones.

    It also predicts from the longest of the method's rows that differ from this one in L alone.
    """
    bins, length = folds[0].settings["bins"], folds[0].settings["length"]
    alike = (m for m in of_method if {**m[0].settings, "length": length} == folds[0].settings)
    longest = max(alike, key=lambda other: other[0].settings["length"])
    pooled = np.sum([fold.positive_counts for fold in folds], axis=0)
    measured = np.sum([fold.negative_counts for fold in folds], axis=0)
    seen, shortest = np.flatnonzero(measured.sum(0)), planner.shortest(pooled, bins, eer=eer)

    def window(masses: np.ndarray) -> tuple[tuple[float, ...], ...]:
        return tuple(map(tuple, masses[:, seen[0] : seen[-1] + 1].tolist()))

    return Theory(
        eer=tuple(planner.predict(fold.positive_counts, bins).eer for fold in folds),
        first_distance=int(seen[0]),
        measured=window(measured / measured.sum(1, keepdims=True)),
        predicted=window(planner.predict(pooled, bins).masses),
        recommended_length=shortest.length if shortest else None,
        eer_from_longest=tuple(
            planner.predict(fold.positive_counts, bins, length).eer for fold in longest
        ),
    )


def _means(*lists: Sequence[float]) -> list[float]:
    return [float(np.mean(values)) for values in lists]


def _per_fold(folds: Sequence[Any]) -> Any:
    """Merges one record per fold into a single record, with a tuple in place of each value."""
    first = folds[0]
    if dataclasses.is_dataclass(first):
        return type(first)(**_per_fold([vars(fold) for fold in folds]))  # type: ignore[misc]
    if isinstance(first, Mapping):
        return {key: _per_fold([fold[key] for fold in folds]) for key in first}
    return tuple(folds)


def _table(folds: list[Attempts], field: Callable[[Attempt], Any]) -> dict[str, dict[str, tuple]]:
    return {
        name: {attacker: tuple(field(fold[name][attacker]) for fold in folds) for attacker in tried}
        for name, tried in folds[0].items()
        if tried
    }
