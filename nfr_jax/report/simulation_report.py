"""The report of a simulated gallery."""

from typing import Any

import numpy as np

from nfr_jax.evaluation.records import CountedRate
from nfr_jax.experiments.results import SimulationResults
from nfr_jax.report import drawing
from nfr_jax.report.parts import Plot, Report, Table, percent

BOUNDS = "In brackets are 95% intervals. A rate with under ten errors is shown as its upper bound."
RATES = {"fpir": "FPIR", "fnir": "FNIR", "rank1_misses": "Not at rank 1"}
SOURCES = {
    "model": "the model's own threshold",
    "predicted": "the threshold that equation 4 gives",
    "measured": "the threshold that the measured scores give",
}


def of_simulation(results: SimulationResults) -> Report:
    """The self-check, then verification and identification, each beside the theory."""
    largest, eer = results.identification[-1], results.eer
    theory = f"; the theory predicts {percent(eer['predicted'], 2)}" if "predicted" in eer else ""
    who = "real probes, synthetic crowd" if results.real_probes else "synthetic"
    usual = next(row for row in results.verification if row.target == 1e-3)
    answer = [
        *_verdict(results),
        (
            "Verification",
            f"Over {results.pairs['impostor']:,} impostor pairs ({who}), {results.model['method']} "
            f"has an FNMR of {_rate(usual.fnmr)} at the threshold for an FMR of 0.1%. "
            f"Its EER is {percent(eer['measured'], 2)}{theory}.",
        ),
        (
            "Identification",
            f"Among {largest.size:,}, FPIR is {_rate(largest.fpir)} and FNIR "
            f"{_rate(largest.fnir)}; rank 1 is {_rate(largest.rank1_misses, hits=True)}.",
        ),
    ]
    fpir, source = results.config["simulation"]["fpir"], SOURCES[results.thresholds]

    def basis(fmr: float) -> dict[str, str]:
        if not (results.real_probes or results.self_check):
            return {}
        checks = [check for check in results.self_check if check.target <= fmr]
        return {
            "Crowd": "extrapolated" if not checks else "checked" if checks[0].passed else "FAILED"
        }

    tables = [
        Table(
            "self_check",
            "Self-check: the crowd against your people",
            "The FMR of the same probes against your people, whom the generator has not seen, and "
            "against the crowd. It passes within a factor of 2, or of sampling error.",
            [
                _cells(check) | {"Passes": "yes" if check.passed else "NO"}
                for check in results.self_check
            ],
        ),
        Table(
            "identification",
            f"Open-set identification ({who})",
            f"At {source} for an FPIR of {percent(fpir)}. {BOUNDS}",
            [
                {"Gallery": f"{row.size:,}"} | _cells(row) | basis(fpir / row.size)
                for row in results.identification
            ],
        ),
        Table(
            "verification",
            f"Verification ({who})",
            f"At {source} for each target. {BOUNDS}",
            [
                {"Target FMR": f"{row.target:.0e}"} | _cells(row) | basis(row.target)
                for row in results.verification
            ],
        ),
        Table(
            "groups",
            f"Verification by group ({who})",
            f"Each group's probes against the whole crowd, at {source} for an FMR of 0.1%.",
            [
                {"Group": f"{name}: {group}"} | _cells(row)
                for name, rows in results.groups.items()
                for group, row in rows.items()
            ],
        ),
    ]
    return Report(answer, [*(table for table in tables if table.lines), _figure(results)])


def _verdict(results: SimulationResults) -> list[tuple[str, str]]:
    """How far the crowd was found to behave like the user's people."""
    question = "Is the crowd like your people"
    if not results.self_check:
        return [(question, "Unknown: they are too few to check it.")] * results.real_probes
    if failed := [check for check in results.self_check if not check.passed]:
        rates = (
            f"{_number(failed[0].generated.value)} where they give {_number(failed[0].real.value)}"
        )
        return [(question, f"NO. It gives an FMR of {rates}, so do not rely on the rates below.")]
    lowest = f"{results.self_check[-1].target:.0e}"
    return [(question, f"Yes, down to an FMR of {lowest}. Lower rates are extrapolated.")]


def _cells(row: Any) -> dict[str, str]:
    """A row's threshold, and each of its rates beside the theory's."""
    cells, names = {"Threshold": f"{row.threshold:.4f}"}, {"real": "FMR, your people"}
    names |= {"generated": "FMR, the crowd", "rank1_misses": "Rank 1"}
    for key, rate in vars(row).items():
        if isinstance(rate, CountedRate):
            name, hits = names.get(key, key.upper()), key == "rank1_misses"
            ends = sorted(abs(hits - end) for end in rate.interval if not rate.upper_bound)
            cells[name] = _rate(rate, hits) + f" [{', '.join(map(_number, ends))}]" * bool(ends)
            if key in getattr(row, "predicted", ()):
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
    if results.self_check:
        end = results.self_check[-1].target
        left.axvline(end, color="grey", linestyle=":", label="lower FMRs are extrapolated")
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
    return Plot("simulation", "Error rates (synthetic crowd)", caption, drawing.legend(figure))
