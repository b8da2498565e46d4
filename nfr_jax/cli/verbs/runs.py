"""The verbs that run something long and write a report."""

import contextlib
from pathlib import Path

import jax
from absl.flags import FlagValues

from nfr_jax.cli.usage import Reply, inputs_of
from nfr_jax.cli.verbs.embed import load_model, read
from nfr_jax.cli.verbs.report import reported
from nfr_jax.common.devices import select_platform
from nfr_jax.common.downloads import cache_folder
from nfr_jax.common.errors import InputError, unknown
from nfr_jax.data.files.embeddings import is_embeddings_file
from nfr_jax.data.selection import as_configured, named_or_grouped
from nfr_jax.experiments.simulation import processes
from nfr_jax.report import output, paper_tables

EXPERIMENTS = ("study", "simulation")


def study(flags: FlagValues) -> Reply:
    """Runs the experiment that the config names."""
    config = flags.config
    if config.experiment not in EXPERIMENTS:
        raise unknown("experiment", config.experiment, EXPERIMENTS)
    if config.seed < 0:
        raise InputError("config.seed must be 0 or more.")
    if config.experiment == "study" and config.distributed.coordinator:
        raise InputError("A study runs in one process; only the simulation is distributed.")
    if config.experiment == "study" and flags.model:
        raise InputError("A study fits its own models. To attack a stored one, use nfr audit.")
    paper_tables.check_published(config.published)
    processes.join(config.distributed)
    select_platform(config.platform)
    workdir = _workdir(flags, flags.name)
    if config.experiment == "study":
        from nfr_jax.experiments.study.run import run as run_study

        return reported(run_study(config, workdir), workdir)
    from nfr_jax.experiments.simulation.run import run

    with contextlib.suppress(InputError):  # a cache only makes the next run start sooner
        folder = jax.config.jax_compilation_cache_dir or str(cache_folder("compiled"))
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    results = run(config, workdir, load_model(flags) if flags.model else None)
    return reported(results, workdir) if jax.process_index() == 0 else Reply({}, "")


def audit(flags: FlagValues) -> Reply:
    """Attacks labelled templates, or a model's templates of labelled faces."""
    from nfr_jax.experiments.study.audit import run

    select_platform(flags.config.platform)
    flags.config.data.path = flags.input  # for the record
    workdir = _workdir(flags, "audit")
    model = load_model(flags) if flags.model else None
    named = not is_embeddings_file(flags.input)  # a file's rows may be grouped by look-alikes
    faces = read(flags, named, made_by=model.extractor if model else "")
    faces = as_configured(named_or_grouped(faces, flags.input), flags.config.data)
    return reported(run(flags.config, workdir, faces, model), workdir)


def _workdir(flags: FlagValues, name: str) -> Path:
    """Checks and creates the output folder, so that a bad one fails before the work starts."""
    workdir = Path(flags.workdir or Path("runs", name))
    output.check_workdir(workdir, *inputs_of(flags, "workdir"))
    workdir.mkdir(parents=True, exist_ok=True)
    return workdir
