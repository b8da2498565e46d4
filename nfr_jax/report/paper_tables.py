"""The paper's Tables I to IV, as measured and as published, and the check of its theory."""

import csv
from pathlib import Path

import numpy as np

from nfr_jax.common.errors import unknown
from nfr_jax.experiments.results import RowResult
from nfr_jax.report.parts import ATTACKER_NAMES, Rows, Table, by_attacker, label, percent, spread

PUBLISHED = {"colorferet": "Color FERET", "adience": "Adience"}


def attributes(rows: Rows) -> Table:
    """Table I: the attackers' accuracy on embeddings and on positive templates."""
    kinds = {"original": rows[0].attacks}
    kinds |= {
        f"positive, {row.label}": row.positive_attacks for row in rows if row.positive_attacks
    }
    lines = [
        {"Template": kind, "Attribute": name}
        | {key: spread(folds) for key, folds in by_attacker(attacks.get(name, {}), True).items()}
        | {"Chance": percent(best.chance)}
        for kind, attacks in kinds.items()
        for name, best in rows[0].best.items()
    ]
    caption = "Balanced accuracy, mean ± standard deviation over folds."
    return Table(
        "table1_attributes", "Table I: attributes in unprotected templates", caption, lines
    )


def verification(rows: Rows, published: str) -> Table:
    """Table II, or Table III for Adience: each row's FNMR and EER."""
    number = {"colorferet": "Table II", "adience": "Table III"}.get(published, "Tables II and III")

    def cells(row: RowResult) -> dict[str, str]:
        points, dial = [row.at_fmr[fmr] for fmr in ("0.01", "0.001")], row.calibrated
        return {
            "Template": label(row)
            + (f" ({dial.option}={np.mean(dial.values):.2f})" if dial else ""),
            "FNMR at FMR 1%": spread(points[0].fnmr, 2),
            "FNMR at FMR 0.1%": spread(points[1].fnmr, 2),
            "EER": spread(row.eer, 2),
            "FMR reached": " / ".join(percent(np.mean(point.fmr), 3) for point in points),
            "Their thresholds": " / ".join(f"{np.mean(point.threshold):.4f}" for point in points),
            "EER threshold": f"{np.mean(row.eer_threshold):.4f}",
        }

    return Table(
        "table3_verification" if published == "adience" else "table2_verification",
        f"{number}: verification",
        "Every ordered pair of images in a test fold. Mean ± standard deviation over folds; "
        "thresholds and calibrated settings are means.",
        [cells(row) for row in rows if row.eer],
    )


def suppression(rows: Rows) -> Table:
    """Table IV: the suppression rate of each row, attribute and attacker."""
    return Table(
        "table4_suppression",
        "Table IV: suppression rates",
        "The share of an attacker's balanced accuracy on the original that protection takes away. "
        "The last two columns are for the best attacker, and for a method that hid everything.",
        [
            {"Template": label(row), "Attribute": name}
            | {key: percent(rate) for key, rate in by_attacker(rates, True).items()}
            | {"Best attacker": percent(row.best[name].suppression)}
            | {"At chance": percent(1 - before.chance / max(before.accuracy, before.chance))}
            for row in rows[1:]
            for name, rates in (row.suppression or {}).items()
            if (before := rows[0].best.get(name))
        ],
    )


def planner(rows: Rows, target: float) -> Table:
    """Equation 4's EER beside the measured one."""
    return Table(
        "planner",
        "Planner: predicted and measured EER",
        "Predicted by equation 4 from the scores of positive templates, without sampling. The last "
        "two columns assume that a shorter template keeps some of a longer one's symbols.",
        [
            {
                "Template": row.label,
                "Measured": spread(row.eer, 2),
                "Predicted": spread(theory.eer, 2),
                "Gap (points)": f"{100 * (np.mean(theory.eer) - np.mean(row.eer)):+.2f}",
                "Predicted from the longest L": spread(theory.eer_from_longest, 2),
                f"Least L for EER {percent(target)}": str(
                    theory.recommended_length or "not reached"
                ),
            }
            for row in rows
            if (theory := row.theory)
        ],
    )


def check_published(data_set: str) -> None:
    """Refuses a `config.published` that the paper has no figures for."""
    if data_set and data_set not in PUBLISHED:
        raise unknown("published data set", data_set, PUBLISHED)


def with_published(measured: Table, data_set: str) -> list[Table]:
    """`measured`, and after it the table that Terhörst et al. print for `data_set`, if any."""
    kind, header = (
        measured.name.partition("_")[2],
        ["Template", "Attribute", *ATTACKER_NAMES.values()],
    )
    header = measured.header if kind == "verification" else header
    rows = csv.reader(Path(__file__).with_name("published.csv").read_text("utf-8").splitlines())
    lines = [
        dict(zip(header, row[2:], strict=False)) for row in rows if row[:2] == [data_set, kind]
    ]
    title = f"{measured.title.partition(':')[0]} as published, not measured here"
    caption = f"Terhörst et al. 2020, on {PUBLISHED.get(data_set)} with FaceNet embeddings."
    return [measured, Table(f"{measured.name}_published", title, caption, lines)]
