"""The verbs that score all pairs of some faces: `plan` and `export`."""

from pathlib import Path

from absl.flags import FlagValues

from nfr_jax import metrics
from nfr_jax.cli.usage import Reply, inputs_of
from nfr_jax.cli.verbs.embed import load_model, read
from nfr_jax.common.atomic import check_output
from nfr_jax.data.dataset import Dataset
from nfr_jax.model.base import Model
from nfr_jax.model.profile import check_extractor


def plan(flags: FlagValues) -> Reply:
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
    return Reply(
        {
            "lengths": [
                dict(zip(("length", "eer", "fnmr", "threshold"), row, strict=True)) for row in rows
            ],
            "recommended_length": shortest and shortest.length,
        },
        f"{table}\n{advice} for an EER of {flags.eer:.2%}.",
    )


def export(flags: FlagValues) -> Reply:
    """Writes the scores of all pairs."""
    from nfr_jax.evaluation.export import export_scores

    for name in ("genuine.txt", "impostor.txt"):  # where the output is pyeer's folder
        check_output(Path(flags.output, name), *inputs_of(flags, "output"))
    paths = [
        str(path) for path in export_scores(*_model_and_faces(flags), flags.output, flags.format)
    ]
    return Reply({"files": paths}, f"Wrote {' and '.join(paths)}.")


def _model_and_faces(flags: FlagValues) -> tuple[Model, Dataset]:
    model, data = load_model(flags), read(flags)
    check_extractor(model, data.extractor)
    return model, data
