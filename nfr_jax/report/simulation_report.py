"""The report of a simulated gallery."""

from typing import Any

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
    theory = f"; the theory predicts {percent(eer['predicted'], 2)}" if "predicted" in eer else ""
    answer = [
        (
            "Verification",
            f"Over {results.pairs['impostor']:,} impostor pairs of synthetic people, "
            f"{results.model['method']} has an EER of {percent(eer['measured'], 2)}{theory}.",
        ),
        (
            "Identification",
            f"Among {largest.size:,}, FPIR is {_rate(largest.fpir)} and FNIR "
            f"{_rate(largest.fnir)}; rank 1 is {_rate(largest.rank1_misses, hits=True)}.",
        ),
    ]
    fpir = percent(results.config["simulation"]["fpir"])
    source = "equation 4 gives" if theory else "the measured scores give"
    identification = Table(
        "identification",
        "Open-set identification (synthetic)",
        f"At the threshold that {source} for an FPIR of {fpir}. {BOUNDS}",
        [{"Gallery": f"{row.size:,}"} | _cells(row) for row in results.identification],
    )
    verification = Table(
        "verification",
        "Verification (synthetic)",
        f"At the threshold that {source} for each target. {BOUNDS}",
        [{"Target FMR": f"{row.target:.0e}"} | _cells(row) for row in results.verification],
    )
    return Report(answer, [identification, verification, _figure(results)])


def _cells(row: Any) -> dict[str, str]:
    """A row's threshold, and each of its rates beside the theory's."""
    cells = {"Threshold": f"{row.threshold:.4f}"}
    for key, rate in vars(row).items():
        if isinstance(rate, CountedRate):
            name, hits = ("Rank 1", True) if key == "rank1_misses" else (key.upper(), False)
            cells[name] = _rate(rate, hits)
            if row.predicted:
                cells[f"{name}, theory"] = _number(abs(hits - row.predicted[key]))
    return cells


def _number(value: float) -> str:
    return percent(value, 2) if value >= 1e-3 or value == 0 else f"{value:.1e}"


def _rate(rate: CountedRate, hits: bool = False) -> str:
    """The rate of errors, or with `hits` that of the rest."""
    return ("> " if hits else "< ") * rate.upper_bound + _number(abs(hits - rate.value))


def _figure(results: SimulationResults) -> Plot:
    figure, (left, right) = drawing.panels(2, width=4)
    for source, form in zip(results.roc, ("ko", "k--"), strict=False):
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
        if rows[0].predicted:
            theory, dash = [100 * row.predicted[key] for row in rows], drawing.DASHES[number]
            right.plot(sizes, theory, dash, color=style["color"], label=f"{name}, predicted")
    right.set(title="identification", xlabel="Gallery size (people)", ylabel="Error rate (%)")
    for axes in (left, right):
        drawing.plain_ticks(axes.xaxis)
    caption = "Hollow markers are upper bounds."
    return Plot("simulation", "Error rates (synthetic)", caption, drawing.legend(figure))
