"""The simulation as a whole: its fidelity, its self-check, and runs over several processes."""

import dataclasses
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import stats

import nfr_jax
from nfr_jax import metrics
from nfr_jax.data.people import photo_numbers
from nfr_jax.evaluation import counting
from nfr_jax.evaluation.verification import all_scores, pair_scores
from nfr_jax.experiments.config import default_config
from nfr_jax.experiments.simulation import processes, setup, stream
from nfr_jax.experiments.simulation.blocks import Totals

LAUNCH = [sys.executable, str(Path(__file__).parents[1] / "launch.py")]
QUICK = [
    "--config=simulate:quick",
    "--config.options.nfr_eq.length=512",
    "--config.synthetic.people=500",
    "--config.platform=cpu",
]
RATES = ("histograms", "verification", "identification", "roc")


def results(workdir):
    return json.loads((workdir / "results.json").read_text())


@pytest.mark.slow
def test_two_processes_finish_a_stopped_run_with_the_result_of_one(nfr, tmp_path, monkeypatch):
    def save_and_stop(path, totals):
        save(path, totals)
        raise KeyboardInterrupt

    def in_small_steps(*flags):
        with monkeypatch.context() as patch:
            patch.setattr(stream, "STEP_PEOPLE", (1500, 1500))
            patch.setattr(stream, "write_arrays", save_and_stop)
            return nfr(*QUICK, *flags)[0]

    save = stream.write_arrays
    assert in_small_steps(f"--workdir={tmp_path}/two") == 130
    (saved,) = tmp_path.glob("two/stages/*.npz")
    assert np.load(saved)["done"] == 10_000
    with socket.create_server(("127.0.0.1", 0)) as free:
        joined = [f"--config.distributed.coordinator=127.0.0.1:{free.getsockname()[1]}"]
    joined += ["--config.distributed.processes=2", f"--workdir={tmp_path}/two"]
    started = [
        subprocess.Popen([*LAUNCH, *QUICK, *joined, f"--config.distributed.process={number}"])
        for number in range(2)
    ]
    assert [process.wait(300) for process in started] == [0, 0]
    assert not saved.exists()  # so it was the file that they resumed from
    assert nfr(*QUICK, f"--workdir={tmp_path}/one")[0] == 0
    one, two = results(tmp_path / "one"), results(tmp_path / "two")
    assert [one[key] for key in RATES] == [two[key] for key in RATES]
    assert one["pairs"] == {"genuine": 1000, "impostor": 1000 * 20_000}
    at_1e4, at_1e9 = one["verification"][2], one["verification"][-1]
    assert at_1e4["fmr"]["value"] == pytest.approx(at_1e4["predicted"]["fmr"], rel=0.15)
    assert at_1e9["fmr"]["upper_bound"]
    for row in one["identification"]:
        assert row["fnir"]["value"] == pytest.approx(row["predicted"]["fnir"], abs=0.06)


def test_ten_billion_people_are_each_counted_once(monkeypatch):
    def step(people, kinds):
        assert people.start // stream.BATCH == people[-1] // stream.BATCH
        seen.append(people)
        return [Totals(np.full((1, 2), 4000 * len(people)), np.array([people[-1] >> 20]))] * kinds

    monkeypatch.setattr(stream, "STEP_PEOPLE", (1 << 24, 1 << 24))
    seen, sizes = [], [1000, 10**9, 10**10]
    totals = stream.stream(step, (1, 2, 1), sizes, 2000, None)
    assert [people.start for people in seen] == [0, *(people.stop for people in seen[:-1])]
    assert totals["negative"].tolist() == [[4000 * 10**10] * 2]
    assert totals["positive"].tolist() == [4000 * 2000] * 2
    assert totals["rivals"][:, 0].tolist() == [(size - 1) >> 20 for size in sizes]


@pytest.fixture(scope="module")
def lfw_halves(real_data):
    data = nfr_jax.read_embeddings(real_data / "lfw_arcface128.npz")
    return nfr_jax.split(data.take(photo_numbers(data.subjects) < 6), (1, 1))


@pytest.mark.slow
def test_half_of_lfw_predicts_the_other_half(lfw_halves, tmp_path):
    given, other = lfw_halves
    own = nfr_jax.split(given, (1, 1))[0]
    model = nfr_jax.fit(own.embeddings, own.subjects, "nfr_eq", 0, length=1024)
    found = nfr_jax.run_simulation(model, given, identities=20_000, probes=1000)
    real = pair_scores(all_scores(jax.random.key(0), model, other), other.subjects)
    for row in found.details.verification[1:4]:
        _, fmr, fnmr = metrics.rates(**real, threshold=row.threshold)
        assert 0.5 < row.fmr.value / fmr < 2
        assert 1 / 1.3 < row.fnmr.value / fnmr < 1.3
    assert found.details.groups["gender"].keys() == {"female", "male"}
    page = found.report(tmp_path).read_text()
    assert "Yes, down to an FMR of 1e-05" in page and "extrapolated" in page


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.slow
def test_the_self_check_fails_for_a_wrong_generator(real_data, tmp_path, monkeypatch):
    def of_one_group(rng, data):
        return resampler(rng, data.take(data.attributes["race"] == "asian"))

    def simulated():
        return nfr_jax.run_simulation(model, data, identities=5000, probes=1000)

    lfw, resampler = nfr_jax.read_embeddings(real_data / "lfw_dlib128.npz"), setup.resampler
    own, data = nfr_jax.split(lfw.take(photo_numbers(lfw.subjects) < 4), (1, 3))
    model = nfr_jax.fit(own.embeddings, own.subjects, "nfr", 0, length=256, epochs=10)
    assert all(check.passed for check in simulated().details.self_check)
    monkeypatch.setattr(setup, "resampler", of_one_group)
    found = simulated()
    assert not all(check.passed for check in found.details.self_check)
    assert "do not rely on the rates below" in found.report(tmp_path).read_text()


def test_a_calibrated_model_is_simulated_at_its_own_thresholds(people):
    own, others = nfr_jax.split(people, (1, 1))
    model = nfr_jax.fit_calibrated(own, "nfr_eq", length=256, patterns=4)
    found = nfr_jax.run_simulation(model, people, identities=2000).details
    assert found.verification[1].threshold == nfr_jax.Gallery("unused", model).threshold().value
    assert found.pairs["genuine"] == 3 * len(others) and "predicted" not in found.eer


def test_few_errors_give_a_bound():
    def rate(errors):
        return counting.rate(np.arange(1000), np.arange(1000) < errors)

    assert rate(0).value == pytest.approx(1 - 0.05 ** (1 / 1000))
    assert stats.binom.cdf(3, 1000, rate(3).value) == pytest.approx(0.05, abs=1e-3)
    assert dataclasses.astuple(rate(10))[:4] == (0.01, False, 10, 1000)


def test_an_interval_counts_people_and_not_pairs():
    person = np.arange(200)
    exact = stats.binomtest(20, 200).proportion_ci()
    for copies in (1, 30):
        found = counting.rate(person.repeat(copies), person.repeat(copies) < 20)
        assert found.interval == pytest.approx(exact, rel=0.01)


def test_a_host_name_that_means_loopback_is_refused(nfr, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", ("127.0.1.1", 0))])
    flags = ["--config.distributed.coordinator=node0:8476", "--config.distributed.processes=2"]
    status, _, errors = nfr("--config=simulate", *flags)
    assert status == 2 and "node0 is a loopback address" in errors


@pytest.mark.parametrize(("nodes", "address"), [(1, "127.0.0.1"), (2, "node0")])
def test_under_slurm_the_coordinator_listens_on_one_address(nodes, address, monkeypatch):
    job = {"JOB_ID": 7, "STEP_NODELIST": "node[0-1]", "NTASKS": 2, "PROCID": 0, "LOCALID": 0}
    for name, value in (job | {"STEP_NUM_NODES": nodes}).items():
        monkeypatch.setitem(os.environ, f"SLURM_{name}", str(value))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", ("10.0.0.5", 0))])
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **keys: calls.append(keys))
    calls, settings = [], default_config().distributed
    settings.coordinator = "auto"
    processes.join(settings)
    assert [call["coordinator_bind_address"].split(":")[0] for call in calls] == [address]
