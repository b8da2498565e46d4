"""The questions and short answers at the top of a report."""

import numpy as np

from nfr_jax.evaluation.leakage import is_leak, leads
from nfr_jax.experiments.results import BestAttack, BestRegression, RowResult, StudyResults
from nfr_jax.report.parts import Rows, fnmr, label, percent

# A recommended method may have this many times the unprotected FNMR, or this much more than it.
FNMR_FACTOR, FNMR_MARGIN = 3, 0.05
TIE = 0.05  # between methods whose `_leak` differs by at most this, the lower FNMR wins
HIDES = 0.8  # a method hides attributes if it leaves at most this share of the unprotected `_leak`

Answer = list[tuple[str, str]]


def of_study(rows: Rows) -> Answer:
    """Which method to pick, what it costs, and what it still leaks."""
    original, protected = rows[0], rows[1:]
    unprotected = "Not measured: the data has no identities."
    if original.eer:
        unprotected = f"At an FMR of 0.1%, the unprotected FNMR is {_errors(original)}."
    if not _attacks(original):
        return [("Recognition", unprotected), ("Leakage", "Not measured: the data has no labels.")]
    if not protected or not original.eer:
        leaks = [(label(row), f"{_leaks(row)}. {_too_few(row)}".strip()) for row in rows]
        return [("Recognition", unprotected), *leaks]
    pick, advice = _pick(original, protected)
    if not any(row.method.startswith("nfr_") for row in rows):
        advice += " The compare config adds the methods that hide more."
    before = ", ".join(map(_figure, _attacks(original).values()))
    leaks_still = f"{_leaks(pick)} from its templates, against {before} unprotected."
    if pick.inversion:
        cosine = np.mean(pick.inversion.cosine["1"])
        leaks_still += f" One template gives back the embedding at cosine {cosine:.2f}."
    return [
        *([("Too few people", _too_few(pick))] if _too_few(pick) else []),
        ("Which method to pick", advice),
        (
            "What recognition costs",
            f"{unprotected} With {pick.label} it is {_errors(pick)}.",
        ),
        ("What still leaks", leaks_still),
    ]


def of_audit(results: StudyResults) -> Answer:
    """What leaks, what does not, and where the people are too few to tell."""
    answer = []
    for row in results.rows:
        attacks = _attacks(row)
        leaking = [name for name, best in attacks.items() if _is_leak(best)]
        quiet = [n for n, best in attacks.items() if n not in leaking and not best.people_needed]
        verdicts = [f"They give away {', '.join(leaking)}."] if leaking else []
        verdicts += [_too_few(row)] if _too_few(row) else []
        verdicts += [f"No attacker beat chance on {', '.join(quiet)}."] if quiet else []
        question = "What leaks" if len(results.rows) == 1 else row.label
        answer.append((question, f"{' '.join(verdicts)} {_leaks(row)}."))
    limit = "An attacker with more labelled faces may do better."
    if any(row.method == "audited" for row in results.rows):
        limit = "These attackers lack the model. One who holds it, or more faces, may do better."
    return [*answer, ("Limit", limit)]


def _attacks(row: RowResult) -> dict[str, BestAttack | BestRegression]:
    return {**row.best, **row.best_regression}


def _is_leak(best: BestAttack | BestRegression) -> bool:
    blind = best.chance if isinstance(best, BestAttack) else best.guessing
    return is_leak(*leads(best.interval, blind, isinstance(best, BestRegression)))


def _too_few(row: RowResult) -> str:
    needed = {
        name: best.people_needed for name, best in _attacks(row).items() if best.people_needed
    }
    if not needed:
        return ""
    return (
        f"There are too few people to tell whether they give away {', '.join(needed)}: "
        f"about {max(needed.values()):,} would do."
    )


def _errors(row: RowResult) -> str:
    return f"{percent(fnmr(row))} (EER {percent(np.mean(row.eer), 2)})"


def _leak(row: RowResult) -> float:
    """The best attackers' mean lead over chance, from 0 to 1."""
    each = [(best.accuracy - best.chance) / (1 - best.chance) for best in row.best.values()]
    each += [1 - best.error / best.guessing for best in row.best_regression.values()]
    return float(np.mean(each))


def _figure(best: BestAttack | BestRegression) -> str:
    return percent(best.accuracy, 0) if isinstance(best, BestAttack) else f"±{best.error:.1f}"


def _leaks(row: RowResult) -> str:
    found = [f"{n} at {_figure(b)} (chance {percent(b.chance, 0)})" for n, b in row.best.items()]
    found += [
        f"{n} to {_figure(b)} (guessing ±{b.guessing:.1f})" for n, b in row.best_regression.items()
    ]
    return f"The best attacker reads {', '.join(found)}"


def _pick(original: RowResult, protected: Rows) -> tuple[RowResult, str]:
    """The row to recommend, and the advice. It avoids rows that assume a secret is never stolen."""
    protected = [row for row in protected if row.secret != "kept" and _attacks(row)] or protected
    hiding = [row for row in protected if _leak(row) <= HIDES * _leak(original)]
    if not hiding:
        best = min(protected, key=fnmr)
        return (
            best,
            f"None of these hides the attributes; {best.label} has the best FNMR, {_errors(best)}.",
        )
    budget = max(FNMR_FACTOR * fnmr(original), fnmr(original) + FNMR_MARGIN)
    if affordable := [row for row in hiding if fnmr(row) <= budget]:
        least = min(map(_leak, affordable))
        pick = min((row for row in affordable if _leak(row) <= least + TIE), key=fnmr)
        advice = (
            f"{label(pick)} is the best trade of those with an FNMR up to {percent(budget)} at an "
            f"FMR of 0.1%. Its FNMR is {_errors(pick)}."
        )
    else:
        pick = min(hiding, key=fnmr)
        advice = f"{label(pick)} has the best FNMR of those that hide much: {_errors(pick)}."
    if (private := min(hiding, key=_leak)) is not pick:
        advice += f" {label(private)} leaks least of all, at an FNMR of {_errors(private)}."
    return pick, advice
