import csv
import dataclasses
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import nfr_jax
from nfr_jax.cli.main import main
from nfr_jax.cli.usage import shipped_configs
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files.embeddings import write_embeddings
from nfr_jax.experiments.study import run as study
from nfr_jax.report import output
from nfr_jax.report.parts import Table

LAUNCH = [sys.executable, str(Path(__file__).parents[1] / "launch.py")]
SMALL = [
    "--config=demo:quick",
    "--config.methods=nfr,esn",
    "--config.grid.nfr.bins=3",
    "--config.options.nfr.length=256",
    "--config.attack.attackers=svm,knn,axes_qda",
    "--config.attack.trials=3",
    "--config.linkage=false",
]


def results(workdir):
    return json.loads((workdir / "results.json").read_text())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("study")
    assert main([*SMALL, f"--workdir={workdir}"]) == 0
    return workdir


def test_the_results_have_the_documented_form(finished):
    found = results(finished)
    assert (found["data"]["samples"], found["data"]["subjects"]) == (960, 240)
    assert "Synthetic" in found["data"]["notes"][0]
    original, negative, noised = found["rows"]
    assert [row["method"] for row in found["rows"]] == ["none", "nfr", "esn"]
    assert negative["options"]["bins"] == 3
    assert len(negative["eer"]) == len(negative["attacks"]["gender"]["svm"]) == 3
    assert np.mean(original["eer"]) < np.mean(negative["eer"])
    assert np.mean(noised["eer"]) == pytest.approx(np.mean(negative["eer"]), abs=0.05)
    assert np.mean(negative["theory"]["eer"]) == pytest.approx(np.mean(negative["eer"]), abs=0.015)
    best = negative["best"]["gender"]
    assert best["accuracy"] == max(map(np.mean, negative["attacks"]["gender"].values()))
    assert best["chance"] == 0.5 < best["interval"][0] < best["accuracy"] < best["interval"][1]


def test_the_report_is_whole_and_self_contained(finished):
    page = (finished / "report.html").read_text()
    for title in ("Table I:", "Tables II and III", "Table IV", "Figure 2", "Figure 7", "Synthetic"):
        assert title in page
    assert page.count('src="') == page.count('src="data:image/png') == 5
    assert "Training loss" in page and "DET curves" in page
    assert (finished / "figures/figure2_roc.pdf").read_bytes().startswith(b"%PDF")
    assert "\\toprule" in (finished / "tables/table4_suppression.tex").read_text()
    with (finished / "tables/table2_verification.csv").open(encoding="utf-8") as file:
        cells, row = list(csv.DictReader(file))[1], results(finished)["rows"][1]
    for column, fmr in (("FNMR at FMR 1%", "0.01"), ("FNMR at FMR 0.1%", "0.001")):
        assert cells[column].startswith(f"{np.mean(row['at_fmr'][fmr]['fnmr']):.2%}")


@pytest.mark.slow
def test_an_interrupt_during_garbage_collection_still_stops(tmp_path):
    script = f"""
import gc, glob, signal, sys
from nfr_jax.cli.main import main

def interrupt_once(*_):
    if glob.glob("stages/*.json", root_dir={str(tmp_path)!r}):
        gc.callbacks.remove(interrupt_once)
        raise KeyboardInterrupt

signal.signal(signal.SIGINT, signal.default_int_handler)
gc.callbacks.append(interrupt_once)
sys.argv[1:] = {[*SMALL, f"--workdir={tmp_path}"]!r}
sys.exit(main())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 130 and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "stop", [pytest.param(signal.SIGKILL, marks=pytest.mark.slow), signal.SIGINT]
)
@pytest.mark.usefixtures("blank_figures")
def test_a_stopped_study_resumes_to_the_same_results(stop, finished, tmp_path):
    command = [*SMALL, f"--workdir={tmp_path}"]
    # A background job would inherit an ignored SIGINT.
    script = "import signal as s, runpy; s.signal(2, s.default_int_handler); "
    script += f"runpy.run_path({LAUNCH[1]!r}, run_name='__main__')"
    launch = [sys.executable, "-c", script, *command]
    with subprocess.Popen(launch, stderr=subprocess.PIPE, text=True) as process:
        while len(list(tmp_path.glob("stages/*.json"))) < 2 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    done = {file: file.stat().st_mtime_ns for file in tmp_path.glob("stages/*.json")}
    assert main(command) == 0
    assert {file: file.stat().st_mtime_ns for file in done} == done
    assert results(tmp_path) == results(finished)


@pytest.mark.parametrize(
    "change",
    [
        "",
        "seed=1",
        "synthetic.noise=0.6",
        "attack.trials=2",
        "protocol=paper",
        "options.nfr.epochs=4",
    ],
)
def test_stages_are_reused_only_for_the_same_config_and_data(
    change, finished, nfr, monkeypatch, tmp_path
):
    def refuse(*_):
        raise nfr_jax.InputError("recomputed")

    monkeypatch.setattr(study, "measure", refuse)
    monkeypatch.setattr(study, "_try_methods", lambda *_: None)
    (tmp_path / "stages").symlink_to(finished / "stages")
    errors = nfr(*SMALL, f"--workdir={tmp_path}", *([f"--config.{change}"] if change else []))[2]
    assert ("recomputed" in errors) == bool(change)


@pytest.mark.slow
def test_a_sweep_draws_its_figure(nfr, tmp_path):
    lengths = ["--config.grid.nfr_eq.length=64,512", "--config.options.nfr_eq.length=None"]
    flags = [
        "--config.methods=nfr_eq",
        "--config.attack.attackers=knn",
        "--config.published=adience",
    ]
    assert nfr("--config=demo:quick", *lengths, *flags, f"--workdir={tmp_path}")[0] == 0
    _, short, long = results(tmp_path)["rows"]
    assert np.mean(long["eer"]) < np.mean(short["eer"])
    assert short["theory"]["eer_from_longest"] == pytest.approx(short["eer"], abs=0.05)
    assert len(long["linkage"]["two_models"]["linkers"]["positions"]) == 3
    assert (tmp_path / "figures/linkage_scores.png").exists()
    assert (tmp_path / "figures/sweep_nfr_eq_k3.png").exists()
    assert "Table III as published, not measured here" in (tmp_path / "report.html").read_text()


def test_an_audit_finds_the_leak_and_keeps_text_as_text(nfr, people, fitted, tmp_path):
    gender, coin = (
        people.attributes["gender"],
        np.repeat(np.random.default_rng(0).choice(["a", "b"], 300), 4),
    )
    templates = fitted("nfr").reference(people.embeddings)
    labels = {"<script>": gender, "=1+1": coin}
    write_embeddings(
        tmp_path / "t.npz", dataclasses.replace(people, embeddings=templates, attributes=labels)
    )
    quick = ["--config.attack.trials=1", "--config.attack.attackers=svm,axes_qda"]
    assert nfr("audit", f"--input={tmp_path}/t.npz", f"--workdir={tmp_path}", *quick)[0] == 0
    best = results(tmp_path)["rows"][0]["best"]
    assert best["<script>"]["accuracy"] > 0.85
    assert best["=1+1"]["accuracy"] == pytest.approx(0.5, abs=0.07)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page
    with (tmp_path / "tables/attackers.csv").open(encoding="utf-8") as file:
        assert [row[1] for row in csv.reader(file)] == ["Attribute", "<script>", "'=1+1"]


def test_an_audit_clears_a_studys_tables_and_says_when_people_are_too_few(finished, nfr, tmp_path):
    shutil.copytree(finished, tmp_path / "run", ignore=shutil.ignore_patterns("stages"))
    (tmp_path / "run/tables/mine.csv").write_text("kept")
    rng = np.random.default_rng(1)
    noise = Dataset(rng.normal(size=(60, 50)), np.arange(60), {"gender": np.tile(["f", "m"], 30)})
    write_embeddings(tmp_path / "t.npz", noise)
    quick = ["--config.attack.trials=1", "--config.attack.attackers=svm"]
    status, out, _ = nfr("audit", f"--input={tmp_path}/t.npz", f"--workdir={tmp_path}/run", *quick)
    assert status == 0
    assert "What leaks: There are too few people to tell" in out and "about 1,600 would do" in out
    assert "No attacker beat chance" not in out
    left = {file.stem for file in (tmp_path / "run").glob("[tf]*/*")}
    assert left == {"main", "attackers", "mine"}


def test_an_audit_of_a_model_attacks_its_templates(nfr, people, fitted, tmp_path):
    write_embeddings(tmp_path / "faces.npz", people)  # the audit leaves out the first 200 people
    flags = ["audit", f"--input={tmp_path}/faces.npz", f"--model={tmp_path}/m", "--json"]
    flags += ["--config.attack.trials=1", "--config.attack.attackers=scores,reconstruction_qda"]
    found = []
    for method in ("nfr", "nfr_eq"):
        fitted(method).save(tmp_path / "m")
        (row,) = json.loads(nfr(*flags, "--config.folds=3", f"--workdir={tmp_path}")[1])["rows"]
        assert (row["method"], len(row["attacks"]["gender"])) == (method, 2)
        found.append(row["best"]["gender"]["accuracy"])
    assert found[0] > 0.85 > 0.7 > found[1]


@pytest.mark.slow
def test_reports_merge_from_results_alone(finished, nfr, tmp_path):
    def run(name, *flags):
        other = [
            "--config.methods=leace",
            "--config.attack.attackers=knn",
            "--config.linkage=false",
        ]
        assert nfr(SMALL[0], *other, *flags, f"--workdir={tmp_path}/{name}")[0] == 0
        return nfr("report", f"--input={tmp_path}/first.json,{tmp_path}/{name}", out)

    shutil.copy(finished / "results.json", tmp_path / "first.json")
    out = f"--workdir={tmp_path}/out"
    assert nfr("report", f"--input={tmp_path}/first.json", out)[0] == 0
    for file in ("results.json", "report.html"):
        assert (tmp_path / "out" / file).read_bytes() == (finished / file).read_bytes()
    assert run("same")[0] == 0
    assert [row["method"] for row in results(tmp_path / "out")["rows"]][-1] == "leace"
    assert "different splits" in run("seeds", "--config.seeds=0,1")[2]
    pooled, single = (results(tmp_path / name)["rows"][1]["eer"] for name in ("seeds", "same"))
    assert pooled[:3] == single != pooled[3:] and len(pooled) == 6
    changed = results(tmp_path / "same")
    changed["data"]["sha256"] = "other"
    (tmp_path / "other.json").write_text(json.dumps(changed))
    assert "different data" in nfr("report", f"--input={finished},{tmp_path}/other.json", out)[2]


def test_latex_cells_stay_text():
    text = output.as_latex(
        Table("t", "", "", [{"a_b%": cell} for cell in ("\\input{x}", "[1]", "1 ± 2")])
    )
    assert r"a\_b\%" in text and r"\textbackslash{}input\{x\}" in text
    assert "\\\\\\relax\n [1]" in text
    assert text.isascii()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (np.arange(12), "at least 10 people; the data has 3"),
        (np.arange(0, 1200, 4), "two or more images"),
    ],
)
def test_too_little_data_says_what_is_needed(rows, cause, nfr, people, tmp_path):
    write_embeddings(tmp_path / "few.npz", people.take(rows))
    status, _, errors = nfr(
        "--config=lfw", f"--config.data.path={tmp_path}/few.npz", f"--workdir={tmp_path}"
    )
    assert status == 2
    assert cause in errors


@pytest.mark.parametrize("name", shipped_configs())
def test_every_config_takes_quick_and_platform(name, nfr, tmp_path):
    status, _, errors = nfr(
        f"--config={name}:quick", "--config.platform=tpu", f"--workdir={tmp_path}"
    )
    assert (status, errors.startswith("Error: No tpu")) == (2, True)
