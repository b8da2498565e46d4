"""The report of a simulated gallery."""

import numpy as np

from nfr_jax.evaluation.records import CountedRate
from nfr_jax.experiments.results import SimulationResults
from nfr_jax.report import drawing
from nfr_jax.report.parts import Plot, Report, Table, percent

BOUNDS = (
    "A rate with under ten errors is shown as its 95% upper bound, as if trials were independent."
)
RATES = {"fpir": "FPIR", "fnir": "FNIR", "rank1_misses": "Not at rank 1"}


def of_simulation(results: SimulationResults) -> Report:
    """Verification and identification, each beside the theory."""
    largest, eer = results.identification[-1], results.eer
    answer = [
        (
            "Verification",
            f"Over {results.pairs['impostor']:,} impostor pairs of synthetic people, "
            f"{results.model.method} has an EER of {percent(eer['measured'], 2)}; "
            f"the theory predicts {percent(eer['predicted'], 2)}.",
        ),
        (
            "Identification",
            f"Among {largest.size:,}, FPIR is {_rate(largest.fpir)} and FNIR "
            f"{_rate(largest.fnir)}; rank 1 is {_rank_one(largest.rank1_misses)}.",
        ),
    ]
    return Report(answer, [_identification(results), _verification(results), _figure(results)])


def _number(value: float) -> str:
    return percent(value, 2) if value >= 1e-3 or value == 0 else f"{value:.1e}"


def _rate(rate: CountedRate) -> str:
    return ("< " if rate.upper_bound else "") + _number(rate.value)


def _rank_one(misses: CountedRate) -> str:
    return ("> " if misses.upper_bound else "") + percent(1 - misses.value, 2)


def _verification(results: SimulationResults) -> Table:
    return Table(
        "verification",
        "Verification (synthetic)",
        f"At the threshold that equation 4 gives for each target. {BOUNDS}",
        ["Target FMR", "Threshold", "FMR", "FMR, theory", "FNMR", "FNMR, theory"],
        [
            [f"{row.target:.0e}", f"{row.threshold:.4f}"]
            + [_rate(row.fmr), _number(row.predicted["fmr"])]
            + [_rate(row.fnmr), _number(row.predicted["fnmr"])]
            for row in results.verification
        ],
    )


def _identification(results: SimulationResults) -> Table:
    fpir = percent(results.config["simulation"]["fpir"])
    return Table(
        "identification",
        "Open-set identification (synthetic)",
        f"At the threshold that equation 4 gives for an FPIR of {fpir}. {BOUNDS}",
        ["Gallery", "Threshold", "FPIR", "FPIR, theory", "FNIR", "FNIR, theory"]
        + ["Rank 1", "Rank 1, theory"],
        [
            [f"{row.size:,}", f"{row.threshold:.4f}"]
            + [_rate(row.fpir), _number(row.predicted["fpir"])]
            + [_rate(row.fnir), _number(row.predicted["fnir"])]
            + [_rank_one(row.rank1_misses), percent(1 - row.predicted["rank1_misses"], 2)]
            for row in results.identification
        ],
    )


def _figure(results: SimulationResults) -> Plot:
    figure, (left, right) = drawing.panels(2, width=4)
    for source, form in (("measured", "ko"), ("predicted", "k--")):
        fmr, fnmr = np.transpose(results.roc[source])
        shown = fmr * results.pairs["impostor"] >= (10 if source == "measured" else 1e-3)
        left.semilogx(fmr[shown], 100 * fnmr[shown], form, ms=3, label=f"FNMR, {source}")
    left.set(title="verification", xlabel="FMR (fraction of impostor pairs)", ylabel="FNMR (%)")
    rows = results.identification
    sizes = np.array([row.size for row in rows])
    for number, (key, name) in enumerate(RATES.items(), start=1):
        style = drawing.series(number, linestyle="")
        values = np.array([100 * getattr(row, key).value for row in rows])
        bound = np.array([getattr(row, key).upper_bound for row in rows])
        right.semilogx(sizes[~bound], values[~bound], label=f"{name}, measured", **style)
        right.plot(sizes[bound], values[bound], markerfacecolor="none", **style)
        theory = [100 * row.predicted[key] for row in rows]
        dash = drawing.DASHES[number]
        right.plot(sizes, theory, dash, color=style["color"], label=f"{name}, predicted")
    right.set(title="identification", xlabel="Gallery size (people)", ylabel="Error rate (%)")
    for axes in (left, right):
        drawing.plain_ticks(axes.xaxis)
    caption = "Hollow markers are upper bounds."
    return Plot("simulation", "Measured and predicted (synthetic)", caption, drawing.legend(figure))
