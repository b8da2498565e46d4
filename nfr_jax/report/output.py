"""A run's results as files and as terminal text."""

import base64
import csv
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from tabulate import tabulate

from nfr_jax.common.atomic import atomic_write, check_output
from nfr_jax.common.errors import InputError
from nfr_jax.common.text import printable, spreadsheet_text
from nfr_jax.data.dataset import SYNTHETIC_NOTE
from nfr_jax.experiments.results import Results, as_json
from nfr_jax.report import drawing, simulation_report, study_report
from nfr_jax.report.parts import Plot, Report, Table

BUILDERS: dict[str, Callable[[Any], Report]] = {
    "study": study_report.of_study,
    "audit": study_report.of_audit,
    "simulation": simulation_report.of_simulation,
}


def write(results: Results, workdir: Path) -> str:
    """Writes `results.json`, `report.html`, `tables/` and `figures/`; returns the main findings."""
    _put(workdir / "results.json", as_json(results).encode())
    files = {}
    with matplotlib.rc_context(drawing.STYLE):
        report = BUILDERS[results.kind](results)
        for part in report.parts:
            if isinstance(part, Table):
                files[f"tables/{part.name}.csv"] = as_csv(part).encode()
                files[f"tables/{part.name}.tex"] = as_latex(part).encode()
                continue
            if SYNTHETIC_NOTE in results.data.notes:
                part.figure.suptitle("Synthetic data", x=0.995, ha="right", color="#555555")
            for suffix in ("png", "pdf"):
                files[f"figures/{part.name}.{suffix}"] = _image(part, suffix)
    for stale in _files_of_last_report(workdir):
        check_output(stale)
        stale.unlink()
    for name, content in files.items():
        _put(workdir / name, content)
    _put(workdir / "report.html", _page(results, report, files).encode())
    return _terminal(results, report, workdir)


def check_workdir(workdir: Path, *inputs: str) -> None:
    """Refuses a folder in which the report would overwrite an input, a model or a gallery."""
    files = [file for name in inputs if (file := Path(name).expanduser()).is_file()]
    for path in workdir / "results.json", workdir / "report.html", *_files_of_last_report(workdir):
        check_output(path, *files)
    for file in files:
        if file.resolve().parent == (workdir / "tables").resolve() and file.suffix == ".csv":
            raise InputError(f"{file} lies where the report's tables go. Name another --workdir.")


def _files_of_last_report(workdir: Path) -> list[Path]:
    """The tables and figures that the folder's `report.html` shows. Other files are the user's."""
    page = workdir / "report.html"
    names = re.findall(rb'<section id="([\w.-]+)"', page.read_bytes()) if page.is_file() else []
    forms = ("tables/{}.csv", "tables/{}.tex", "figures/{}.png", "figures/{}.pdf")
    paths = (workdir / form.format(name.decode()) for name in names for form in forms)
    return [path for path in paths if path.is_file()]


def as_csv(table: Table) -> str:
    """The table, with no cell that a spreadsheet would take for a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(map(spreadsheet_text, row) for row in (table.header, *table.rows))
    return text.getvalue()


def as_latex(table: Table) -> str:
    """A `booktabs` tabular, with every special character escaped."""
    # After a line break, LaTeX would read a leading bracket or star as an argument.
    lines = _tabulated(table, "latex_booktabs").replace("\\\\\n", "\\\\\\relax\n")
    lines = lines.replace("\\relax\n\\midrule", "\n\\midrule")
    lines = lines.replace("\\relax\n\\bottomrule", "\n\\bottomrule")
    return lines.replace("±", r"\ensuremath{\pm}") + "\n"


def _tabulated(table: Table, form: str) -> str:
    header, *rows = ([printable(cell) for cell in row] for row in (table.header, *table.rows))
    return tabulate(rows, header, form, disable_numparse=True)


def _image(plot: Plot, suffix: str) -> bytes:
    buffer = io.BytesIO()
    undated = {"CreationDate": None} if suffix == "pdf" else None
    plot.figure.savefig(buffer, format=suffix, dpi=150, metadata=undated)
    plot.figure.set_layout_engine("none")  # the second format keeps the first one's layout
    return buffer.getvalue()


def _scope(results: Results) -> str:
    data, config = results.data, results.config
    size = f"{data.samples:,} images of {data.subjects:,} people, {data.width} values each"
    source = Path(config["data"]["path"]).name
    if results.kind == "simulation":
        return f"On {results.device}."
    size = f"{source}: {size}" if source else size
    seeds, protocol = len(set(config.get("seeds", ()))), config["protocol"]
    folds = len(data.rows_a_fold) // max(seeds, 1) or config["folds"]
    plan = f"{folds} fold{'s' * (folds > 1)}" + f" under each of {seeds} seeds" * (seeds > 1)
    plan += f", {protocol} protocol" * (results.kind == "study")
    failed = f" {len(data.failures):,} images gave no embedding." if data.failures else ""
    return f"{size}; {plan}. On {results.device}.{failed}"


def _title(results: Results) -> str:
    return results.config["title"] or results.kind.capitalize()


def _page(results: Results, report: Report, files: dict[str, bytes]) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("nfr_jax", "report"), autoescape=True)
    images = {
        Path(name).stem: base64.b64encode(content).decode()
        for name, content in files.items()
        if name.endswith(".png")
    }
    return pages.get_template("page.html").render(
        vars(results), **vars(report), title=_title(results), scope=_scope(results), images=images
    )


def _terminal(results: Results, report: Report, workdir: Path) -> str:
    tables = [part for part in report.parts if isinstance(part, Table)]
    shown = tables[: 3 if results.kind == "simulation" else 1]
    blocks = [
        "\n".join(map(printable, [_title(results), _scope(results), *results.data.notes])),
        *(f"{_tabulated(table, 'simple')}\n{table.caption}" for table in shown),
        "\n".join(printable(f"{question}: {sentence}") for question, sentence in report.answer),
        f"Report: {workdir / 'report.html'}",
    ]
    return "\n\n".join(blocks)


def _put(path: Path, content: bytes) -> None:
    with atomic_write(path, private=False) as file:
        file.write(content)
