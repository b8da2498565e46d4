"""The rows of a study: each method with one choice of its options."""

import dataclasses
import itertools
from typing import Any

from ml_collections import ConfigDict

from nfr_jax.errors import InputError
from nfr_jax.experiments.code_digest import code_digest
from nfr_jax.experiments.config import chosen_options
from nfr_jax.model import training
from nfr_jax.model.options import resolve_options
from nfr_jax.model.registry import Method, find_method


@dataclasses.dataclass(frozen=True)
class Row:
    """One row of a study's tables: a method with one choice of options.

    Attributes:
        code: a digest of the code that fits and runs the method.
        options: those that differ from the defaults, or that the study varies.
        varied: the names of the options that the study varies.
        secret: "kept" or "stolen", for a method with a secret per person.
        target: the row whose EER this one's dial is calibrated to, if any.
    """

    method: Method
    code: str
    options: dict[str, Any]
    varied: tuple[str, ...] = ()
    secret: str = ""
    target: "Row | None" = None

    @property
    def label(self) -> str:
        """A name for tables, with the paper's symbols."""
        symbols = {"bins": "k", "length": "L"}
        parts = [f"{symbols.get(name, name)}={self.options[name]}" for name in self.varied]
        if self.target:
            parts.append(f"as {self.target.label}")
        if self.secret:
            parts.append(f"(secret {self.secret})")
        return " ".join([self.method.name, *parts])

    @property
    def identity(self) -> list[Any]:
        """Everything that the row's results depend on, apart from the data."""
        options, target = resolve_options(self.method, self.options), self.target
        return [self.method.name, self.code, options, self.secret, target and target.identity]


def plan_methods(config: ConfigDict) -> list[Method]:
    """The methods that `config` names. The unprotected one is always there, and comes first."""
    methods: dict[str, Method] = {}
    for method in map(find_method, ("none", *config.methods)):
        if methods.setdefault(method.name, method).kind is not method.kind:
            raise InputError(f"Two methods are called {method.name}. Rename yours.")
    return list(methods.values())


def plan_rows(config: ConfigDict, methods: list[Method], calibrate: bool = True) -> list[Row]:
    """Every row of `methods`. Without `calibrate`, a dial that is not set keeps its default."""
    rows = [row for method in methods for row in _grid(config, method)]
    targets = [row for row in rows if calibrate and row.method.name == config.calibrate_to]
    free = [row for row in rows if targets and row not in targets and _has_free_dial(row)]
    planned = []
    for row in rows:
        if row not in free:
            planned.append(row)
        if row in targets:
            planned += [dataclasses.replace(other, target=row) for other in free]
    return planned


def method_code(method: Method) -> str:
    """A digest of the code that fits and runs `method`."""
    return code_digest({training.__name__, *(kind.__module__ for kind in method.kind.mro()[:-1])})


def _grid(config: ConfigDict, method: Method) -> list[Row]:
    fixed, code = chosen_options(config, method), method_code(method)
    grid = {name: values for name, values in config.grid.get(method.name, {}).items() if values}
    for name in grid.keys() & fixed.keys():
        raise InputError(
            f"This config varies {name}: set config.grid.{method.name}.{name} instead."
        )
    rows = []
    for values in itertools.product(*grid.values()):
        options = fixed | dict(zip(grid, values, strict=True))
        resolve_options(method, options)  # so that a bad value fails before the work
        for secret in ("kept", "stolen") if method.kind.personal else ("",):
            rows.append(Row(method, code, options, tuple(grid), secret))
    return rows


def _has_free_dial(row: Row) -> bool:
    dial = row.method.kind.dial
    return dial is not None and dial[0] not in row.options
