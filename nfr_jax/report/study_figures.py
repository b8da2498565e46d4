"""The figures of a study."""

import numpy as np

from nfr_jax.report import drawing
from nfr_jax.report.parts import Plot, Result, attacker_names, label

ACCURACY = "Balanced accuracy (%)"


def _by_method(rows: list[Result]) -> list[list[Result]]:
    methods = dict.fromkeys(row["method"] for row in rows)
    return [[row for row in rows if row["method"] == method] for method in methods]


def tradeoff(rows: list[Result]) -> Plot:
    """EER against the best attacker, a curve a method."""
    figure, panels = drawing.panels(len(rows[0]["best"]))
    for axes, (name, original) in zip(panels, rows[0]["best"].items(), strict=True):
        for number, curve in enumerate(_by_method(rows)):
            curve = sorted(curve, key=lambda row: np.mean(row["eer"]))
            eers = [100 * np.mean(row["eer"]) for row in curve]
            accuracies = [100 * row["best"][name]["accuracy"] for row in curve]
            lows, highs = 100 * np.transpose([row["best"][name]["interval"] for row in curve])
            style, method = drawing.series(number), label(curve[0] | {"label": curve[0]["method"]})
            axes.plot(eers, accuracies, label=method, **style)
            axes.vlines(eers, lows, highs, style["color"], linewidth=0.8)
        axes.axhline(100 * original["chance"], color="grey", linestyle=":", label="chance")
        axes.set(title=name, xlabel="EER (%)", ylabel="Best attacker's balanced accuracy (%)")
        axes.set_xlim(left=0)
    caption = "Lower left is better. A line joins one method's settings; bars are 95% intervals."
    return Plot("tradeoff", "Recognition against privacy", caption, drawing.legend(figure))


def roc(rows: list[Result], fmrs: list[float]) -> Plot:
    """Figure 2."""
    figure, (axes,) = drawing.panels(1, width=6.5)
    figure.set_figheight(max(4.2, 0.22 * len(rows)))
    supported = np.array(fmrs) * np.mean(rows[0]["impostor_pairs"]) >= 1
    for number, variants in enumerate(_by_method(rows)):
        for variant, row in enumerate(variants):
            points = 100 * np.array([fmrs, 1 - np.array(row["roc_fnmr"])])[:, supported]
            style = drawing.series(number, variant) | {"markevery": (number % 5, 10)}
            axes.semilogx(*points, label=row["label"], linewidth=1.2, **style)
    axes.set(xlabel="FMR (%)", ylabel="1 − FNMR (%)")
    drawing.plain_ticks(axes.xaxis)
    return Plot("figure2_roc", "Figure 2: ROC", "Means over folds.", drawing.legend(figure))


def theory(rows: list[Result]) -> Plot:
    """Figure 7."""
    figure, panels = drawing.panels(len(rows), columns=2 if len(rows) == 4 else 3, width=3.8)
    for axes, row in zip(panels, rows, strict=True):
        found, length = row["theory"], row["settings"]["length"]
        step = max(1, len(found["measured"][0]) // 100)
        starts = np.arange(0, len(found["measured"][0]), step)
        scores = (found["first_distance"] + starts + (step - 1) / 2) / length
        for side, (kind, dash) in enumerate((("genuine", "-"), ("impostor", "--"))):
            measured, predicted = (
                np.add.reduceat(found[source][side], starts) * length / step
                for source in ("measured", "predicted")
            )
            style: Result = drawing.series(1 + 2 * side) | {"linestyle": "", "markersize": 3}
            axes.plot(scores, measured, label=f"{kind}, measured", **style)
            axes.plot(scores, predicted, "k" + dash, linewidth=1, label=f"{kind}, equation 4")
        axes.set(title=row["label"], xlabel="NHD (share of symbols that differ)")
        axes.set(ylabel="Density (per unit of NHD)")
    title, caption = "Figure 7: predicted against measured scores", "All test folds together."
    return Plot("figure7_theory", title, caption, drawing.legend(figure))


def sweep(rows: list[Result], original: Result) -> Plot:
    """Figures 3 to 6, for rows of one method and one k, from short to long."""
    lengths = [row["settings"]["length"] for row in rows]
    figure, panels = drawing.panels(1 + len(original["best"]), columns=2, width=3.8)
    eers = 100 * np.array([row["eer"] for row in rows])
    panels[0].plot(lengths, eers.mean(1), label="EER, measured", **drawing.series(7))
    if "theory" in rows[0]:
        predicted = [100 * np.mean(row["theory"]["eer"]) for row in rows]
        panels[0].plot(lengths, predicted, "k+--", markersize=10, lw=0.8, label="EER, planner")
    unprotected: Result = {"color": "grey", "linestyle": "-.", "label": "unprotected"}
    panels[0].axhline(100 * np.mean(original["eer"]), **unprotected)
    panels[0].set(title="verification", ylabel="EER (%)", ylim=(0, None))
    for axes, (name, best) in zip(panels[1:], original["best"].items(), strict=True):
        names = attacker_names(original["attacks"][name], paper_only=True)
        for number, (key, attacker) in enumerate(names.items(), start=1):
            accuracies = [100 * np.mean(row["attacks"][name][key]) for row in rows]
            axes.plot(lengths, accuracies, label=attacker, **drawing.series(number))
        bests = [100 * row["best"][name]["accuracy"] for row in rows]
        axes.plot(lengths, bests, label="best of all attackers", **drawing.series(0))
        axes.axhline(100 * best["accuracy"], **unprotected)
        axes.axhline(100 * best["chance"], color="grey", linestyle=":", label="chance")
        axes.set(title=name, ylabel=ACCURACY)
    for axes in panels:
        axes.set(xscale="log", xlabel="Template length L (symbols)")
        axes.set_xticks(lengths, map(str, lengths))
        axes.minorticks_off()
    method, bins = rows[0]["method"], rows[0]["settings"]["bins"]
    title = f"Figures 3 to 6: template length, {method} at k={bins}"
    return Plot(f"sweep_{method}_k{bins}", title, "Means over folds.", drawing.legend(figure))
