"""Studies, audits and simulations, from Python. The command line runs the same code.

A keyword in `**settings` is a key of the configuration, such as `folds`, `trials` or `protocol`.
A section takes a dict, as in `grid={"nfr_eq": {"bins": (3, 4)}}`.
"""

import dataclasses
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nfr_jax.common.atomic import PathLike
from nfr_jax.data.dataset import Dataset, checked
from nfr_jax.data.look_alikes import with_groups
from nfr_jax.experiments.config import configured, default_config, simulation_config
from nfr_jax.experiments.results import RowResult, SimulationResults, StudyResults
from nfr_jax.model.base import Model
from nfr_jax.model.registry import MethodLike


@dataclasses.dataclass(frozen=True)
class Results:
    """What a study or a simulation found. `details` is its `results.json`, field for field."""

    details: StudyResults | SimulationResults = dataclasses.field(repr=False)

    def table(self) -> Any:
        """A DataFrame of fractions, with a row per setting and fold, or per size of gallery."""
        import pandas as pd

        return pd.DataFrame(self.details.lines())

    def report(self, folder: PathLike) -> Path:
        """Writes the report, its tables and figures, and `results.json`. Returns the page."""
        from nfr_jax.report import output  # loads matplotlib

        output.write(self.details, workdir := Path(folder).expanduser())
        return workdir / "report.html"


def run_study(
    data: Dataset | PathLike,
    methods: Sequence[MethodLike] = ("nfr", "nfr_eq"),
    *,
    population: Any = None,
    train: Dataset | PathLike | None = None,
    workdir: PathLike | None = None,
    **settings: Any,
) -> Results:
    """Measures recognition and leakage for each method, in folds that share no person.

    Args:
        data: embeddings with their subjects and attributes, or their file.
        methods: names, classes or files. The unprotected `none` is always added.
        population: labelled public faces or their statistics, for `nfr_learned`.
        train: other people to fit the methods on.
        workdir: keeps finished stages, so that a run can resume. Without it nothing is kept.
        **settings: `attackers` takes names, files and functions.
    """
    from nfr_jax.experiments.study.run import run

    given = _in_memory(settings, data=data, population=population, train=train)
    config = _configured(default_config(), "attack", settings | {"methods": methods})
    with tempfile.TemporaryDirectory() as scratch:
        return Results(run(config, Path(workdir or scratch).expanduser(), **given))


def run_simulation(
    model: Model | MethodLike = "nfr_eq",
    data: Dataset | PathLike | None = None,
    *,
    population: Any = None,
    workdir: PathLike | None = None,
    **settings: Any,
) -> Results:
    """Measures the error rates of searching for known people in a generated crowd.

    Args:
        model: a fitted model, or a method to fit on half of the people in `data`.
        data: the crowd is modelled on half of these people, and the others are searched for.
            Without it everybody is synthetic, which a fitted model does not allow.
        population: labelled public faces or their statistics, to fit `nfr_learned`.
        workdir: keeps the totals so far, so that a run can resume.
        **settings: such as `identities` and `probes`.
    """
    from nfr_jax.experiments.simulation.run import run

    given = _in_memory(settings, data=data, population=population)
    if isinstance(model, Model):
        given["model"] = model
    else:
        settings["method"] = model
    config = _configured(simulation_config(), "simulation", settings)
    return Results(run(config, Path(workdir).expanduser() if workdir else None, **given))


def audit(data: Dataset, model: Model | None = None, **settings: Any) -> RowResult:
    """Runs the attackers on every attribute of `data`.

    Args:
        data: templates with their subjects and attributes. With a `model`, embeddings.
        model: makes the templates, and the attackers then hold it too. The people that it was
            fitted on are left out.
        **settings: such as `seed`, `folds`, `attackers` and `trials`.

    Returns:
        The row of `results.json`. `.best[attribute].accuracy` is the best attacker's accuracy.
    """
    from nfr_jax.experiments.study.audit import run

    config = _configured(default_config(), "attack", settings)
    with tempfile.TemporaryDirectory() as scratch:
        return run(config, Path(scratch), with_groups(checked(data)), model).rows[0]


def _configured(config: Any, section: str, settings: dict[str, Any]) -> Any:
    """`configured`, where the keys of `section` and of `data` need no prefix."""
    full = {key: f"{home}.{key}" for home in ("data", section) for key in config[home]}
    return configured(config, {full.get(key, key): value for key, value in settings.items()})


def _in_memory(settings: dict[str, Any], **sources: Any) -> dict[str, Any]:
    """The `sources` that are data. A file's path goes into `settings`, as on the command line."""
    for name, source in list(sources.items()):
        if isinstance(source, str | os.PathLike):
            settings[f"{name}.path"] = sources.pop(name)
    return sources
