"""Writes every results table and figure of the docs from the results.json files in runs/docs.

python -m benchmarks.tables

A table goes between the comments `<!-- table NAME -->` and `<!-- end -->`. One whose runs are
missing is named, and left as it is.
"""

import re
import sys
from pathlib import Path

import matplotlib
import numpy as np
from tabulate import tabulate

from benchmarks.galleries import CASES
from benchmarks.measure import HEADER, RUNS, load, load_rows
from nfr_jax import InputError
from nfr_jax.experiments.results import read_results
from nfr_jax.report import drawing, paper_tables, privacy_tables, study_figures
from nfr_jax.report.parts import percent, spread

FACE_MODELS = {"edgeface": "EdgeFace", "arcface": "ArcFace", "dlib": "dlib"}
ORDER = ("none", "nfr", "nfr_eq", "nfr_eq_strict", "nfr_learned")


def rows_of(*names):
    """The rows of some runs, each once, with ours first."""
    rows = {row.label: row for name in names for row in read_results(RUNS / name).rows}.values()
    ranks = {method: rank for rank, method in enumerate(ORDER)}
    rows = sorted(rows, key=lambda row: row.options.get("privacy", 0))
    return sorted(rows, key=lambda row: (ranks.get(row.method, len(ORDER)), row.method))


def with_dlib():
    return rows_of("dlib_dials", "dlib_rivals", "dlib_equalisers")


def with_edgeface():
    return rows_of("edgeface_rivals", "edgeface_aside", "edgeface_patterns_aside")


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


def template(row):
    if row.method == "none":
        return "unprotected"
    patterns = row.options.get("patterns")
    return f"`{row.method}`" + (f", `patterns={patterns}`" if patterns else "")


def brief(cases, attributes, first=("face model", "own people", "stored template"), lfw=True):
    """A line per (leading cells, row)."""
    lines = [
        [*cells, *(rates(row) if row.eer else ())]
        + [percent(row.best[name].accuracy) for name in attributes]
        for cells, row in cases
    ]
    best = cases[0][1].best
    header = [*first, *["FNMR at FMR 0.1%", "EER"] * lfw]
    header += [f"{name} (chance {percent(best[name].chance, 0)})" for name in attributes]
    return markdown(header, lines, lfw)


def rates(row):
    return percent(np.mean(row.at_fmr["0.001"].fnmr)), percent(np.mean(row.eer), 2)


def headline(suffix="", attributes=("gender", "race")):
    cases = []
    for model, name in FACE_MODELS.items():
        everybody = rows_of(model + suffix, *[f"{model}_patterns{suffix}"] * (model == "edgeface"))
        few = [] if model == "arcface" else rows_of(f"{model}_small{suffix}")[1:]
        cases += [((name, "all", template(row)), row) for row in everybody]
        cases += [((name, "50", template(row)), row) for row in few]
    return brief(cases, attributes)


def fairface():
    runs = {"EdgeFace": rows_of("edgeface_fairface", "edgeface_patterns_fairface")}
    runs |= {"dlib": rows_of("dlib_fairface")}
    cases = [((name, template(row)), row) for name, rows in runs.items() for row in rows]
    return brief(cases, ("gender", "race", "age"), ("face model", "stored template"), lfw=False)


def dial():
    keys = ("privacy", "rank", "patterns")
    rows = rows_of("edgeface_dial", "edgeface_small_aside")[1:]
    cases = [([f"{row.settings[key]:g}" for key in keys], row) for row in rows]
    return brief(cases, ("gender", "race"), keys)


def pairs():
    runs = {FACE_MODELS[one]: read_results(RUNS / f"{one}_pairs") for one in ("dlib", "arcface")}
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
    header = ["face model", "people", "patterns", "FMR, median", "FMR, worst", "FNMR, median"]
    lines = [
        [FACE_MODELS[CASES[case][0]], str(row["people"]), f"{np.median(row['patterns']):g}"]
        + [percent(value, 3) for value in (np.median(row["fmr"]), max(row["fmr"]))]
        + [percent(np.median(row[name])) for name in ("fnmr", "best_fnmr")]
        for case in CASES
        for row in load_rows(f"thresholds_{case}")
    ]
    return markdown([*header, "FNMR at a threshold set on the test scores"], lines)


def by_model(run):
    """(face model and method, row) for each row of a benchmark that ran on every face model."""
    return [
        (f"{name}, `{row['method']}`", row)
        for model, name in FACE_MODELS.items()
        for row in load_rows(f"{run}_{model}")
    ]


def worst_group():
    keys = {"fixed": "FMR at the lowest threshold", "100": "FMR, 100 of 500"}
    keys |= {"10": "FMR, 10 of 500", "1": "FMR, 1 of 500", "named": "strangers named"}
    keys |= {"merged": "pairs enrolled as one", "merged_alone": "the same, in an empty gallery"}
    lines = [
        [name, *(percent(max(one[key] for one in row["groups"].values()), 2) for key in keys)]
        for name, row in by_model("groups")
    ]
    return markdown(["worst group", *keys.values()], lines)


def every_group():
    runs = by_model("groups")
    lines = [
        [group]
        + [
            " / ".join(f"{100 * found[key]:.2f}" for key in ("100", "10", "1")) if found else ""
            for found in (row["groups"].get(group) for _, row in runs)
        ]
        for group in sorted({group for _, row in runs for group in row["groups"]})
    ]
    return markdown(["group", *(name for name, _ in runs)], lines)


def gallery_cost():
    header = ["on LFW", "FNMR at the lowest threshold", "FNMR among 30", "FNMR among 500"]
    lines = [
        [name, *(percent(row["fnmr"]["everybody"][key]) for key in ("fixed", "30", "500"))]
        + [percent(row[key]) for key in ("skipped", "fpir", "fnir")]
        for name, row in by_model("groups")
    ]
    return markdown([*header, "people skipped", "FPIR", "FNIR"], lines)


def gallery_fnmr():
    runs = by_model("groups")
    lines = [
        [group, str(found["people"]), *(percent(row["fnmr"][group]["500"]) for _, row in runs)]
        for group, found in runs[0][1]["fnmr"].items()
    ]
    return markdown(["group", "about how many people", *(name for name, _ in runs)], lines)


def covered():
    lines = [
        [FACE_MODELS[model], row["kind"], *map(str, (row["drawn"], row["passed"], *row["counts"]))]
        for model in ("dlib", "arcface")
        for row in load_rows(f"covered_{model}")
    ]
    return markdown(["face model", "covering", "drawn", "pass", "false matches", "of pairs"], lines)


def fidelity():
    def cells(row):
        ratios = np.divide(*np.transpose(row["fnmr"]))
        return [
            " / ".join(map(percent, np.mean(row["fnmr"], 0))),
            " to ".join(dict.fromkeys(f"{ratio:.2f}" for ratio in (ratios.min(), ratios.max()))),
            *(f"{simulated:.1e} / {real:.1e}" for simulated, real in np.mean(row["fmr"], 0)),
            f"{sum(row['passed'])} of {len(ratios)}",
        ]

    header = ["simulated / real", "FNMR at FMR 0.1%", "their ratio in one halving"]
    header += [*(f"FMR near 1e-{n}" for n in (3, 4, 5)), "self-checks passed"]
    return markdown(header, [[name, *cells(row)] for name, row in by_model("fidelity")])


def one_per_method(rows):
    firsts = {}
    for row in rows:
        firsts.setdefault((row.method, row.secret), row)
    return list(firsts.values())


def linkage(rows):
    rows = one_per_method(
        [row for row in rows if row.linkage and row.options.get("privacy", 1) == 1]
    )
    table = privacy_tables.linkage(rows)
    cosines = [[f"{np.mean(row.inversion.cosine[count]):z.2f}" for count in "14"] for row in rows]
    lines = [[*line, *more] for line, more in zip(table.rows, cosines, strict=True)]
    return markdown([*table.header, "Cosine from 1", "Cosine from 4"], lines)


def groups():
    rows = {name: rows_of(model)[-1] for model, name in FACE_MODELS.items()}
    lines = [
        [f"{name}: {group}"]
        + [
            f"{100 * np.mean(errors.fmr):.2f} / {100 * np.mean(errors.fnmr):.1f}"
            for errors in (row.groups[name][group] for row in rows.values())
        ]
        for name, by_group in rows["dlib"].groups.items()
        for group in by_group
    ]
    return markdown(["group", *rows], lines)


def paper_rows():
    return read_results(RUNS / "paper").rows


def speeds(*names):
    return markdown(HEADER, [result.cells for name in names for result in load(name)])


def waits():
    """The time of each command, without the peers that only guard against a slowdown."""
    results = [*load("verbs"), *load("commands")]
    results += [one for one in load("release") if one.case.startswith("simulate")]
    lines = [[one.case, f"{one.ours:.3g}"] for one in results if one.unit == "s"]
    return markdown(["job", "seconds"], lines)


TABLES = {
    "headline": headline,
    "aside": lambda: headline("_aside", ("gender", "race", "age")),
    "edgeface": lambda: with_pic(with_edgeface()),
    "dlib": lambda: with_pic(with_dlib()),
    "arcface": lambda: with_pic(rows_of("arcface_rivals")),
    "fairface": fairface,
    "dial": dial,
    "pairs": pairs,
    "linkage": lambda: linkage(with_dlib()),
    "pattern_linkage": lambda: linkage(rows_of("edgeface_links")),
    "groups": groups,
    "worst_group": worst_group,
    "every_group": every_group,
    "gallery_cost": gallery_cost,
    "gallery_fnmr": gallery_fnmr,
    "covered": covered,
    "fidelity": fidelity,
    "table1": lambda: shown(paper_tables.attributes(paper_rows())),
    "table2": lambda: shown(paper_tables.verification(paper_rows(), "")),
    "table4": lambda: shown(paper_tables.suppression(paper_rows())),
    "planner": lambda: shown(paper_tables.planner(paper_rows(), 0.03)),
    "thresholds": thresholds,
    "poor_photos": poor_photos,
    "waits": waits,
    "matching": lambda: speeds("matching", "enrolment"),
    "patterns": lambda: speeds("patterns"),
    "studies": lambda: speeds("training", "attacks", "evaluation"),
    "inputs": lambda: speeds("reading", "photos"),
}


def filled(match):
    try:
        return f"{match[1]}{TABLES[match[2]]()}\n{match[3]}"
    except (FileNotFoundError, InputError):
        print(f"The table {match[2]} is left as it is: its runs are missing.", file=sys.stderr)
        return match[0]


def main():
    for page in [Path("README.md"), *Path("docs").glob("*.md")]:
        marked = r"(<!-- table (\w+) -->\n).*?(<!-- end -->)"
        page.write_text(re.sub(marked, filled, page.read_text("utf-8"), flags=re.DOTALL), "utf-8")
    with matplotlib.rc_context(drawing.STYLE):
        figure = study_figures.tradeoff(with_edgeface()).figure
        for axes in figure.axes:
            axes.set_title(axes.get_title().replace("race", "race (model-labelled)"))
        figure.savefig("docs/figures/tradeoff.png", dpi=110)


if __name__ == "__main__":
    main()
