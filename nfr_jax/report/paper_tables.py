"""The paper's Tables I to IV, and the check of its theory."""

import numpy as np

from nfr_jax.experiments.results import RowResult
from nfr_jax.report.parts import Rows, Table, attacker_names, label, percent, spread


def attributes(rows: Rows) -> Table:
    """Table I: the attackers' accuracy on embeddings and on positive templates."""
    kinds = [("original", rows[0].attacks)] + [
        (f"positive, {row.label}", row.positive_attacks) for row in rows if row.positive_attacks
    ]
    names = _paper_attackers(rows)
    return Table(
        "table1_attributes",
        "Table I: attributes in unprotected templates",
        "Balanced accuracy, mean ± standard deviation over folds.",
        ["Template", "Attribute", *names.values(), "Chance"],
        [
            [
                kind,
                name,
                *(spread(attacks.get(name, {}).get(key, ())) for key in names),
                percent(best.chance),
            ]
            for kind, attacks in kinds
            for name, best in rows[0].best.items()
        ],
    )


def verification(rows: Rows, published: str) -> Table:
    """Table II, or Table III for Adience: each row's FNMR and EER."""
    number = {"colorferet": "Table II", "adience": "Table III"}.get(published, "Tables II and III")

    def cells(row: RowResult) -> list[str]:
        points, dial = [row.at_fmr[fmr] for fmr in ("0.01", "0.001")], row.calibrated
        name = label(row) + (f" ({dial.option}={np.mean(dial.values):.2f})" if dial else "")
        return [
            name,
            *(spread(point.fnmr, 2) for point in points),
            spread(row.eer, 2),
            " / ".join(percent(np.mean(point.fmr), 3) for point in points),
            " / ".join(f"{np.mean(point.threshold):.4f}" for point in points),
            f"{np.mean(row.eer_threshold):.4f}",
        ]

    return Table(
        "table3_verification" if published == "adience" else "table2_verification",
        f"{number}: verification",
        "Every ordered pair of images in a test fold. Mean ± standard deviation over folds; "
        "thresholds and calibrated settings are means.",
        ["Template", "FNMR at FMR 1%", "FNMR at FMR 0.1%", "EER"]
        + ["FMR reached", "Their thresholds", "EER threshold"],
        [cells(row) for row in rows if row.eer],
    )


def suppression(rows: Rows) -> Table:
    """Table IV: the suppression rate of each row, attribute and attacker."""
    names = _paper_attackers(rows)
    return Table(
        "table4_suppression",
        "Table IV: suppression rates",
        "The share of an attacker's balanced accuracy on the original that protection takes away. "
        "The last two columns are for the best attacker, and for a method that hid everything.",
        ["Template", "Attribute", *names.values(), "Best attacker", "At chance"],
        [
            [
                label(row),
                name,
                *(percent((row.suppression or {})[name].get(key)) for key in names),
                percent(best.suppression),
                percent(1 - best.chance / max(rows[0].best[name].accuracy, best.chance)),
            ]
            for row in rows[1:]
            for name, best in row.best.items()
            if name in rows[0].best
        ],
    )


def planner(rows: Rows, target: float) -> Table:
    """Equation 4's EER beside the measured one."""
    return Table(
        "planner",
        "Planner: predicted and measured EER",
        "Predicted by equation 4 from the scores of positive templates, without sampling. The last "
        "two columns assume that a shorter template keeps some of a longer one's symbols.",
        ["Template", "Measured", "Predicted", "Gap (points)"]
        + ["Predicted from the longest L", f"Least L for EER {percent(target)}"],
        [
            [
                row.label,
                spread(row.eer, 2),
                spread(row.theory.eer, 2),
                f"{100 * (np.mean(row.theory.eer) - np.mean(row.eer)):+.2f}",
                spread(row.theory.eer_from_longest, 2),
                str(row.theory.recommended_length or "not reached"),
            ]
            for row in rows
            if row.theory
        ],
    )


def _paper_attackers(rows: Rows) -> dict[str, str]:
    return attacker_names([row.attacks for row in rows], paper_only=True)
