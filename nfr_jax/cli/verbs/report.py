"""The `report` verb, which needs only `results.json`."""

import json
from pathlib import Path

from absl.flags import FlagValues

from nfr_jax.cli.usage import Reply
from nfr_jax.common.errors import InputError
from nfr_jax.experiments.results import Results, as_json, read_results
from nfr_jax.report import merging, output


def report(flags: FlagValues) -> Reply:
    """Merges the runs in `--input`, and writes their report again."""
    names = [flags.input] if Path(flags.input).exists() else filter(None, flags.input.split(","))
    runs = {name: Path(name).expanduser() for name in names}
    workdir = Path(flags.workdir or "runs/report")
    merged = merging.merge({name: read_results(run) for name, run in runs.items()})
    own = (workdir.resolve(), workdir.resolve() / "results.json")
    if len(runs) > 1 and any(run.resolve() in own for run in runs.values()):
        raise InputError(f"{workdir} holds one of the runs. Name another --workdir.")
    return reported(merged, workdir)


def reported(results: Results, workdir: Path) -> Reply:
    """Writes the report, and replies with its findings."""
    return Reply(json.loads(as_json(results)), output.write(results, workdir))
