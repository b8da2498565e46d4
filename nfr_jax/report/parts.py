"""What a report is made of, and how its numbers are written."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

import numpy as np
from matplotlib.figure import Figure

from nfr_jax.experiments.results import RowResult

Rows = Sequence[RowResult]
MISSING = "n/a"
ATTACKER_NAMES = {"rf": "RF", "svm": "SVM", "knn": "kNN", "logreg": "LogReg"}


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells of text. `name` is the stem of its files."""

    name: str
    title: str
    caption: str
    lines: Sequence[Mapping[str, str]]  # each row's cells by column; one that it lacks is MISSING

    @property
    def header(self) -> list[str]:
        return list(dict.fromkeys(column for line in self.lines for column in line))

    @property
    def rows(self) -> list[list[str]]:
        return [[line.get(column, MISSING) for column in self.header] for line in self.lines]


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


def fnmr(row: RowResult) -> float:
    """The headline of recognition: the mean FNMR at an FMR of 0.1%."""
    return float(np.mean(row.at_fmr["0.001"].fnmr))


def label(row: RowResult, name: str = "") -> str:
    """A row's name, or `name`, with a mark if its method needs attribute labels."""
    return (name or row.label) + (" (uses labels)" if row.supervised else "")


def by_attacker(values: Mapping[str, Any], paper_only: bool = False) -> dict[str, Any]:
    """`values` under the attackers' names for tables, the paper's first."""
    found = {name: values[key] for key, name in ATTACKER_NAMES.items() if key in values}
    others = {key.replace("_", " "): values[key] for key in sorted(values.keys() - ATTACKER_NAMES)}
    return found if paper_only else found | others
