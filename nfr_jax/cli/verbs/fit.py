"""The verbs `fit` and `population`."""

from pathlib import Path

from absl.flags import FlagValues
from ml_collections import ConfigDict

from nfr_jax.cli.usage import Reply
from nfr_jax.cli.verbs.embed import read
from nfr_jax.common.atomic import check_output
from nfr_jax.common.devices import select_platform
from nfr_jax.common.errors import InputError
from nfr_jax.enlargement.population import read_population, summarise, without_shared_subject
from nfr_jax.experiments.config import chosen_options
from nfr_jax.gallery import thresholds
from nfr_jax.gallery.calibration import fit_calibrated
from nfr_jax.model.fitting import Choice, choose
from nfr_jax.model.registry import find_method, method_names


def fit(flags: FlagValues) -> Reply:
    """Fits and saves a model with thresholds. Its secret is random, whatever the config's seed."""
    config, place = flags.config, flags.population or flags.config.population.path
    if Path(flags.model).exists() and not flags.replace:
        raise InputError(
            f"{flags.model} exists, and galleries made with it open with no other model. "
            "Choose another name, or pass --replace.",
            "exists",
        )
    thresholds.check_fmr(flags.fmr)
    select_platform(config.platform)
    data = read(flags, quality=True)
    choice = choose(data, config.method, read_population(place, config) if place else None)
    model = fit_calibrated(
        data, choice.method, fmr=flags.fmr, population=choice.population, **_options(config, choice)
    )
    model.save(flags.model)
    threshold, people = thresholds.for_gallery(model.calibration), model.calibration["people"]
    facts = {"method": model.method, "reason": choice.reason, "fmr": flags.fmr, "held_back": people}
    because = f", since {choice.reason}" if choice.reason else ""
    return Reply(
        facts | {"threshold": threshold.value, "extrapolated": threshold.extrapolated},
        f"Wrote {flags.model} with {model.method}{because}. The threshold for FMR {flags.fmr:g} is "
        f"{threshold}, from {people:,} people.",
    )


def population(flags: FlagValues) -> Reply:
    """Writes the statistics of one or more labelled data sets, for `--population`."""
    inputs, datasets = [flags.input] if Path(flags.input).exists() else flags.input.split(","), []
    if flags.labels and len(inputs) > 1:
        raise InputError("--labels serves one input. Run nfr embed on each to join its labels.")
    check_output(flags.output, *inputs)
    for flags.input in inputs:
        datasets.append(without_shared_subject(read(flags, need_subjects=False, cache=True)))
    (found := summarise(datasets)).save(flags.output)
    faces = sum(map(len, datasets))
    return Reply(
        {"images": faces, "attributes": found.attributes},
        f"Wrote {flags.output}: statistics of {', '.join(found.attributes)} over {faces:,} faces.",
    )


def _options(config: ConfigDict, choice: Choice) -> dict:
    """The chosen method's options. It raises if only a method that was not chosen has some set."""
    options = chosen_options(config, choice.method)
    for name in () if config.method or options else method_names():
        if name in config.options and chosen_options(config, find_method(name)):
            raise InputError(
                f"The options are for {name}, but the default here is {choice.method.name}. "
                f"Add --config.method={name}."
            )
    return options
