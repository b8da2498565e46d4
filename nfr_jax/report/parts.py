"""What a report is made of, and how its numbers are written."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

Result = dict[str, Any]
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
    """The answer in a few sentences, each after its question, and then the evidence."""

    answer: Sequence[tuple[str, str]]
    parts: Sequence[Table | Plot]


def percent(fraction: float | None, digits: int = 1) -> str:
    """A fraction as a percentage."""
    return MISSING if fraction is None else f"{100 * fraction:.{digits}f}%"


def spread(folds: Sequence[float | None], digits: int = 1) -> str:
    """Mean ± standard deviation over the folds that have a value, in percent."""
    values = [value for value in folds if value is not None]
    if not values:
        return MISSING
    return f"{percent(float(np.mean(values)), digits)} ± {100 * np.std(values):.{digits}f}"


def label(row: Result) -> str:
    """A row's name, with a mark if its method needs attribute labels."""
    return row["label"] + (" (uses labels)" if row.get("supervised") else "")


def best_attack(best: Result) -> str:
    """The best attacker's accuracy with its interval."""
    low, high = best["interval"]
    return f"{percent(best['accuracy'])} [{100 * low:.1f}, {100 * high:.1f}]"


def attacker_names(attacks: Result, paper_only: bool = False) -> dict[str, str]:
    """The attackers of one attribute with their names for tables, the paper's four first."""
    names = {key: name for key, name in ATTACKER_NAMES.items() if key in attacks}
    others = {key: key.replace("_", " ") for key in sorted(attacks) if key not in names}
    return names if paper_only else names | others
