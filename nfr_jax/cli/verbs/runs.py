"""The verbs that write a report."""

import pkgutil
from pathlib import Path
from typing import Any

import jax
from absl.flags import FlagValues

from nfr_jax.cli.usage import Reply
from nfr_jax.cli.verbs.embed import read
from nfr_jax.errors import InputError, unknown
from nfr_jax.experiments import hosts, provenance

EXPERIMENTS = ("study", "simulation")


def study(flags: FlagValues) -> Reply:
    """Runs the experiment that the config names."""
    from nfr_jax.report import published

    config = flags.config
    if not flags.name:
        raise InputError("A run needs --config, such as --config=demo; see nfr --help.")
    if config.experiment not in EXPERIMENTS:
        raise unknown("experiment", config.experiment, EXPERIMENTS)
    if config.seed < 0:
        raise InputError("config.seed must be 0 or more.")
    if config.experiment == "study" and config.distributed.coordinator:
        raise InputError("A study runs in one process; only the simulation is distributed.")
    published.check(config.published)
    hosts.join(config.distributed)
    provenance.select_platform(config.platform)
    workdir = _workdir(flags, flags.name)
    return _reported(
        pkgutil.resolve_name(f"nfr_jax.experiments.{config.experiment}:run")(config, workdir),
        workdir,
    )


def audit(flags: FlagValues) -> Reply:
    """Attacks labelled templates."""
    from nfr_jax.experiments.audit import run

    provenance.select_platform(flags.config.platform)
    flags.config.data.path = flags.input  # for the record
    workdir = _workdir(flags, "audit")
    return _reported(run(flags.config, read(flags), workdir), workdir)


def _workdir(flags: FlagValues, name: str) -> Path:
    """Made at once, so that a folder that cannot be written fails before the work."""
    workdir = Path(flags.workdir or Path("runs", name))
    workdir.mkdir(parents=True, exist_ok=True)
    return workdir


def _reported(results: dict[str, Any], workdir: Path) -> Reply:
    from nfr_jax.report import output

    return Reply(results, output.write(results, workdir) if jax.process_index() == 0 else "")
