"""Tables of what templates leak."""

import numpy as np

from nfr_jax.report.parts import (
    MISSING,
    Result,
    Table,
    attacker_names,
    best_attack,
    label,
    percent,
    spread,
)


def headline(rows: list[Result]) -> Table:
    """Recognition beside the best attacker."""
    chances = {name: percent(best["chance"], 0) for name, best in rows[0]["best"].items()}
    errors = ["EER", "FNMR at FMR 0.1%"] if "eer" in rows[0] else []

    def cells(row: Result) -> list[str]:
        rates = [spread(row["eer"], 2), spread(row["at_fmr"]["0.001"]["fnmr"])] if errors else []
        return [label(row), *rates, *map(best_attack, row["best"].values())]

    return Table(
        "main",
        "Recognition and leakage" if errors else "Leakage",
        "Lower is better in every column. Attributes show the best attacker's balanced accuracy, "
        "with a 95% interval from resampling people.",
        ["Template", *errors, *(f"{name} (chance {level})" for name, level in chances.items())],
        [cells(row) for row in rows],
    )


def attackers(rows: list[Result]) -> Table:
    """Every attacker's accuracy."""
    names = attacker_names(next(iter(rows[0]["attacks"].values()), {}))

    def cells(row: Result, name: str) -> list[str]:
        best = row["best"][name]
        accuracies = [percent(np.mean(row["attacks"][name][key])) for key in names]
        pic = [MISSING if best["pic"] is None else f"{best['pic']:.2f}"] if "pic" in best else []
        return [label(row), name, *pic, names[best["attacker"]], *accuracies]

    return Table(
        "attackers",
        "Every attacker",
        "Mean balanced accuracy. RF, SVM, kNN and LogReg are the paper's. The others work on "
        "principal axes, or use the model to rebuild the embedding or to score labelled probes. "
        "PIC, where shown, is the relative rise in the best attacker's error less that in EER: "
        "above 0, privacy gains more than recognition loses.",
        ["Template", "Attribute", *(["PIC"] if "eer" in rows[0] else []), "Best", *names.values()],
        [cells(row, name) for name in rows[0]["attacks"] for row in rows],
    )


def inversion(rows: list[Result]) -> Table:
    """What one and several references give back."""
    cosines, symbols = ("1", "2", "4"), ("2", "4", "8", "16")

    def cells(row: Result) -> list[str]:
        found = row["inversion"]
        certain = found.get("symbols")
        return [
            label(row),
            *(f"{np.mean(found['cosine'][count]):.2f}" for count in cosines),
            *(percent(np.mean(certain[count])) if certain else MISSING for count in symbols),
        ]

    return Table(
        "inversion",
        "Reconstruction from references of one face",
        "The cosine between the rebuilt and the true embedding, both centred, and the share of the "
        "positive template that is known for certain, by the number of references. "
        "A shuffled record is credited with its right order.",
        [
            "Template",
            *(f"Cosine from {n}" for n in cosines),
            *(f"Symbols from {n}" for n in symbols),
        ],
        [cells(row) for row in rows],
    )


def linkage(rows: list[Result]) -> Table:
    """Unlinkability and renewal."""
    cases = {
        "one_model": "One model",
        "two_models": "Two models, secret",
        "two_models_known": "Two models, both stolen",
    }
    return Table(
        "linkage",
        "Linkage and renewal",
        "D_sys between references of two photos of a person, from 0 (unlinkable) to 1, with its "
        "floor on shuffled labels in brackets. The last column is how often an embedding rebuilt "
        "from an old reference passes as its owner under a new model, at FMR 0.1%. "
        "First fold only.",
        ["Template", *cases.values(), "Forgery accepted after renewal"],
        [
            [
                label(row),
                *("{d_sys:.2f} ({floor:.2f})".format(**row["linkage"][case]) for case in cases),
                percent(row["linkage"]["forgery_accepted"]),
            ]
            for row in rows
            if "linkage" in row
        ],
    )


def groups(rows: list[Result]) -> Table:
    """Error rates by demographic group."""

    def cells(errors: Result) -> list[str]:
        return [spread(errors["eer"], 2), spread(errors["fmr"], 3), spread(errors["fnmr"])]

    lines = []
    for row in rows:
        lines.append([label(row), "everybody", *cells(row["deployed"] | {"eer": row["eer"]})])
        for name, by_group in row["groups"].items():
            lines += [["", f"{name}: {group}", *cells(found)] for group, found in by_group.items()]
    return Table(
        "groups",
        "Error rates by group",
        "Pairs within each group. FMR and FNMR are at one threshold, set for FMR 0.1% on people "
        "held back from the method.",
        ["Template", "Group", "EER", "FMR", "FNMR"],
        lines,
    )
