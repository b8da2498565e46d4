"""Models under JAX's transformations, and methods from outside the package."""

import dataclasses
import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads

import nfr_jax
from nfr_jax import InputError, planner
from nfr_jax.common.atomic import MODEL_MARK
from nfr_jax.core import templates, theory
from nfr_jax.methods.nfr_eq import NfrEq
from nfr_jax.model import model_file, randomness
from nfr_jax.model.model_file import fingerprint
from nfr_jax.model.registry import method_names

KEY = jax.random.key(3)
OUTSIDE = """
import jax.numpy as jnp
from nfr_jax import Model

class Halves(Model):
    @classmethod
    def train(cls, rng, data, *, scale=None, shift: "float | None" = None):
        planes = rng.normal(size=(data.embeddings.shape[1], 12))
        return {"layers": {0: {"kernel": planes}, 1: [jnp.ones(12), (2.0 * planes[0], None)]}}

    def transform(self, embeddings, key):
        return jnp.dot(embeddings, self.params["layers"][0]["kernel"]) * self.params["layers"][1][0]

    def protect(self, embeddings, key):
        return self.transform(embeddings, key)[:, :6]

    def compare(self, probes, references):
        return super().compare(probes[:, :6], references)
"""


def match(model, x, key):
    probes, references = model.probe(x, key), model.reference(x, key)
    return probes, references, model.scores(probes, references)


def assert_alike(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert isinstance(one, jax.Array) and type(other) is np.ndarray and other.flags.writeable
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        if one.dtype.kind == "u":  # a rounding may cross a bin edge
            assert np.mean(np.asarray(one) == other) > 0.999
        else:
            np.testing.assert_allclose(
                one, other, atol=3e-3 if one is found[-1] else 1e-5, rtol=1e-4
            )


@pytest.mark.parametrize("method", method_names())
def test_jitted_and_vmapped_calls_equal_plain_ones(method, fitted, people):
    model, batches = fitted(method), people.embeddings[800:822].reshape(2, 11, -1)
    keys = jax.random.split(KEY)
    plain = [match(model, batch, key) for batch, key in zip(batches, keys, strict=True)]
    assert_alike(jax.jit(match)(model, batches[0], keys[0]), plain[0])
    mapped = jax.jit(jax.vmap(match, (None, 0, 0)))(model, batches, keys)
    assert_alike(mapped, [np.stack(side) for side in zip(*plain, strict=True)])


@pytest.mark.parametrize("method", method_names())
def test_every_method_lowers_for_cuda_and_tpu(method, fitted, people):
    exported = jax.export.export(jax.jit(match), platforms=["cuda", "tpu"])(
        fitted(method), people.embeddings[:5], KEY
    )
    assert exported.out_avals[-1].shape == (5, 5)
    assert "callback" not in exported.mlir_module()


def test_keyed_rows_past_the_first_host_block_equal_the_traced_ones(fitted, people):
    model, faces = fitted("nfr_eq"), people.embeddings[:600]
    positives = model.probe(faces)
    np.testing.assert_array_equal(
        jax.jit(model.negate)(positives, KEY), model.reference(faces, KEY)
    )


def test_compare_is_equation_1(fitted, people):
    model = nfr_jax.fit(people.embeddings, people.subjects, "nfr_eq", 0, bins=5, length=100)
    probes, references, scores = match(model, people.embeddings[:9], KEY)
    by_hand = (probes[:, None] != references).mean(-1).astype(np.float32)
    for found in (
        scores,
        model.compare(probes, references),
        nfr_jax.nhd(probes[:, None], references),
    ):
        np.testing.assert_array_equal(found, by_hand)


@pytest.mark.parametrize("method", ["nfr_eq", "csn", "pe_miu"])
def test_a_traced_reference_needs_a_key(method, fitted, people):
    model, faces = fitted(method), people.embeddings[:3]
    with pytest.raises(InputError, match="need a key"):
        jax.jit(model.reference)(faces)
    with pytest.raises(InputError, match="need a key"):  # the draws would be compiled in
        jax.jit(lambda: model.reference(faces))()
    assert jax.vmap(model.probe)(faces[None]).shape[:2] == (1, 3)
    with pytest.raises(InputError, match=r"\(n, 32\)"):
        jax.jit(model.probe)(faces[:, :5])


def test_a_model_is_a_pytree_that_keeps_its_other_fields(fitted):
    model = dataclasses.replace(
        fitted("nfr_eq"), calibration={"fmr": 0.1}, extras=model_file.Extras(secret="hush")
    )
    leaves, structure = jax.tree.flatten(model)
    assert len(leaves) == len(model.params) and "hush" not in repr(structure) + repr(model)
    through = jax.jit(lambda model: model)
    assert through(fitted("nfr_eq")).calibration == {}
    again = through(model)
    assert (type(again), again.calibration, again.extras.secret) == (NfrEq, {"fmr": 0.1}, "hush")
    assert fingerprint(again) == fingerprint(model)
    with pytest.raises(TypeError, match="immutable"):
        model.params["edges"] = 0


def test_the_papers_network_has_both_derivatives(fitted, people):
    model, faces = fitted("nfr"), people.embeddings[:2]
    kernel = model.params["kernel2"]  # past the last ReLU, whose kinks upset finite differences

    def enlarged(kernel):
        return model.enlarge(model.params | {"kernel2": kernel}, faces).mean()

    check_grads(enlarged, (kernel,), 1, eps=1e-3, atol=1e-2, rtol=1e-2)
    forward, backward = (
        jacobian(lambda x: model.enlarge(model.params, x)[0, :3])(faces)
        for jacobian in (jax.jacfwd, jax.jacrev)
    )
    np.testing.assert_allclose(forward, backward, atol=1e-4)
    assert np.abs(forward).max() > 0.01


@given(bins=st.sampled_from([3, 5]), seed=st.integers(0, 99))
def test_cold_soft_bins_give_the_mean_of_equation_4(bins, seed):
    values = np.random.default_rng(seed).normal(size=(42, 12)).astype(np.float32)
    edges = templates.bin_edges(values[2:], bins) + 1e-3
    soft, hard = nfr_jax.soft_bins(values[:2], edges, 1e-9), templates.discretise(values[:2], edges)
    np.testing.assert_array_equal(soft, np.eye(bins)[hard])
    law = theory.negative_distribution(np.eye(13)[np.sum(hard[0] != hard[1])], bins)
    np.testing.assert_allclose(nfr_jax.expected_nhd(*soft), law @ np.arange(13) / 12, atol=1e-5)


def test_the_expected_nhd_is_the_mean_over_noisy_faces_and_negatives():
    rng, edges = np.random.default_rng(0), np.array([[-0.4] * 6, [0.5] * 6])
    faces = rng.normal(size=(2, 6))
    noisy = templates.discretise(faces + rng.logistic(0, 0.3, (50_000, 2, 6)), edges)
    negatives = templates.negate(noisy[:, 1], rng.integers(2, size=(50_000, 6)))

    def expected(faces):
        return nfr_jax.expected_nhd(*nfr_jax.soft_bins(faces, edges, 0.3))

    assert expected(faces) == pytest.approx(np.mean(noisy[:, 0] != negatives), abs=0.003)
    check_grads(expected, (faces.astype(np.float32),), 1, eps=1e-2)


def test_normal_draws_are_normal_to_the_last_word(monkeypatch):
    from scipy import stats

    assert stats.kstest(randomness.normal(KEY, 100, 100).ravel(), "norm").pvalue > 1e-3
    monkeypatch.setattr("os.urandom", lambda _: bytes(4) + b"\xff" * 4)
    np.testing.assert_allclose(
        randomness.normal(None, 1, 2), [stats.norm.ppf(2**-33) * np.r_[1, -1]], 1e-4
    )
    assert 0 < randomness.uniform(None, 1, 2).min() < randomness.uniform(None, 1, 2).max() < 1


@pytest.fixture
def outside(tmp_path, monkeypatch):
    (tmp_path / "my_method.py").write_text(OUTSIDE)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "my_method.py"
    sys.modules.pop("my_method", None)


@pytest.mark.parametrize("form", ["file", "name", "module", "class"])
def test_an_outside_method_fits_saves_and_loads(form, outside, people, tmp_path):
    import my_method

    forms = {"file": outside, "name": "my_method", "module": my_method, "class": my_method.Halves}
    model = nfr_jax.fit(people.embeddings, people.subjects, forms[form], scale="any", shift=1)
    assert model.method == ("halves" if form == "class" else "my_method")
    plain = match(model, people.embeddings[:5], KEY)
    assert [side.shape for side in plain] == [(5, 12), (5, 6), (5, 5)]
    assert_alike(jax.jit(match)(model, people.embeddings[:5], KEY), plain)
    assert model.index(plain[1]).search(plain[0], top=1)[1].ravel().tolist() == list(range(5))

    model.save(tmp_path / "m")
    loaded = nfr_jax.load(tmp_path / "m", method=outside)
    assert jax.tree.structure(loaded.params) == jax.tree.structure(model.params)
    assert fingerprint(loaded) == fingerprint(model)
    with pytest.raises(InputError, match="fitted by Halves"):
        nfr_jax.load(tmp_path / "m", method="csn")


@pytest.mark.parametrize("name", ["my_method", "FILE", "os.path"])
def test_loading_never_runs_what_a_file_names(name, outside, fitted, tmp_path):
    outside.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    forged = dataclasses.replace(fitted("none"), method=name.replace("FILE", str(outside)))
    forged.save(tmp_path / "m")
    assert json.loads(str(np.load(tmp_path / "m")[MODEL_MARK]))["model"]["outside"] == ""
    with pytest.raises(InputError, match="Supply it"):
        nfr_jax.load(tmp_path / "m")
    assert not (tmp_path / "ran").exists()


def test_an_outside_class_with_a_shipped_name_is_not_loaded_as_that(people, tmp_path):
    class Csn(nfr_jax.Model):
        pass

    nfr_jax.fit(people.embeddings, people.subjects, Csn).save(tmp_path / "m")
    with pytest.raises(InputError, match="Supply it"):
        nfr_jax.load(tmp_path / "m")


def test_overrides_of_a_negative_model_are_honoured(people):
    class Weighted(NfrEq):
        def protect(self, embeddings, key):
            return jnp.flip(super().protect(embeddings, key), 1)

        def compare(self, probes, references):
            return 10 * super().compare(probes, jnp.flip(references, 1))

    model = nfr_jax.fit(people.embeddings, people.subjects, Weighted, 0, length=64)
    probes, references, scores = match(model, people.embeddings[:4], None)
    assert np.diag(scores).tolist() == [10] * 4
    assert model.index(references).search(probes, top=1)[0].max() == 10
    for use in (
        lambda: nfr_jax.fit_calibrated(people, Weighted),
        lambda: planner.positive_counts(model, people.embeddings, people.subjects),
    ):
        with pytest.raises(InputError, match="overrides compare"):
            use()


def test_parameters_that_are_no_arrays_are_named(people):
    class Careless(nfr_jax.Model):
        @classmethod
        def train(cls, rng, data):
            return {"nested": {"rng": rng}}

    with pytest.raises(InputError, match="'nested/rng' is a Generator"):
        nfr_jax.fit(people.embeddings, people.subjects, Careless)
