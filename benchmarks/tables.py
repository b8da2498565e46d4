"""Writes every results table and figure of the docs from the results.json files in runs/docs.

python -m benchmarks.tables

A table goes between the comments `<!-- table NAME -->` and `<!-- end -->`.
"""

import dataclasses
import re
from pathlib import Path

import matplotlib
import numpy as np
from tabulate import tabulate

from benchmarks.measure import HEADER, RUNS, load, load_rows
from nfr_jax.experiments.results import read_results
from nfr_jax.report import (
    drawing,
    merging,
    paper_tables,
    privacy_tables,
    simulation_report,
    study_figures,
)
from nfr_jax.report.parts import label, mean_percent, percent, spread

PAGES = ("README.md", "docs/results.md", "docs/speed.md", "docs/faces.md")
FACE_MODELS = {"dlib": "dlib", "arcface": "ArcFace"}
ORDER = ("none", "nfr", "nfr_eq", "nfr_eq_strict", "nfr_learned")


def rows_of(*names):
    """The rows of some runs, with ours first."""
    runs = {name: read_results(RUNS / name) for name in names}
    ranks = {method: rank for rank, method in enumerate(ORDER)}
    rows = sorted(merging.merge(runs).rows, key=lambda row: row.options.get("privacy", 0))
    return sorted(rows, key=lambda row: (ranks.get(row.method, len(ORDER)), row.method))


def compared(model):
    return rows_of(model, *["dlib_dials"] * (model == "dlib"))


def only(rows, *methods):
    return [row for row in rows if row.method in methods]


def ours(name):
    """The unprotected row and the two equalisers."""
    return only(rows_of(name), "none", "nfr_eq", "nfr_learned")


def markdown(header, rows, lfw=True):
    marked = [re.sub("^race", "race, model-labelled", cell) if lfw else cell for cell in header]
    lines = tabulate(rows, marked, "github", disable_numparse=True)
    return re.sub(r"-{4,}", "---", re.sub(" +", " ", lines))


def shown(table):
    rows = [[re.sub("^race", "race, model-labelled", cell) for cell in row] for row in table.rows]
    return markdown(table.header, rows)


def with_pic(rows):
    table = privacy_tables.headline(rows)
    cells = [
        [*line, f"{row.best['gender'].pic:z.2f}"]
        for line, row in zip(table.rows, rows, strict=True)
    ]
    return markdown([*table.header, "PIC, gender"], cells)


def brief(cases, attributes):
    """A line per row of each (face model, own people, rows)."""
    lines = [
        [model, people, "unprotected" if row.method == "none" else f"`{row.method}`"]
        + [percent(np.mean(row.eer), 2)]
        + [percent(row.best[name].accuracy) for name in attributes]
        for model, people, rows in cases
        for row in rows
    ]
    first = cases[0][2][0]
    header = ["face model", "own people", "stored template", "EER"]
    header += [f"{name} (chance {percent(first.best[name].chance, 0)})" for name in attributes]
    return markdown(header, lines)


def headline(suffix="", attributes=("gender", "race")):
    dlib, arcface = (
        only(rows_of(model + suffix), "none", "nfr", "nfr_eq", "nfr_learned")
        for model in FACE_MODELS
    )
    cases = [("dlib", "all", dlib), ("dlib", "50", ours(f"dlib_small{suffix}")[1:])]
    return brief([*cases, ("ArcFace", "all", arcface)], attributes)


def utkface():
    """A line per method, with both face models side by side."""
    runs = {name: rows_of(f"{model}_utkface") for model, name in FACE_MODELS.items()}
    columns = [(name, attribute) for name in runs for attribute in ("gender", "race", "age")]
    lines = [
        [label(row), *(percent(runs[name][at].best[of].accuracy) for name, of in columns)]
        for at, row in enumerate(runs["dlib"])
    ]
    chances = [percent(runs[name][0].best[of].chance) for name, of in columns]
    header = ["Template", *(f"{name}, {attribute}" for name, attribute in columns)]
    return markdown(header, [*lines, ["chance", *chances]], lfw=False)


def pairs():
    runs = {name: read_results(RUNS / f"{model}_pairs") for model, name in FACE_MODELS.items()}
    lines = [
        [name, spread(run.rows[0].pairs_accuracy, 2), str(run.data.missing_pairs)]
        for name, run in runs.items()
    ]
    return markdown(["Face model, unprotected", "Accuracy", "Pairs that lack an image"], lines)


def poor_photos():
    def cells(row):
        rates = [wrong / total for wrong, total in row["counts"] if total]
        return [str(row["passed"]), percent(max(rates), 2) if rates else ""]

    rows = zip(load_rows("poor_dlib"), load_rows("poor_arcface"), strict=True)
    header = ["damage", "dlib with HOG: pass", "FMR", "MobileFaceNet with YuNet: pass", "FMR"]
    return markdown(header, [[one["damage"], *cells(one), *cells(other)] for one, other in rows])


def thresholds():
    header = ["Method", "People", "FMR, median", "FMR, worst", "FMR among the own people, mean"]
    header += ["FNMR, median", "FNMR at a threshold set on the test scores"]
    lines = [
        [row["method"], str(row["people"])]
        + [
            percent(value, 3)
            for value in (np.median(row["fmr"]), max(row["fmr"]), np.mean(row["own_fmr"]))
        ]
        + [percent(np.median(row[name])) for name in ("fnmr", "best_fnmr")]
        for row in load_rows("thresholds")
    ]
    return markdown(header, lines)


def deployed():
    lines = [
        [row["method"], f"{np.mean(row['enrolled']):.0f}", spread(row["fmr"], 3)]
        + [mean_percent(row[name]) for name in ("fnmr", "rank1", "fpir", "fnir")]
        for row in load_rows("deployed")
    ]
    return markdown(["Method", "Enrolled", "FMR", "FNMR", "Rank 1", "FPIR", "FNIR"], lines)


def simulation(number):
    return shown(simulation_report.of_simulation(read_results(RUNS / "simulation")).parts[number])


def one_per_method(rows):
    firsts = {}
    for row in rows:
        firsts.setdefault((row.method, row.secret), row)
    return list(firsts.values())


def linkage():
    rows = one_per_method([row for row in compared("dlib") if row.linkage])
    table = privacy_tables.linkage(rows)
    cosines = [[f"{np.mean(row.inversion.cosine[count]):z.2f}" for count in "14"] for row in rows]
    lines = [[*line, *more] for line, more in zip(table.rows, cosines, strict=True)]
    return markdown([*table.header, "Cosine from 1", "Cosine from 4"], lines)


def groups():
    rows = ours("dlib")
    lines = [
        [f"{name}: {group}"]
        + [
            " / ".join(
                f"{100 * np.mean(rates):.2f}"
                for rates in dataclasses.astuple(row.groups[name][group])
            )
            for row in rows
        ]
        for name, by_group in rows[0].groups.items()
        for group in by_group
    ]
    return markdown(["Group", *(row.label for row in rows)], lines)


def paper_rows():
    return read_results(RUNS / "paper").rows


def speeds(*names):
    return markdown(HEADER, [result.cells for name in names for result in load(name)])


def tradeoff(model):
    figure = study_figures.tradeoff(compared(model)).figure
    figure.axes[1].set_title("race (model-labelled)")
    return figure


def transfer():
    """What each method leaves of UTKFace's attributes, against its EER on LFW."""
    figures = {}
    for model in FACE_MODELS:
        eers = {row.label: row.eer for row in rows_of(model)}
        rows = [
            dataclasses.replace(row, eer=eers[row.label]) for row in rows_of(f"{model}_utkface")
        ]
        figures[f"utkface_{model}"] = figure = study_figures.tradeoff(rows).figure
        for axes in figure.axes:
            axes.set_xlabel("EER on LFW (%)")
    return figures


TABLES = {
    "headline": headline,
    "aside": lambda: headline("_aside", ("gender", "race", "age")),
    "dlib": lambda: with_pic(compared("dlib")),
    "arcface": lambda: with_pic(compared("arcface")),
    "utkface": utkface,
    "pairs": pairs,
    "linkage": linkage,
    "groups": groups,
    "table1": lambda: shown(paper_tables.attributes(paper_rows())),
    "table2": lambda: shown(paper_tables.verification(paper_rows(), "")),
    "table4": lambda: shown(paper_tables.suppression(paper_rows())),
    "planner": lambda: shown(paper_tables.planner(paper_rows(), 0.03)),
    "thresholds": thresholds,
    "deployed": deployed,
    "poor_photos": poor_photos,
    "identification": lambda: simulation(0),
    "verification": lambda: simulation(1),
    "matching": lambda: speeds("matching", "enrolment"),
    "studies": lambda: speeds("training", "attacks", "evaluation"),
    "inputs": lambda: speeds("reading", "photos"),
    "commands": lambda: speeds("commands", "verbs"),
    "release": lambda: speeds("release", "memory"),
}


def main():
    for page in map(Path, PAGES):
        text = re.sub(
            r"(<!-- table (\w+) -->\n).*?(<!-- end -->)",
            lambda match: f"{match[1]}{TABLES[match[2]]()}\n{match[3]}",
            page.read_text("utf-8"),
            flags=re.DOTALL,
        )
        page.write_text(text, "utf-8")
    with matplotlib.rc_context(drawing.STYLE):
        figures = {"tradeoff": tradeoff("dlib"), "tradeoff_arcface": tradeoff("arcface")}
        for name, figure in (figures | transfer()).items():
            figure.savefig(f"docs/figures/{name}.png", dpi=110)


if __name__ == "__main__":
    main()
