"""The simulation's step, on the CPU's kernel and on the accelerator's."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import Mesh

import nfr_jax
from nfr_jax.data import generated
from nfr_jax.experiments.simulation import blocks
from nfr_jax.experiments.simulation.people import LIVE_PHOTO, GeneratedPeople
from nfr_jax.matching import product

SUBJECTS = np.array([3, 40, 41, 99, 500, 501], np.int32)


def small_crowd():
    rng = np.random.default_rng(0)
    generator = generated.made_up(rng, 16, 0.3)
    train = generator.sample(rng, 60, 3)
    model = nfr_jax.fit(train.embeddings, train.subjects, "nfr_eq", 0, length=100, bins=4)
    crowd = GeneratedPeople(jax.random.key(0), generator, model)
    return crowd, np.asarray(jax.jit(GeneratedPeople.templates)(crowd, SUBJECTS, LIVE_PHOTO)[1])


@pytest.fixture(scope="module")
def crowd():
    return small_crowd()


def check_against_brute_force(crowd, probes, people, kinds, results):
    drawn = jax.jit(GeneratedPeople.templates)(crowd, np.array(people, np.int32))[:kinds]
    for stored, (counts, highest) in zip(drawn, results, strict=True):
        found = (probes[:, None] != np.asarray(stored)).sum(-1)
        genuine = SUBJECTS[:, None] == people
        for side, mask in enumerate((genuine, ~genuine)):
            np.testing.assert_array_equal(counts[side], np.bincount(found[mask], minlength=101))
            np.testing.assert_array_equal(highest[side], (found * mask).max(1))


def check_the_sharded_step():
    blocks.BLOCK, (crowd, probes), compiled = 50, small_crowd(), []
    step = blocks.on_accelerator(crowd, probes, SUBJECTS)
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiled.append(event.endswith("backend_compile_duration"))
    )
    work, uploads = [(range(50), 2), (range(90, 101), 1)], []
    put = jax.device_put
    jax.device_put = lambda block, *where: uploads.append(block.nbytes) or put(block, *where)
    with jax.transfer_guard("disallow"):  # refuses every transfer but device_put and device_get
        results = [step(*block) for block in work]
    assert (sum(compiled), uploads) == (1, [12] * 3)
    for block, totals in zip(work, results, strict=True):
        for kind in totals:
            assert [len(array.devices()) for array in kind] == [3, 3]
            assert [array.shape for array in kind] == [(2, 101), (2, len(probes))]
        check_against_brute_force(crowd, probes, *block, totals)


def test_the_sharded_step_is_exact_and_compiled_once():
    devices = {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    script = "import test_blocks; test_blocks.check_the_sharded_step()"
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        env=os.environ | devices,
        check=True,
    )


@pytest.mark.parametrize("kinds", [1, 2])
def test_the_cpu_step_is_exact(kinds, crowd):
    totals = blocks.prepare(crowd[0], SUBJECTS)(range(2, 300), kinds)
    check_against_brute_force(*crowd, range(2, 300), kinds, totals)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_step_lowers_with_one_comparison(platform, crowd):
    arguments = crowd[0], product.widen(crowd[1], 4), SUBJECTS, np.zeros(3, np.int32)
    export = jax.export.export(blocks.device_step, platforms=[platform])
    text = export(Mesh(np.array(jax.devices()), ("references",)), 32, *arguments).mlir_module()
    assert sum("dot_general" in line and "xi8>" in line for line in text.splitlines()) == 1
    assert "callback" not in text


def test_the_crowd_is_the_generators(crowd):
    people, rng = np.arange(3000, dtype=np.int32), np.random.default_rng(1)
    drawn = [np.asarray(crowd[0].templates(people, photo)[1]) for photo in (1, LIVE_PHOTO)]
    sampled = crowd[0].model.probe(crowd[0].generator.sample(rng, 3000, 2).embeddings)
    for shift in (0, 1):  # genuine, and impostor
        ours = nfr_jax.nhd(drawn[0], np.roll(drawn[1], shift, 0))
        theirs = nfr_jax.nhd(sampled[::2], np.roll(sampled[1::2], shift, 0))
        assert (ours.mean(), ours.std()) == pytest.approx((theirs.mean(), theirs.std()), abs=0.008)
    assert (np.asarray(crowd[0].templates(people)[0]) != drawn[0]).all()


def test_a_host_name_that_means_loopback_is_refused(nfr, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", ("127.0.1.1", 0))])
    flags = ["--config.distributed.coordinator=node0:8476", "--config.distributed.processes=2"]
    status, _, errors = nfr("--config=simulate", *flags)
    assert status == 2 and "node0 is a loopback address" in errors
