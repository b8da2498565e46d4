"""Tables of what templates leak."""

import numpy as np

from nfr_jax.evaluation.records import GroupErrors
from nfr_jax.experiments.results import BestLink, RowResult
from nfr_jax.report.parts import (
    MISSING,
    Rows,
    Table,
    by_attacker,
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

    def cells(row: RowResult) -> dict[str, str]:
        line = {"Template": label(row)}
        if row.eer:
            line |= {
                "FNMR at FMR 0.1%": spread(row.at_fmr["0.001"].fnmr),
                "EER": spread(row.eer, 2),
            }
        if row.pairs_accuracy:
            line["Pairs accuracy"] = spread(row.pairs_accuracy, 2)
        for name, best in row.best.items():
            values = (100 * value for value in (best.accuracy, *best.interval))
            line[f"{name} (chance {percent(best.chance, 0)})"] = "{:.1f}% [{:.1f}, {:.1f}]".format(
                *values
            )
        for name, lowest in row.best_regression.items():
            column = f"{name} error (guessing {lowest.guessing:.1f})"
            line[column] = "{:.2f} [{:.2f}, {:.2f}]".format(lowest.error, *lowest.interval)
        return line

    caption = (
        "Attributes show the best attacker's balanced accuracy, with a 95% interval from "
        "resampling people. Lower is better, as it is for error rates."
    )
    if rows[0].best_regression:
        caption += " A continuous attribute shows the mean absolute error, so higher is better."
    title = "Recognition and leakage" if rows[0].eer else "Leakage"
    return Table("main", title, caption, [cells(row) for row in rows])


def attackers(rows: Rows) -> Table:
    """Every attacker's accuracy."""

    def cells(row: RowResult, name: str) -> dict[str, str]:
        best, line = row.best[name], {"Template": label(row), "Attribute": name}
        if row.eer:
            line["PIC"] = MISSING if best.pic is None else f"{best.pic:.2f}"
        (line["Best"],) = by_attacker({best.attacker: None})
        return line | {
            key: mean_percent(one) for key, one in by_attacker(row.attacks[name]).items()
        }

    return Table(
        "attackers",
        "Every attacker",
        "Mean balanced accuracy. RF, SVM, kNN and LogReg are the paper's. The naive one learnt "
        "on unprotected embeddings, and needs templates of their width. The others work on "
        "principal axes, or use the model to rebuild the embedding, to score labelled probes "
        "or to try every sign pattern. "
        "PIC, where shown, is the relative rise in the best attacker's error less that in EER: "
        "above 0, privacy gains more than recognition loses.",
        [cells(row, name) for name in rows[0].attacks for row in rows if name in row.best],
    )


def regressors(rows: Rows) -> Table:
    """Every attacker's error on the continuous attributes."""
    return Table(
        "regressors",
        "Continuous attributes",
        "Mean absolute error, in the attribute's own unit. Guessing always answers the median.",
        [
            {"Template": label(row), "Attribute": name}
            | {"Guessing": f"{row.best_regression[name].guessing:.2f}"}
            | {key: f"{np.mean(folds):.2f}" for key, folds in by_attacker(errors).items()}
            for row in rows
            for name, errors in row.regressions.items()
        ],
    )


def inversion(rows: Rows) -> Table:
    """How well a face is rebuilt from one reference, and from several."""
    return Table(
        "inversion",
        "Irreversibility: reconstruction from references of one face",
        "The cosine between the rebuilt and the true embedding, both centred, and the share of the "
        "positive template that is known for certain, by the number of references. The inverse is "
        "ridge regression, or the method's own where that is better. "
        "A shuffled record is credited with its right order.",
        [
            {"Template": label(row)}
            | {f"Cosine from {n}": f"{np.mean(one):.2f}" for n, one in row.inversion.cosine.items()}
            | {f"Symbols from {n}": mean_percent(one) for n, one in row.inversion.symbols.items()}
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
        "a new model, at FMR 0.1%. Means over folds. With sign patterns and secret models, a low "
        "value shows only the limit of these linkers, which do not work out the patterns.",
        [
            {"Template": label(row)}
            | {column: cell(getattr(row.linkage, case)) for case, column in LINKAGE_CASES.items()}
            | {"Forgery accepted after renewal": percent(row.linkage.forgery_accepted)}
            for row in rows
            if row.linkage
        ],
    )


def groups(rows: Rows) -> Table:
    """Error rates by demographic group."""

    def cells(template: str, group: str, errors: GroupErrors) -> dict[str, str]:
        rates = {
            "EER": spread(errors.eer, 2),
            "FMR": spread(errors.fmr, 3),
            "FNMR": spread(errors.fnmr),
        }
        return {"Template": template, "Group": group} | rates

    lines = []
    for row in rows:
        if point := row.deployed:
            lines.append(
                cells(label(row), "everybody", GroupErrors(row.eer, point.fmr, point.fnmr))
            )
        for name, by_group in (row.groups or {}).items():
            lines += [cells("", f"{name}: {group}", found) for group, found in by_group.items()]
    return Table(
        "groups",
        "Error rates by group",
        "Pairs within each group. FMR and FNMR are at one threshold, set for FMR 0.1% on people "
        "held back from the method.",
        lines,
    )
