import csv
import dataclasses
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import nfr_jax
from nfr_jax.cli.main import main
from nfr_jax.cli.shipped import shipped_configs
from nfr_jax.data import generated
from nfr_jax.data.files.embeddings import write_embeddings
from nfr_jax.evaluation import identification
from nfr_jax.experiments import fold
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
    assert page.count('src="') == page.count('src="data:image/png') == 3
    assert (finished / "figures/figure2_roc.pdf").read_bytes().startswith(b"%PDF")
    assert "\\toprule" in (finished / "tables/table4_suppression.tex").read_text()
    with (finished / "tables/table2_verification.csv").open(encoding="utf-8") as file:
        cells, row = list(csv.DictReader(file))[1], results(finished)["rows"][1]
    for column, fmr in (("FNMR at FMR 1%", "0.01"), ("FNMR at FMR 0.1%", "0.001")):
        assert cells[column].startswith(f"{np.mean(row['at_fmr'][fmr]['fnmr']):.2%}")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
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

    monkeypatch.setattr(fold.Fold, "model", refuse)
    (tmp_path / "stages").symlink_to(finished / "stages")
    errors = nfr(*SMALL, f"--workdir={tmp_path}", *([f"--config.{change}"] if change else []))[2]
    assert ("recomputed" in errors) == bool(change)


def test_a_sweep_draws_its_figure(nfr, tmp_path):
    lengths = ["--config.grid.nfr_eq.length=64,512", "--config.options.nfr_eq.length=4096"]
    flags = [
        "--config.methods=nfr_eq",
        "--config.attack.attackers=knn",
        "--config.published=adience",
    ]
    assert nfr("--config=demo:quick", *lengths, *flags, f"--workdir={tmp_path}")[0] == 0
    _, short, long = results(tmp_path)["rows"]
    assert np.mean(long["eer"]) < np.mean(short["eer"])
    assert short["theory"]["eer_from_longest"] == pytest.approx(short["eer"], abs=0.05)
    assert long["linkage"]["two_models"]["d_sys"] < long["linkage"]["two_models_known"]["d_sys"]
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


def test_latex_cells_stay_text():
    text = output.as_latex(Table("t", "", "", ["a_b%"], [["\\input{x}"], ["[1]"], ["1 ± 2"]]))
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


def test_two_processes_simulate_what_one_does(tmp_path):
    command = [
        "--config=simulate:quick",
        "--config.options.nfr_eq.length=512",
        "--config.synthetic.people=500",
    ]
    with socket.create_server(("127.0.0.1", 0)) as free:
        joined = [f"--config.distributed.coordinator=127.0.0.1:{free.getsockname()[1]}"]
    joined += ["--config.distributed.processes=2", f"--workdir={tmp_path}/two"]
    processes = [
        subprocess.Popen(
            [*LAUNCH, *command, *joined, f"--config.distributed.process={number}"],
            env=os.environ | {"JAX_PLATFORMS": "cpu"},
        )
        for number in range(2)
    ]
    assert [process.wait(300) for process in processes] == [0, 0]
    assert main([*command, f"--workdir={tmp_path}/one"]) == 0
    one, two = results(tmp_path / "one"), results(tmp_path / "two")
    for key in ("histograms", "verification", "identification", "roc"):
        assert one[key] == two[key]
    assert one["pairs"] == {"genuine": 500, "impostor": 1000 * 20_000 - 500}
    at_1e4, at_1e9 = one["verification"][2], one["verification"][-1]
    assert at_1e4["fmr"]["value"] == pytest.approx(at_1e4["predicted"]["fmr"], rel=0.15)
    assert at_1e9["fmr"]["upper_bound"]
    for row in one["identification"]:
        assert row["fnir"]["value"] == pytest.approx(row["predicted"]["fnir"], abs=0.06)


def test_few_errors_give_a_bound():
    assert identification.rate(0, 1000)["value"] == pytest.approx(1 - 0.05 ** (1 / 1000))
    assert stats.binom.cdf(3, 1000, identification.rate(3, 1000)["value"]) == pytest.approx(0.05)
    assert identification.rate(10, 1000) == {
        "value": 0.01,
        "upper_bound": False,
        "errors": 10,
        "trials": 1000,
    }


def test_a_fitted_population_scores_like_its_data(people):
    def cosines(data):
        faces = data.embeddings / np.linalg.norm(data.embeddings, axis=1, keepdims=True)
        return np.sum(faces[::4] * faces[1::4], 1).mean(), (faces[:600] @ faces[600:].T).std()

    rng = np.random.default_rng(0)
    again = generated.fitted(rng, people).sample(rng, 1000, 4)
    assert cosines(again) == pytest.approx(cosines(people), abs=0.02)
