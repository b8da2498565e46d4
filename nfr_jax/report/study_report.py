"""Assembles the report of a study or an audit: short answers first, then tables and figures."""

from nfr_jax.experiments.results import RowResult, StudyResults
from nfr_jax.report import answers, paper_tables, privacy_tables, study_figures
from nfr_jax.report.parts import Plot, Report, Rows, Table


def of_study(results: StudyResults) -> Report:
    """The report of a study, with every table and figure that it has data for."""
    rows, paper = results.rows, results.config["published"]
    swept = _sweeps(rows)
    shorter = [row.label for curve in swept for row in curve[:-1]]
    full = [row for row in rows if row.label not in shorter]
    parts: list[Table | Plot] = [privacy_tables.headline(rows)]
    if rows[0].eer and (rows[0].best or rows[0].best_regression):
        parts.append(study_figures.tradeoff(rows))
    parts += [study_figures.sweep(curve, rows[0]) for curve in swept]
    parts += paper_tables.with_published(paper_tables.attributes(rows), paper)
    parts += paper_tables.with_published(paper_tables.verification(rows, paper), paper)
    parts += paper_tables.with_published(paper_tables.suppression(rows), paper)
    if rows[0].eer:
        parts += [
            study_figures.roc(full, results.roc_fmr),
            study_figures.det(full, results.roc_fmr),
        ]
    if predicted := [row for row in full if row.theory]:
        parts.append(study_figures.theory(predicted[:6]))
        parts.append(paper_tables.planner(rows, results.config["target_eer"]))
    parts += [privacy_tables.attackers(rows), privacy_tables.regressors(rows)]
    parts += [privacy_tables.inversion(rows), privacy_tables.linkage(rows)]
    if any(row.linkage and row.linkage.two_models.mated for row in full):
        parts.append(study_figures.linkage(full))
    parts.append(privacy_tables.groups(rows))
    if any(row.losses for row in full):
        parts.append(study_figures.losses(full))
    return Report(answers.of_study(rows), _filled(parts))


def of_audit(results: StudyResults) -> Report:
    """The report of an audit, which has only the tables of leakage."""
    tables = privacy_tables.headline, privacy_tables.attackers, privacy_tables.regressors
    return Report(answers.of_audit(results), _filled([table(results.rows) for table in tables]))


def _filled(parts: list[Table | Plot]) -> list[Table | Plot]:
    return [part for part in parts if isinstance(part, Plot) or part.lines]


def _sweeps(rows: Rows) -> list[list[RowResult]]:
    """For each method and k that has several lengths, its rows from short to long."""
    curves: dict[tuple, list[RowResult]] = {}
    for row in rows:
        if row.eer and {"length", "bins"} <= row.settings.keys():
            curves.setdefault((row.method, row.settings["bins"]), []).append(row)
    return [
        sorted(curve, key=lambda row: row.settings["length"])
        for curve in curves.values()
        if len({row.settings["length"] for row in curve}) > 1
    ]
