"""The simulation's step, on the CPU's kernel and on the accelerator's."""

import os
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
from nfr_jax.experiments.simulation.crowd import BATCH, Crowd
from nfr_jax.matching import histogram

COHORTS = np.array([0, 1, 1, 2, 0, 0], np.int32)
LATE = 9 * BATCH + 5  # a number that does not fit in 32 bits


def small_crowd(patterns=1):
    rng = np.random.default_rng(0)
    generator = generated.made_up(rng, 16, 0.3)
    train = generator.sample(rng, 60, 3)
    options = {"length": 100, "bins": 4, "patterns": patterns}
    model = nfr_jax.fit(train.embeddings, train.subjects, "nfr_eq", 0, **options)
    return Crowd(jax.random.key(0), generator, model), model.probe(train.embeddings[:6])


def drawn(crowd, people):
    batch, first = divmod(people.start, BATCH)
    return jax.jit(Crowd.templates)(crowd, batch, first + np.arange(len(people), dtype=np.int32))


def check_against_brute_force(crowd, probes, people, kinds, results):
    for stored, (counts, highest) in zip(drawn(crowd, people)[:kinds], results, strict=True):
        found = (probes[:, None] != np.asarray(stored)).sum(-1)
        if crowd.model.options["patterns"] > 1:
            found = np.rint(100 * crowd.model.compare(probes, stored)).astype(int)
        for cohort, row in enumerate(counts):
            own = found[cohort == COHORTS].ravel()
            np.testing.assert_array_equal(row, np.bincount(own, minlength=101))
        np.testing.assert_array_equal(highest, found.max(1))


def check_the_sharded_step():
    blocks.MAX_BLOCK, (crowd, probes), compiled = 16, small_crowd(), []
    step = blocks.on_devices(crowd, probes, COHORTS)
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiled.append(event.endswith("backend_compile_duration"))
    )
    work = [(range(50), 2), (range(LATE, LATE + 111), 1)]
    with jax.transfer_guard("disallow"):  # refuses every transfer but device_put and device_get
        results = [step(*block) for block in work]
    assert sum(compiled) == 2  # once for each kind of template
    for block, totals in zip(work, results, strict=True):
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


@pytest.mark.parametrize(
    ("kinds", "patterns"), [(2, 1), pytest.param(1, 8, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("prepare", [blocks.prepare, blocks.on_devices])
def test_each_step_is_exact(prepare, kinds, patterns):
    (crowd, probes), people = small_crowd(patterns), range(LATE, LATE + 300)
    totals = prepare(crowd, probes, COHORTS)(people, kinds)
    check_against_brute_force(crowd, probes, people, kinds, totals)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_step_lowers_with_one_comparison(platform):
    arguments = 32, 3, False, *small_crowd(), COHORTS, np.zeros(3, np.int32)
    export = jax.export.export(blocks.device_step, platforms=[platform])
    text = export(Mesh(np.array(jax.devices()), ("references",)), *arguments).mlir_module()
    assert sum("dot_general" in line and "xi8>" in line for line in text.splitlines()) == 1
    assert "callback" not in text


def test_the_histogram_counts_each_row_and_leaves_out_padding():
    found = np.random.default_rng(0).integers(102, size=(5, 8192), dtype=np.int32)
    expected = [np.bincount(row)[:101] for row in found]
    np.testing.assert_array_equal(jax.jit(histogram.by_row, static_argnums=1)(found, 101), expected)


def test_the_crowd_is_the_generators_and_never_repeats():
    crowd, probes = small_crowd()
    sampled = crowd.generator.sample(np.random.default_rng(1), 3000, 1).embeddings
    negatives, positives = map(np.asarray, drawn(crowd, range(3000)))
    for probe in probes:
        ours, theirs = (nfr_jax.nhd(probe, one) for one in (positives, crowd.model.probe(sampled)))
        assert (ours.mean(), ours.std()) == pytest.approx((theirs.mean(), theirs.std()), abs=0.01)
    assert (negatives != positives).all()
    later = np.asarray(drawn(crowd, range(1 << 32, (1 << 32) + 3000))[0])
    assert len(np.unique(np.vstack([negatives, later]), axis=0)) == 6000
