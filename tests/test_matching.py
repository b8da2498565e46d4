import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nfr_jax import InputError
from nfr_jax.matching import accelerator, cpu, index, sliced
from nfr_jax.matching.packing import Layout


def check_against_the_definition(layout, probes=9, references=70, top=6):
    rng = np.random.default_rng(layout.length)
    positive, negative = (
        rng.integers(layout.bins, size=(count, layout.length), dtype=np.uint8)
        for count in (probes, references)
    )
    own, stored = rng.integers(-1, 5, probes), rng.integers(7, size=references)
    truth = (positive[:, None] != negative).sum(-1)
    found = index.PackedIndex(layout, layout.pack(negative))

    expected = (truth / layout.length).astype(np.float32)
    np.testing.assert_array_equal(found.scores(positive), expected)
    order = np.argsort(-truth, kind="stable")[:, :top]
    scores, positions = found.search(positive, top)
    np.testing.assert_array_equal(positions, order)
    np.testing.assert_array_equal(scores, np.take_along_axis(expected, order, 1))
    same = own[:, None] == stored
    counts = [np.bincount(truth[mask], minlength=layout.length + 1) for mask in (same, ~same)]
    np.testing.assert_array_equal(found.histograms(positive, own, stored), counts)


@given(
    layout=st.builds(Layout, st.integers(1, 1100), st.integers(3, 16)),
    probes=st.integers(1, 20),
    references=st.integers(1, 90),
    top=st.integers(1, 100),
)
def test_the_cpu_kernel_is_exact(layout, probes, references, top):
    check_against_the_definition(layout, probes, references, top)


@pytest.mark.parametrize("bins", range(3, 17))
def test_every_k_is_exact_across_blocks_and_threads(bins, monkeypatch):
    for name, value in {"PROBE_BLOCK": 5, "BLOCK_PAIRS": 2400, "THREAD_BYTES": 1}.items():
        monkeypatch.setattr(cpu, name, value)
    check_against_the_definition(Layout(513, bins), references=1000)


def test_the_longest_template_does_not_overflow():
    layout = Layout(65_536, 3)
    found = index.PackedIndex(layout, layout.pack(np.ones((1, 65_536), np.uint8)))
    assert found.search(np.zeros(65_536, np.uint8))[0] == 1


@pytest.mark.parametrize(("length", "bins"), [(1, 3), (4096, 3), (130, 4), (77, 7), (600, 16)])
def test_the_accelerator_kernel_is_exact(length, bins, monkeypatch):
    monkeypatch.setattr(
        index, "_matcher", lambda *given: accelerator.AcceleratorMatcher(*given[:2])
    )
    monkeypatch.setattr(accelerator, "TILE_COLUMNS", 1 << 12)
    monkeypatch.setattr(accelerator, "PROBE_BLOCK", 16)
    check_against_the_definition(Layout(length, bins), probes=19, top=20)


def test_the_accelerator_kernel_shards_over_devices():
    script = """
import jax, test_matching as t
assert jax.local_device_count() == 3
t.index._matcher = lambda *given: t.accelerator.AcceleratorMatcher(*given[:2])
t.check_against_the_definition(t.Layout(100, 4))
"""
    devices = {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        env=os.environ | devices,
        check=True,
    )


@given(layout=st.builds(Layout, st.integers(1, 600), st.integers(3, 16)))
def test_packing_loses_nothing(layout):
    symbols = np.random.default_rng(0).integers(layout.bins, size=(3, layout.length), dtype="u1")
    np.testing.assert_array_equal(layout.unpack(layout.pack(symbols)), symbols)


def test_a_template_takes_a_kilobyte():
    assert Layout(4096, 3).empty(1).nbytes == Layout(4096, 4).empty(1).nbytes == 1024


def test_nothing_to_search():
    layout = Layout(8, 3)
    found = index.PackedIndex(layout, layout.empty(0))
    assert (
        found.search(np.zeros((2, 8), int))[1].shape == found.scores([[0] * 8] * 2).shape == (2, 0)
    )


@pytest.mark.parametrize(
    ("probe", "cause"),
    [([0, 1], "3 symbols"), ([0, 1, 3], "0 to 2"), ([0, -1, 2], "0 to 2"), ([0.5, 1, 2], "whole")],
)
def test_what_is_no_template_is_refused(probe, cause):
    with pytest.raises(InputError, match=cause):
        index.PackedIndex(Layout(3, 3), Layout(3, 3).empty(1)).search(probe)


@given(st.integers(1, 700), st.integers(3, 16), st.integers(1, 1100), st.integers(0, 99))
def test_the_kernel_for_many_probes_equals_brute_force(length, bins, count, seed):
    rng = np.random.default_rng(seed)
    probes, references = (rng.integers(bins, size=(n, length), dtype=np.uint8) for n in (9, count))
    found = sliced.distances(
        sliced.prepared(probes)[2:], Layout(length, bins).pack(references), bins
    )
    np.testing.assert_array_equal(found[:, :count], (probes[2:, None] != references).sum(-1))


@pytest.mark.parametrize("length", [sliced.MAX_LENGTH, 65_536])
def test_many_probes_that_differ_everywhere_score_one(length):
    layout = Layout(length, 3)
    ones = index.PackedIndex(layout, layout.pack(np.ones((513, length), np.uint8)))
    assert (ones.scores(np.full((130, length), 2)) == 1).all()


def test_the_full_adders_truth_tables_add_three_bits():
    for bits in range(8):
        odd = sliced.ODD >> bits & 1
        assert odd + 2 * (sliced.CARRY >> ((bits & 3) << 1 | odd) & 1) == bits.bit_count()
