"""Joins runs that tested the same people into one."""

import dataclasses
import operator
from collections.abc import Mapping

from nfr_jax.common.errors import InputError
from nfr_jax.experiments.results import Results, StudyResults

_figures = operator.attrgetter("settings", "eer", "attacks", "regressions")


def merge(runs: Mapping[str, Results]) -> Results:
    """The rows of all `runs`, which are given by name. Equal rows appear once."""
    (first_name, first), *others = runs.items()
    if not others:
        return first
    if not isinstance(first, StudyResults):
        raise InputError(f"{first_name} is a simulation, which cannot be merged.")
    rows, notes = {row.label: row for row in first.rows}, dict.fromkeys(first.data.notes)
    for name, run in others:
        if not isinstance(run, StudyResults) or run.kind != first.kind:
            raise InputError(f"{name} is a {run.kind}, and {first_name} a {first.kind}.")
        if run.data.sha256 != first.data.sha256:
            raise InputError(f"{name} and {first_name} ran on different data.")
        keys = () if run.splits else ("seed", "folds", "protocol")  # release 0.1.0 has no digest
        if run.splits != first.splits or any(run.config[key] != first.config[key] for key in keys):
            raise InputError(
                f"{name} and {first_name} have different splits: their seeds, folds, protocol and "
                "training people must be the same."
            )
        notes |= dict.fromkeys(run.data.notes)
        for row in run.rows:
            if row.label not in rows:
                rows[row.label] = row
            elif _figures(row) != _figures(rows[row.label]):
                label = f"{row.label} ({name})"
                rows[label] = dataclasses.replace(row, label=label)
    data = dataclasses.replace(first.data, notes=tuple(notes))
    return dataclasses.replace(first, data=data, rows=tuple(rows.values()))
