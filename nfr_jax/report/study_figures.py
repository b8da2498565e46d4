"""The figures of a study."""

import itertools
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nfr_jax.experiments.results import RowResult
from nfr_jax.report import drawing
from nfr_jax.report.parts import Plot, Rows, by_attacker, fnmr, label

ACCURACY = "Balanced accuracy (%)"
RATE_TICKS = (0, 1, 2, 5, 10, 20, 50, 100)
DET_TICKS = (0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 40, 80)  # percent


def _by_method(rows: Rows) -> dict[str, list[RowResult]]:
    curves: dict[str, list[RowResult]] = {}
    for row in rows:
        name = row.method + (f" (secret {row.secret})" if row.secret else "")
        curves.setdefault(label(row, name), []).append(row)
    return curves


def tradeoff(rows: Rows) -> Plot:
    """The best attacker against the FNMR, and below that against the EER. A curve is a method."""
    names = [*rows[0].best, *rows[0].best_regression]
    errors = {"FNMR at FMR 0.1% (%)": fnmr, "EER (%)": lambda row: np.mean(row.eer)}
    figure, panels = drawing.panels(2 * len(names), columns=min(len(names), 4))
    for axes, (rate, name) in zip(panels, itertools.product(errors, names), strict=True):
        classes = name in rows[0].best
        for number, (method, curve) in enumerate(_by_method(rows).items()):
            points = sorted(
                (100 * errors[rate](row), *_leak(row, name))
                for row in curve
                if name in row.best or name in row.best_regression
            )
            rates, leaks, lows, highs = np.array(points, float).reshape(-1, 4).T
            style = drawing.series(number)
            axes.plot(rates, leaks, label=method, **style)
            axes.vlines(rates, lows, highs, style["color"], linewidth=0.8)
        blind = (
            100 * rows[0].best[name].chance if classes else rows[0].best_regression[name].guessing
        )
        axes.axhline(blind, color="grey", linestyle=":", label="chance")
        measure = "balanced accuracy (%)" if classes else "mean error"
        axes.set(title=name, xlabel=rate, ylabel=f"Best attacker's {measure}")
        axes.set_xscale("symlog", linthresh=1, linscale=0.5)  # rates run from 0 to nearly 100
        end = axes.get_xlim()[1]
        axes.set_xticks(RATE_TICKS, map(str, RATE_TICKS))
        axes.set_xlim(0, max(1.2 * end, 1))
        axes.yaxis.set_inverted(not classes)
    caption = "Lower left is better. A line joins one method's settings; bars are 95% intervals."
    return Plot("tradeoff", "Recognition against privacy", caption, drawing.legend(figure))


def _leak(row: RowResult, name: str) -> tuple[float, ...]:
    if best := row.best.get(name):
        return tuple(100 * value for value in (best.accuracy, *best.interval))
    return row.best_regression[name].error, *row.best_regression[name].interval


def _error_curves(rows: Rows, fmrs: Sequence[float], place: Callable) -> tuple[Any, Axes]:
    """A curve per row. `place` turns the FMRs and FNMRs into coordinates."""
    figure, (axes,) = drawing.panels(1, width=6.5)
    figure.set_figheight(max(4.2, 0.22 * len(rows)))
    supported = np.array(fmrs) * np.mean(rows[0].impostor_pairs) >= 1
    for number, variants in enumerate(_by_method(rows).values()):
        for variant, row in enumerate(variants):
            style = drawing.series(number, variant, markevery=(number % 5, 10))
            points = place(*np.array([fmrs, row.roc_fnmr])[:, supported])
            axes.plot(*points, label=row.label, linewidth=1.2, **style)
    return figure, axes


def roc(rows: Rows, fmrs: Sequence[float]) -> Plot:
    """Figure 2: one ROC curve per row."""
    figure, axes = _error_curves(rows, fmrs, lambda fmr, misses: (100 * fmr, 100 - 100 * misses))
    axes.set(xscale="log", xlabel="FMR (%)", ylabel="1 − FNMR (%)")
    drawing.plain_ticks(axes.xaxis)
    return Plot("figure2_roc", "Figure 2: ROC", "Means over folds.", drawing.legend(figure))


def det(rows: Rows, fmrs: Sequence[float]) -> Plot:
    """DET curves: FNMR against FMR, on normal deviate scales."""

    def deviates(*sides: Any) -> list[list[float]]:
        return [[NormalDist().inv_cdf(p) if 0 < p < 1 else np.nan for p in side] for side in sides]

    figure, axes = _error_curves(rows, fmrs, deviates)
    for axis, name in ((axes.xaxis, "FMR (%)"), (axes.yaxis, "FNMR (%)")):
        low, high = axis.get_view_interval()
        (places,) = deviates(np.divide(DET_TICKS, 100))
        axis.set_ticks(places, labels=[f"{tick:g}" for tick in DET_TICKS])
        axis.set_view_interval(low, high, ignore=True)
        axis.set_label_text(name)
    caption = "Means over folds, on normal deviate scales. Lower left is better."
    return Plot("det", "DET curves", caption, drawing.legend(figure))


def linkage(rows: Rows) -> Plot:
    """The best linker's scores across two secret models, for the first row of each method."""
    firsts = [
        next((row for row in curve if row.linkage), None) for curve in _by_method(rows).values()
    ]
    links = {row.label: row.linkage.two_models for row in firsts if row and row.linkage}
    figure, panels = drawing.panels(len(links), columns=4, width=2.7)
    figure.set_figheight(0.7 * figure.get_figheight())
    for axes, (name, link) in zip(panels, links.items(), strict=True):
        for number, (kind, shares) in enumerate(
            (("mated", link.mated), ("non-mated", link.non_mated))
        ):
            centres = (np.arange(len(shares)) + 0.5) / max(len(shares), 1) * 2 - 1
            style = drawing.series(1 + 2 * number, number, marker="")
            axes.plot(centres, 100 * np.array(shares), label=kind, **style)
        axes.set(
            title=f"{name}\nD_sys {link.d_sys:.2f}", xlabel="Linker's score", ylabel="Pairs (%)"
        )
    caption = (
        "Two galleries with different, secret models, under the best linker. The less the two "
        "distributions overlap, the easier a person is to follow from one gallery to the other."
    )
    return Plot("linkage_scores", "Linkage distributions", caption, drawing.legend(figure))


def losses(rows: Rows) -> Plot:
    """Each trained method's loss. Rows that share a training appear once."""
    curves = {
        method: {row.losses: row.label for row in reversed(curve) if row.losses}
        for method, curve in _by_method(rows).items()
        if any(row.losses for row in curve)
    }
    figure, panels = drawing.panels(len(curves))
    for number, (axes, (method, variants)) in enumerate(zip(panels, curves.items(), strict=True)):
        for variant, (values, name) in enumerate(variants.items()):
            style = drawing.series(number + 1, variant, marker="" if len(values) > 1 else "o")
            axes.plot(np.linspace(0, 100, len(values)), values, label=name, **style)
        axes.set(title=method, xlabel="Training done (%)", ylabel="Loss")
    return Plot("loss", "Training loss", "The first fold's model.", drawing.legend(figure))


def theory(rows: Rows) -> Plot:
    """Figure 7: measured score distributions beside those that equation 4 predicts."""
    figure, panels = drawing.panels(len(rows), columns=2 if len(rows) == 4 else 3, width=3.8)
    for axes, row in zip(panels, rows, strict=True):
        found, length = row.theory, row.settings["length"]
        assert found
        step = max(1, len(found.measured[0]) // 100)
        starts = np.arange(0, len(found.measured[0]), step)
        scores = (found.first_distance + starts + (step - 1) / 2) / length
        for side, (kind, dash) in enumerate((("genuine", "-"), ("impostor", "--"))):
            measured, predicted = (
                np.add.reduceat(masses[side], starts) * length / step
                for masses in (found.measured, found.predicted)
            )
            style = drawing.series(1 + 2 * side, linestyle="", markersize=3)
            axes.plot(scores, measured, label=f"{kind}, measured", **style)
            axes.plot(scores, predicted, "k" + dash, linewidth=1, label=f"{kind}, equation 4")
        axes.set(title=row.label, xlabel="NHD (share of symbols that differ)")
        axes.set(ylabel="Density (per unit of NHD)")
    title, caption = "Figure 7: predicted against measured scores", "All test folds together."
    return Plot("figure7_theory", title, caption, drawing.legend(figure))


def sweep(rows: Rows, original: RowResult) -> Plot:
    """Figures 3 to 6, for rows of one method and one k, from short to long."""
    lengths = [row.settings["length"] for row in rows]
    figure, panels = drawing.panels(1 + len(original.best), columns=2, width=3.8)
    eers = 100 * np.array([row.eer for row in rows])
    panels[0].plot(lengths, eers.mean(1), label="EER, measured", **drawing.series(7))
    if predicted := [100 * np.mean(row.theory.eer) for row in rows if row.theory]:
        panels[0].plot(lengths, predicted, "k+--", markersize=10, lw=0.8, label="EER, planner")
    unprotected: dict[str, Any] = {"color": "grey", "linestyle": "-.", "label": "unprotected"}
    panels[0].axhline(100 * np.mean(original.eer), **unprotected)
    panels[0].set(title="verification", ylabel="EER (%)", ylim=(0, None))
    for axes, (name, best) in zip(panels[1:], original.best.items(), strict=True):
        attacks = [by_attacker(row.attacks[name], paper_only=True) for row in rows]
        for number, attacker in enumerate(attacks[0], start=1):
            accuracies = [100 * np.mean(one.get(attacker, np.nan)) for one in attacks]
            axes.plot(lengths, accuracies, label=attacker, **drawing.series(number))
        bests = [100 * row.best[name].accuracy for row in rows]
        axes.plot(lengths, bests, label="best of all attackers", **drawing.series(0))
        axes.axhline(100 * best.accuracy, **unprotected)
        axes.axhline(100 * best.chance, color="grey", linestyle=":", label="chance")
        axes.set(title=name, ylabel=ACCURACY)
    for axes in panels:
        axes.set(xscale="log", xlabel="Template length L (symbols)")
        axes.set_xticks(lengths, map(str, lengths))
        axes.minorticks_off()
    method, bins = rows[0].method, rows[0].settings["bins"]
    title = f"Figures 3 to 6: template length, {method} at k={bins}"
    return Plot(f"sweep_{method}_k{bins}", title, "Means over folds.", drawing.legend(figure))
