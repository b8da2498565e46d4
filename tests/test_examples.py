"""Runs each file in `examples`, from a folder of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def output(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))

    def run(name):
        command = [sys.executable, EXAMPLES / name]
        if name.endswith(".ipynb"):
            command[1:] = "-m", "IPython", "-c", f"%run {str(command[1])!r}"
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def percentages(text):
    return [float(number) for number in re.findall(r"([\d.]+)%", text)]


def test_the_papers_method_from_core(output):
    (eer,) = percentages(output("paper_from_core.py"))
    assert 0 < eer < 5


@pytest.mark.slow
def test_another_negation(output):
    text = output("another_negation.py")
    assert percentages(text) == [pytest.approx(87.5, abs=1), 0]  # 1 - 1 / 2³, and never
    assert len(re.findall(r"(nfr_eq|sloppy) +10000", text)) == 2


def test_training_end_to_end_lowers_the_eer(output):
    before, after = percentages(output("end_to_end.py"))
    assert after < 0.8 * before


@pytest.mark.slow
def test_the_notebook_draws_the_trade_off(output, tmp_path):
    output("tradeoff.ipynb")
    assert (tmp_path / "tradeoff_report/figures/tradeoff.png").read_bytes().startswith(b"\x89PNG")
    assert "centroid" in (tmp_path / "tradeoff_report/tables/attackers.csv").read_text()


def test_the_login_service(output):
    users, owners, strangers = map(int, re.findall(r"\d+", output("login_service.py")))
    assert users == 40 and owners >= 34 and strangers <= 2
