"""The verbs that run something long and write a report."""

import pkgutil
from pathlib import Path

import jax
from absl.flags import FlagValues

from nfr_jax.cli.model_flag import load_model
from nfr_jax.cli.usage import Reply
from nfr_jax.cli.verbs.embed import read_for_audit
from nfr_jax.cli.verbs.report import reported
from nfr_jax.devices import select_platform
from nfr_jax.errors import InputError, unknown
from nfr_jax.experiments import hosts
from nfr_jax.report import output, published

EXPERIMENTS = ("study", "simulation")


def study(flags: FlagValues) -> Reply:
    """Runs the experiment that the config names."""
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
    select_platform(config.platform)
    sections = (config.data, config.train, config.population)
    workdir = _workdir(
        flags, flags.name, *(one[key] for one in sections for key in ("path", "labels"))
    )
    results = pkgutil.resolve_name(f"nfr_jax.experiments.{config.experiment}:run")(config, workdir)
    return reported(results, workdir) if jax.process_index() == 0 else Reply({}, "")


def audit(flags: FlagValues) -> Reply:
    """Attacks labelled templates, or a model's templates of labelled faces."""
    from nfr_jax.experiments.audit import run

    select_platform(flags.config.platform)
    flags.config.data.path = flags.input  # for the record
    workdir = _workdir(flags, "audit", flags.input, flags.labels, flags.model)
    model = load_model(flags) if flags.model else None
    faces = read_for_audit(flags, made_by=model.extractor if model else "")
    return reported(run(flags.config, faces, workdir, model), workdir)


def _workdir(flags: FlagValues, name: str, *inputs: str) -> Path:
    """Checks and creates the output folder, so that a bad one fails before the work starts."""
    workdir = Path(flags.workdir or Path("runs", name))
    output.check_workdir(workdir, *inputs)
    workdir.mkdir(parents=True, exist_ok=True)
    return workdir
