"""Tables of what templates leak."""

import numpy as np

from nfr_jax.evaluation.records import GroupErrors
from nfr_jax.experiments.results import BestLink, RowResult
from nfr_jax.report.parts import (
    MISSING,
    Rows,
    Table,
    attacker_names,
    best_attack,
    best_regression,
    label,
    mean_percent,
    percent,
    spread,
)

LINKAGE_CASES = {
    "one_model": "One model",
    "two_models": "Two models, secret",
    "two_models_known": "Two models, both stolen",
}


def headline(rows: Rows) -> Table:
    """The main table: each row's error rates, and the best attacker's result per attribute."""
    first = rows[0]
    errors = ["EER", "FNMR at FMR 0.1%"] * bool(first.eer)
    errors += ["Pairs accuracy"] * bool(first.pairs_accuracy)
    classes = [f"{name} (chance {percent(best.chance, 0)})" for name, best in first.best.items()]
    numbers = [f"{n} error (guessing {b.guessing:.1f})" for n, b in first.best_regression.items()]

    def cells(row: RowResult) -> list[str]:
        rates = [spread(row.eer, 2), spread(row.at_fmr["0.001"].fnmr)] if row.eer else []
        return [
            label(row),
            *rates,
            *([spread(row.pairs_accuracy, 2)] if row.pairs_accuracy else []),
            *(best_attack(row.best.get(name)) for name in first.best),
            *(best_regression(row.best_regression.get(name)) for name in first.best_regression),
        ]

    caption = (
        "Attributes show the best attacker's balanced accuracy, with a 95% interval from "
        "resampling people. Lower is better, as it is for error rates."
    )
    if numbers:
        caption += " A continuous attribute shows the mean absolute error, so higher is better."
    title = "Recognition and leakage" if errors else "Leakage"
    header = ["Template", *errors, *classes, *numbers]
    return Table("main", title, caption, header, [cells(row) for row in rows])


def attackers(rows: Rows) -> Table:
    """Every attacker's accuracy."""
    names = attacker_names([row.attacks for row in rows])

    def cells(row: RowResult, name: str) -> list[str]:
        best = row.best[name]
        accuracies = [mean_percent(row.attacks[name].get(key)) for key in names]
        pic = [MISSING if best.pic is None else f"{best.pic:.2f}"] if row.eer else []
        return [label(row), name, *pic, names[best.attacker], *accuracies]

    return Table(
        "attackers",
        "Every attacker",
        "Mean balanced accuracy. RF, SVM, kNN and LogReg are the paper's. The naive one learnt "
        "on unprotected embeddings, and needs templates of their width. The others work on "
        "principal axes, or use the model to rebuild the embedding or to score labelled probes. "
        "PIC, where shown, is the relative rise in the best attacker's error less that in EER: "
        "above 0, privacy gains more than recognition loses.",
        ["Template", "Attribute", *(["PIC"] if rows[0].eer else []), "Best", *names.values()],
        [cells(row, name) for name in rows[0].attacks for row in rows if name in row.best],
    )


def regressors(rows: Rows) -> Table:
    """Every attacker's error on the continuous attributes."""
    names = attacker_names([row.regressions for row in rows])
    return Table(
        "regressors",
        "Continuous attributes",
        "Mean absolute error, in the attribute's own unit. Guessing always answers the median.",
        ["Template", "Attribute", "Guessing", *names.values()],
        [
            [label(row), name, f"{row.best_regression[name].guessing:.2f}"]
            + [f"{np.mean(errors[key]):.2f}" if key in errors else MISSING for key in names]
            for row in rows
            for name, errors in row.regressions.items()
        ],
    )


def inversion(rows: Rows) -> Table:
    """How well a face is rebuilt from one reference, and from several."""
    cosines, symbols = ("1", "2", "4"), ("2", "4", "8", "16")
    return Table(
        "inversion",
        "Irreversibility: reconstruction from references of one face",
        "The cosine between the rebuilt and the true embedding, both centred, and the share of the "
        "positive template that is known for certain, by the number of references. The inverse is "
        "ridge regression, or the method's own where that is better. "
        "A shuffled record is credited with its right order.",
        [
            "Template",
            *(f"Cosine from {n}" for n in cosines),
            *(f"Symbols from {n}" for n in symbols),
        ],
        [
            [label(row)]
            + [f"{np.mean(row.inversion.cosine[count]):.2f}" for count in cosines]
            + [mean_percent(row.inversion.symbols.get(count)) for count in symbols]
            for row in rows
            if row.inversion
        ],
    )


def linkage(rows: Rows) -> Table:
    """Unlinkability and renewal."""

    def cell(link: BestLink) -> str:
        return f"{link.d_sys:.2f} ({link.floor:.2f}), by {link.linker}"

    return Table(
        "linkage",
        "Unlinkability and renewability",
        "The best linker's D_sys between references of two photos of a person, from 0 (unlinkable) "
        "to 1, with its floor on shuffled labels in brackets. A linker compares positions, "
        "similarities to people known to be in both galleries, or rebuilt embeddings. The last "
        "column is how often an embedding rebuilt from an old reference passes as its owner under "
        "a new model, at FMR 0.1%. Means over folds.",
        ["Template", *LINKAGE_CASES.values(), "Forgery accepted after renewal"],
        [
            [label(row)]
            + [cell(getattr(row.linkage, case)) for case in LINKAGE_CASES]
            + [percent(row.linkage.forgery_accepted)]
            for row in rows
            if row.linkage
        ],
    )


def groups(rows: Rows) -> Table:
    """Error rates by demographic group."""

    def cells(errors: GroupErrors) -> list[str]:
        return [spread(errors.eer, 2), spread(errors.fmr, 3), spread(errors.fnmr)]

    lines = []
    for row in rows:
        if row.deployed:
            everybody = GroupErrors(row.eer, row.deployed.fmr, row.deployed.fnmr)
            lines.append([label(row), "everybody", *cells(everybody)])
        for name, by_group in (row.groups or {}).items():
            lines += [["", f"{name}: {group}", *cells(found)] for group, found in by_group.items()]
    return Table(
        "groups",
        "Error rates by group",
        "Pairs within each group. FMR and FNMR are at one threshold, set for FMR 0.1% on people "
        "held back from the method.",
        ["Template", "Group", "EER", "FMR", "FNMR"],
        lines,
    )
