"""The report of a study or an audit: the answer first, and then the evidence."""

import numpy as np

from nfr_jax.report import paper_tables, privacy_tables, published, study_figures
from nfr_jax.report.parts import Plot, Report, Result, Table, label, percent

EER_BUDGET = 3  # times the unprotected EER, or one point more than it, for a recommendation
TIE = 0.05  # of the way from chance to certainty; closer than this, the lower EER wins
HIDES = 0.8  # of the attackers' lead over chance may remain


def of_study(results: Result) -> Report:
    """Everything that a study measured."""
    rows, config = results["rows"], results["config"]
    parts: list[Table | Plot] = [privacy_tables.headline(rows)]
    if rows[0]["best"]:
        parts.append(study_figures.tradeoff(rows))
    swept = _sweeps(rows)
    parts += [study_figures.sweep(curve, rows[0]) for curve in swept]
    for table in (
        paper_tables.attributes(rows),
        paper_tables.verification(rows, config["published"]),
        paper_tables.suppression(rows),
    ):
        parts += published.beside(table, config["published"])
    shorter = [row["label"] for curve in swept for row in curve[:-1]]
    full = [row for row in rows if row["label"] not in shorter]
    parts.append(study_figures.roc(full, results["roc_fmr"]))
    if predicted := [row for row in full if "theory" in row]:
        parts += [
            study_figures.theory(predicted[:6]),
            paper_tables.planner(rows, config["target_eer"]),
        ]
    tables = privacy_tables.attackers, privacy_tables.inversion, privacy_tables.linkage
    parts += [table(rows) for table in (*tables, privacy_tables.groups)]
    return Report(_answer(rows), [part for part in parts if isinstance(part, Plot) or part.rows])


def of_audit(results: Result) -> Report:
    """What anybody's templates leak."""
    (row,) = rows = results["rows"]
    leaking = [name for name, best in row["best"].items() if best["interval"][0] > best["chance"]]
    verdict = f"They give away {', '.join(leaking)}." if leaking else "No attacker beat chance."
    limit = (
        "These attackers lack the model. One who holds it, or more labelled faces, may do better."
    )
    answer = [("What leaks", f"{verdict} {_leaks(row)}."), ("Limit", limit)]
    return Report(answer, [privacy_tables.headline(rows), privacy_tables.attackers(rows)])


def _sweeps(rows: list[Result]) -> list[list[Result]]:
    """For each method and k that has several lengths, its rows from short to long."""
    curves: dict[tuple, list[Result]] = {}
    for row in rows:
        if {"length", "bins"} <= row["settings"].keys():
            curves.setdefault((row["method"], row["settings"]["bins"]), []).append(row)
    return [
        sorted(curve, key=lambda row: row["settings"]["length"])
        for curve in curves.values()
        if len({row["settings"]["length"] for row in curve}) > 1
    ]


def _eer(row: Result) -> float:
    return float(np.mean(row["eer"]))


def _leak(row: Result) -> float:
    """The best attackers' mean lead over chance, from 0 to 1."""
    leads = [(b["accuracy"] - b["chance"]) / (1 - b["chance"]) for b in row["best"].values()]
    return float(np.mean(leads))


def _leaks(row: Result) -> str:
    found = (
        f"{name} at {percent(best['accuracy'], 0)} (chance {percent(best['chance'], 0)})"
        for name, best in row["best"].items()
    )
    return f"The best attacker reads {', '.join(found)}"


def _pick(original: Result, protected: list[Result]) -> tuple[Result, str]:
    """The row that the answer describes, and the advice."""
    hiding = [row for row in protected if _leak(row) <= HIDES * _leak(original)]
    if not hiding:
        best = min(protected, key=_eer)
        return best, f"None of these hides the attributes; {label(best)} recognises best."
    budget = max(EER_BUDGET * _eer(original), _eer(original) + 0.01)
    if affordable := [row for row in hiding if _eer(row) <= budget]:
        least = min(map(_leak, affordable))
        pick = min((row for row in affordable if _leak(row) <= least + TIE), key=_eer)
        advice = f"{label(pick)} is the best trade of those with an EER up to {percent(budget)}."
    else:
        pick = min(hiding, key=_eer)
        advice = f"{label(pick)} recognises best of those that hide much."
    if (private := min(hiding, key=_leak)) is not pick:
        advice += f" {label(private)} leaks least of all, at an EER of {percent(_eer(private), 2)}."
    return pick, advice


def _answer(rows: list[Result]) -> list[tuple[str, str]]:
    original, protected = rows[0], rows[1:]
    unprotected = f"Unprotected, the EER is {percent(_eer(original), 2)}."
    if not original["best"]:
        return [("Recognition", unprotected), ("Leakage", "Not measured: the data has no labels.")]
    if not protected:
        return [("Recognition", unprotected), ("Leakage", f"{_leaks(original)}.")]
    pick, advice = _pick(original, protected)
    if all(row["method"] != "nfr_eq" for row in rows):
        advice += " The compare config adds the default method, nfr_eq."
    cosine = np.mean(pick["inversion"]["cosine"]["1"])
    return [
        ("Which method to pick", advice),
        (
            "What recognition costs",
            f"{unprotected} With {pick['label']} it is {percent(_eer(pick), 2)}.",
        ),
        (
            "What still leaks",
            f"{_leaks(pick)} from its templates, against "
            f"{', '.join(percent(best['accuracy'], 0) for best in original['best'].values())} "
            f"unprotected. One template gives back the embedding at cosine {cosine:.2f}.",
        ),
    ]
