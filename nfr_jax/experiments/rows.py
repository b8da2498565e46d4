"""The rows of a study: each method with one choice of its options."""

import dataclasses
import itertools
from typing import Any

from ml_collections import ConfigDict

from nfr_jax.errors import InputError
from nfr_jax.experiments.config import chosen_options
from nfr_jax.model.negative import NegativeModel, check_form
from nfr_jax.model.options import resolve_options
from nfr_jax.model.registry import find_method


@dataclasses.dataclass(frozen=True)
class Row:
    """One kind of template.

    Attributes:
        method: its name.
        options: those that differ from the defaults, or that the study varies.
        varied: the names of the latter.
        target: the row whose EER this one's dial is calibrated to, if any.
    """

    method: str
    options: dict[str, Any]
    varied: tuple[str, ...] = ()
    target: "Row | None" = None

    @property
    def label(self) -> str:
        """A name for tables, with the paper's symbols."""
        symbols = {"bins": "k", "length": "L"}
        parts = [f"{symbols.get(name, name)}={self.options[name]}" for name in self.varied]
        if self.target:
            parts.append(f"as {self.target.label}")
        return " ".join([self.method, *parts])

    @property
    def identity(self) -> list[Any]:
        """All that its results depend on."""
        options = resolve_options(find_method(self.method), self.options)
        return [self.method, options, self.target and self.target.identity]


def plan_rows(config: ConfigDict) -> list[Row]:
    """The rows that `config` asks for. The unprotected one is always there, and comes first."""
    rows = [row for name in dict.fromkeys(("none", *config.methods)) for row in _grid(config, name)]
    targets = [row for row in rows if row.method == config.calibrate_to]
    free = [row for row in rows if targets and _has_free_dial(row)]
    planned = []
    for row in rows:
        if row not in free:
            planned.append(row)
        if row in targets:
            planned += [dataclasses.replace(other, target=row) for other in free]
    return planned


def _grid(config: ConfigDict, method: str) -> list[Row]:
    fixed = chosen_options(config, method)
    grid = {name: values for name, values in config.grid[method].items() if values}
    for name in grid.keys() & fixed.keys():
        raise InputError(f"This config varies {name}: set config.grid.{method}.{name} instead.")
    choices = (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))
    rows = [Row(method, fixed | choice, tuple(grid)) for choice in choices]
    if issubclass(find_method(method).kind, NegativeModel):  # so that a bad k fails before the work
        for options in (resolve_options(find_method(method), row.options) for row in rows):
            check_form(options["bins"], options["length"])
    return rows


def _has_free_dial(row: Row) -> bool:
    dial = find_method(row.method).kind.dial
    return dial is not None and dial[0] not in row.options
