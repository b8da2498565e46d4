"""The `population` verb."""

from pathlib import Path

from absl.flags import FlagValues

from nfr_jax.atomic import check_output
from nfr_jax.cli.usage import Reply
from nfr_jax.cli.verbs.embed import read
from nfr_jax.enlargement import population
from nfr_jax.errors import InputError
from nfr_jax.experiments.population_input import as_crowd


def summarise(flags: FlagValues) -> Reply:
    """Writes the statistics of one or more labelled data sets, for `--population`."""
    inputs, datasets = flags.input.split(","), []
    inputs = [flags.input] if Path(flags.input).exists() else inputs
    if flags.labels and len(inputs) > 1:
        raise InputError("--labels serves one input. Run nfr embed on each to join its labels.")
    check_output(flags.output, *inputs, flags.labels)
    for flags.input in inputs:
        datasets.append(as_crowd(read(flags, need_subjects=False, cache=True)))
    found = population.summarise(datasets)
    found.save(flags.output)
    faces = sum(map(len, datasets))
    return Reply(
        {"images": faces, "attributes": found.attributes},
        f"Wrote {flags.output}: statistics of {', '.join(found.attributes)} over {faces:,} faces.",
    )
