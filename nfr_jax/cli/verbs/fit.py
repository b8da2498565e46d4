"""The `fit` verb."""

from pathlib import Path

from absl.flags import FlagValues

from nfr_jax.cli.usage import Reply
from nfr_jax.cli.verbs.embed import read
from nfr_jax.errors import InputError
from nfr_jax.experiments.config import chosen_options
from nfr_jax.experiments.provenance import select_platform
from nfr_jax.gallery import thresholds
from nfr_jax.gallery.fitting import fit_calibrated


def fit(flags: FlagValues) -> Reply:
    """Writes a model with its own secret, whatever seed the config holds."""
    if Path(flags.model).exists() and not flags.replace:
        raise InputError(
            f"{flags.model} exists, and galleries made with it open with no other model. "
            "Choose another name, or pass --replace."
        )
    config = flags.config
    select_platform(config.platform)
    options = chosen_options(config, config.method)
    model = fit_calibrated(read(flags), config.method, fmr=flags.fmr, **options)
    model.save(flags.model)
    threshold, people = thresholds.for_gallery(model.calibration), model.calibration["people"]
    facts = {"method": model.method, "fmr": flags.fmr, "held_back": people}
    return Reply(
        facts | {"threshold": threshold.value, "extrapolated": threshold.extrapolated},
        f"Wrote {flags.model} ({model.method}). The threshold for FMR {flags.fmr:g} is "
        f"{threshold}, from {people:,} held-back people.",
    )
