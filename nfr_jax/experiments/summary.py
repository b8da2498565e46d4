"""From each fold's measurements to the rows of `results.json`."""

from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from nfr_jax import planner
from nfr_jax.data.dataset import Dataset
from nfr_jax.evaluation import leakage
from nfr_jax.evaluation.attack_stage import Outcomes
from nfr_jax.evaluation.verification import ROC_FMRS
from nfr_jax.experiments.rows import Row
from nfr_jax.experiments.stages import derived_rng
from nfr_jax.model.registry import find_method

Result = dict[str, Any]
LISTED = ("eer", "eer_threshold", "at_fmr", "impostor_pairs", "deployed", "groups", "inversion")


def of_study(
    config: ConfigDict, rows: list[Row], measured: list[list[Result]], tests: list[Dataset]
) -> Result:
    """Each row, with one value a fold in each list. The first row is the unprotected one."""
    summaries = [_row(config, *pair, tests) for pair in zip(rows, measured, strict=True)]
    original = summaries[0]
    for row in summaries:
        for name, best in row["best"].items():
            accuracies = original["best"][name]["accuracy"], best["accuracy"]
            best["suppression"] = leakage.suppression(*accuracies)
            best["pic"] = leakage.pic(*accuracies, *_means(original["eer"], row["eer"]))
        row["suppression"] = {
            name: {
                attacker: leakage.suppression(*_means(original["attacks"][name][attacker], folds))
                for attacker, folds in attacks.items()
            }
            for name, attacks in row["attacks"].items()
        }
    for row in summaries:
        if "theory" in row:
            row["theory"]["eer_from_longest"] = _from_longest(row, summaries, measured)
    return {"roc_fmr": ROC_FMRS.tolist(), "rows": summaries}


def of_attacks(seed: int, outcomes: list[Outcomes], tests: list[Dataset]) -> Result:
    """Every attacker's accuracies, and for each attribute the best attacker with its interval."""
    attacks, best = _field(outcomes, "accuracy"), {}
    for name, accuracies in attacks.items():
        attacker = max(accuracies, key=lambda one: np.mean(accuracies[one]))  # noqa: B023
        folds = []
        for outcome, test in zip(outcomes, tests, strict=True):
            known = test.attributes[name] != ""
            correct = np.array(list(outcome[name][attacker]["correct"])) == "1"
            folds.append((test.subjects[known], test.attributes[name][known], correct))
        best[name] = {
            "attacker": attacker,
            "accuracy": float(np.mean(accuracies[attacker])),
            "interval": leakage.confidence_interval(derived_rng(seed, "interval"), folds),
            "chance": float(np.mean([1 / len(np.unique(labels)) for _, labels, _ in folds])),
        }
    return {
        "attacks": attacks,
        "best": best,
        "hyperparameters": _field(outcomes, "hyperparameters"),
    }


def _row(config: ConfigDict, row: Row, folds: list[Result], tests: list[Dataset]) -> Result:
    kind = find_method(row.method).kind
    summary = {
        "method": row.method,
        "label": row.label,
        "options": dict(row.options),
        "supervised": kind.supervised,
        "settings": folds[0]["settings"],
        **_listed([{name: fold[name] for name in LISTED} for fold in folds]),
        "roc_fnmr": np.mean([fold["roc"] for fold in folds], axis=0).tolist(),
        **of_attacks(config.seed, [fold["attacks"] for fold in folds], tests),
    }
    if row.target and kind.dial:
        values = [fold["settings"][kind.dial[0]] for fold in folds]
        summary["calibrated"] = {"to": row.target.label, "option": kind.dial[0], "values": values}
        summary["options"][kind.dial[0]] = float(np.mean(values))
    if "positive_attacks" in folds[0]:
        summary["positive_attacks"] = _field([f["positive_attacks"] for f in folds], "accuracy")
    if "linkage" in folds[0]:
        summary["linkage"] = folds[0]["linkage"]
    if "histograms" in folds[0]:
        summary["theory"] = _theory(folds, summary["settings"]["bins"], config.target_eer)
    return summary


def _theory(folds: list[Result], bins: int, target_eer: float) -> Result:
    """Equation 4 on the positive-domain scores, beside the measured negative-domain ones."""
    positives = [np.array(fold["histograms"]["positive"]) for fold in folds]
    pooled = np.sum(positives, axis=0)
    measured = np.sum([fold["histograms"]["negative"] for fold in folds], axis=0)
    seen = np.flatnonzero(measured.sum(0))
    window = slice(seen[0], seen[-1] + 1)
    shortest = planner.shortest(pooled, bins, eer=target_eer)
    return {
        "eer": [planner.predict(counts, bins).eer for counts in positives],
        "first_distance": int(seen[0]),
        "measured": (measured / measured.sum(1, keepdims=True))[:, window].tolist(),
        "predicted": planner.predict(pooled, bins).masses[:, window].tolist(),
        "recommended_length": shortest and shortest.length,
    }


def _from_longest(row: Result, rows: list[Result], measured: list[list[Result]]) -> list[float]:
    """The EER that the planner gives for this row's L from the longest template of its kind."""

    def kind(other: Result) -> tuple:
        return other["method"], other["settings"] | {"length": 0}

    alike = [place for place, other in enumerate(rows) if kind(other) == kind(row)]
    longest = measured[max(alike, key=lambda place: rows[place]["settings"]["length"])]
    bins, length = row["settings"]["bins"], row["settings"]["length"]
    return [planner.predict(fold["histograms"]["positive"], bins, length).eer for fold in longest]


def _means(*lists: list[float]) -> list[float]:
    return [float(np.mean(values)) for values in lists]


def _listed(folds: list[Result]) -> Result:
    """One nested dictionary of lists from a list of nested dictionaries."""
    return jax.tree.map(lambda *values: list(values), *folds, is_leaf=lambda value: value is None)


def _field(outcomes: list[Outcomes], field: str) -> Result:
    return {
        name: {attacker: [fold[name][attacker][field] for fold in outcomes] for attacker in attacks}
        for name, attacks in outcomes[0].items()
    }
