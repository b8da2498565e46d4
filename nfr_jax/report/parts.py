"""What a report is made of, and how its numbers are written."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

import numpy as np
from matplotlib.figure import Figure

from nfr_jax.experiments.results import BestAttack, BestRegression, RowResult

Rows = Sequence[RowResult]
MISSING = "n/a"
ATTACKER_NAMES = {"rf": "RF", "svm": "SVM", "knn": "kNN", "logreg": "LogReg"}


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells of text. `name` is the stem of its files."""

    name: str
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclasses.dataclass(frozen=True)
class Plot:
    """A figure. `name` is the stem of its files."""

    name: str
    title: str
    caption: str
    figure: Figure


@dataclasses.dataclass(frozen=True)
class Report:
    """(question, answer) pairs that sum up a run, then its tables and figures."""

    answer: Sequence[tuple[str, str]]
    parts: Sequence[Table | Plot]


def percent(fraction: SupportsFloat | None, digits: int = 1) -> str:
    """A fraction as a percentage."""
    return MISSING if fraction is None else f"{100 * float(fraction):.{digits}f}%"


def spread(folds: Sequence[float | None], digits: int = 1) -> str:
    """Mean ± standard deviation over the folds that have a value, in percent."""
    values = [value for value in folds if value is not None]
    if len(values) < 2:
        return percent(values[0] if values else None, digits)
    return f"{percent(float(np.mean(values)), digits)} ± {100 * np.std(values):.{digits}f}"


def mean_percent(folds: Sequence[float] | None) -> str:
    """The mean over folds, in percent."""
    return percent(float(np.mean(folds))) if folds else MISSING


def label(row: RowResult, name: str = "") -> str:
    """A row's name, or `name`, with a mark if its method needs attribute labels."""
    return (name or row.label) + (" (uses labels)" if row.supervised else "")


def best_attack(best: BestAttack | None) -> str:
    """The best attacker's accuracy with its interval."""
    if best is None:
        return MISSING
    return f"{percent(best.accuracy)} [{100 * best.interval[0]:.1f}, {100 * best.interval[1]:.1f}]"


def best_regression(best: BestRegression | None) -> str:
    """The best attacker's error with its interval."""
    return MISSING if best is None else "{:.2f} [{:.2f}, {:.2f}]".format(best.error, *best.interval)


def attacker_names(tables: Sequence[Mapping[str, Any]], paper_only: bool = False) -> dict[str, str]:
    """The attackers in some rows' `attacks`, with their names for tables, the paper's first."""
    keys = {key for table in tables for attacks in table.values() for key in attacks}
    names = {key: name for key, name in ATTACKER_NAMES.items() if key in keys}
    others = {key: key.replace("_", " ") for key in sorted(keys) if key not in names}
    return names if paper_only else names | others
