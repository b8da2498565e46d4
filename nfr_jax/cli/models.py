"""The verbs that make or examine a model."""

from pathlib import Path

from absl.flags import FlagValues

from nfr_jax import metrics
from nfr_jax.cli.faces import read
from nfr_jax.cli.usage import Outcome
from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError
from nfr_jax.experiments.config import chosen_options
from nfr_jax.experiments.provenance import select_platform
from nfr_jax.gallery import thresholds
from nfr_jax.gallery.fitting import fit_calibrated
from nfr_jax.model.base import Model
from nfr_jax.model.registry import load


def fit(flags: FlagValues) -> Outcome:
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
    return Outcome(
        facts | {"threshold": threshold.value, "extrapolated": threshold.extrapolated},
        f"Wrote {flags.model} ({model.method}). The threshold for FMR {flags.fmr:g} is "
        f"{threshold}, from {people:,} held-back people.",
    )


def plan(flags: FlagValues) -> Outcome:
    """Predicts the error rates at each length from the input's positive templates."""
    from tabulate import tabulate

    from nfr_jax import planner

    model, data = _model_and_faces(flags)
    counts = planner.positive_counts(model, data.embeddings, data.subjects)
    bins, longest = model.options["bins"], model.options["length"]
    shortest, rows = planner.shortest(counts, bins, eer=flags.eer), []
    for length in [*(1 << power for power in range(6, (longest - 1).bit_length())), longest]:
        predicted = planner.predict(counts, bins, length)
        point = metrics.at_fmr(**predicted.scores, fmr=1e-3)
        rows.append([length, predicted.eer, float(point.fnmr), float(point.threshold)])
    table = tabulate(
        rows, ["L", "EER", "FNMR at FMR 0.1%", "Threshold"], floatfmt=("", ".2%", ".2%", ".4f")
    )
    advice = (
        f"The shortest is L={shortest.length}" if shortest else f"No L up to {longest} is enough"
    )
    return Outcome(
        {
            "lengths": [
                dict(zip(("length", "eer", "fnmr", "threshold"), row, strict=True)) for row in rows
            ],
            "recommended_length": shortest and shortest.length,
        },
        f"{table}\n{advice} for an EER of {flags.eer:.2%}.",
    )


def export(flags: FlagValues) -> Outcome:
    """Writes the scores of all pairs."""
    from nfr_jax.evaluation.export import export_scores

    if Path(flags.output).resolve() in (Path(flags.model).resolve(), Path(flags.input).resolve()):
        raise InputError(f"--output would overwrite {flags.output}, which this command reads.")
    paths = [
        str(path) for path in export_scores(*_model_and_faces(flags), flags.output, flags.format)
    ]
    return Outcome({"files": paths}, f"Wrote {' and '.join(paths)}.")


def _model_and_faces(flags: FlagValues) -> tuple[Model, Dataset]:
    model, data = load(flags.model), read(flags)
    model.check_extractor(data.extractor)
    return model, data
