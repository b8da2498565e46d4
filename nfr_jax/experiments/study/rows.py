"""The rows of a study: each method with one choice of its options.

A method's class may declare three things for studies, which docs/extending.md explains: `dial`,
`late_options` and `trial_options`.
"""

import dataclasses
import itertools
from typing import Any

from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError
from nfr_jax.experiments.config import chosen_options
from nfr_jax.model.options import is_code, resolve_options
from nfr_jax.model.personal import PersonalModel
from nfr_jax.model.registry import Method, find_method


@dataclasses.dataclass(frozen=True)
class Row:
    """One row of a study's tables: a method with one choice of options.

    Attributes:
        label: its name in tables.
        options: those that differ from the defaults, or that the study varies.
        secret: "kept" or "stolen", for a method with a secret per person.
        target: the row whose EER this one's dial is calibrated to, if any.
    """

    method: Method
    label: str
    options: dict[str, Any]
    secret: str = ""
    target: "Row | None" = None

    @property
    def dial(self) -> Any:
        """The option that sets the protection's strength, with its weakest and strongest value."""
        return getattr(self.method.kind, "dial", None)

    def dialled(self, value: float) -> "Row":
        """This row with its dial at `value`."""
        return dataclasses.replace(self, options=self.options | {self.dial[0]: value})

    def about_train(self, name: str) -> Any:
        """`late_options` or `trial_options`. A class with its own `train` does not inherit them."""
        classes = (vars(kind) for kind in self.method.kind.mro())
        return next(own.get(name, ()) for own in classes if name in own or "train" in own)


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
    free = [row for row in rows if targets and row.dial and row.dial[0] not in row.options]
    planned = []
    for row in rows:
        if row in targets or row not in free:
            planned.append(row)
        planned += [
            dataclasses.replace(other, label=f"{other.label} as {row.label}", target=row)
            for other in free
            if row in targets and other not in targets
        ]
    return planned


def _grid(config: ConfigDict, method: Method) -> list[Row]:
    fixed, symbols = chosen_options(config, method), {"bins": "k", "length": "L"}
    grid = {name: values for name, values in config.grid.get(method.name, {}).items() if values}
    for name in grid.keys() & fixed.keys():
        raise InputError(
            f"This config varies {name}: set config.grid.{method.name}.{name} instead."
        )
    rows = []
    for values in itertools.product(*grid.values()):
        varied, label = dict(zip(grid, values, strict=True)), method.name
        resolve_options(method, fixed | varied)  # so that a bad value fails before the work
        for name, value in varied.items():
            shown = f"#{grid[name].index(value) + 1}" if is_code(value) else value
            label += f" {symbols.get(name, name)}={shown}"
        for secret in ("kept", "stolen") if issubclass(method.kind, PersonalModel) else ("",):
            rows.append(
                Row(method, label + (secret and f" (secret {secret})"), fixed | varied, secret)
            )
    return rows
