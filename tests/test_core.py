import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import nfr_jax
from nfr_jax.core import templates, theory
from nfr_jax.model import randomness


@pytest.fixture(params=[lambda function, **_: function, jax.jit], ids=["plain", "jit"])
def transform(request):
    return request.param


def test_nhd_by_hand(transform):
    nhd = transform(nfr_jax.nhd)
    assert nhd(jnp.array([0, 1, 2, 2]), jnp.array([1, 1, 0, 1])) == 0.75
    assert nhd(jnp.array([0, 1]), jnp.array([0, 1])) == 0


def test_nhd_is_the_nearest_float32_under_vmap(transform):
    probes = np.tril(np.ones((77, 77), np.uint8))
    scores = transform(jax.vmap(nfr_jax.nhd, (0, None)))(probes, np.zeros(77, np.uint8))
    np.testing.assert_array_equal(scores, (np.arange(1, 78) / 77).astype(np.float32))


def test_nhd_refuses_unequal_lengths():
    with pytest.raises(nfr_jax.InputError, match="one length"):
        nfr_jax.nhd([0, 1, 2], [0])


def test_quantile_bins_by_hand(transform):
    values = jnp.array([[6.0], [1], [4], [2], [5], [3]])
    edges = transform(templates.bin_edges, static_argnums=1)(values, 3)
    assert edges.ravel().tolist() == [2.5, 4.5]
    assert transform(templates.discretise)(values, edges).ravel().tolist() == [2, 0, 1, 0, 2, 1]


def test_tied_edges_give_valid_templates():
    values = np.array([[7.0] * 10, [0] * 8 + [1, 2]]).T
    positive = templates.discretise(values, templates.bin_edges(values, 3))
    assert positive.T.tolist() == [[0] * 10, [0] * 8 + [2, 2]]


@pytest.mark.parametrize("bins", [2, 1, 17, 3.0])
def test_impossible_bins_are_refused(bins):
    with pytest.raises(nfr_jax.InputError, match="bins"):
        templates.check_bins(bins)


@given(bins=st.integers(3, 16), data=st.data())
def test_the_draws_map_onto_the_other_bins(bins, data):
    positive = data.draw(st.integers(0, bins - 1))
    negatives = templates.negate(np.uint8(positive), np.arange(bins - 1, dtype=np.uint8))
    assert negatives.tolist() == [other for other in range(bins) if other != positive]


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("bins", [3, 4, 5, 7, 12, 16])
def test_negatives_are_uniform_and_independent_over_the_other_bins(bins, keyed):
    positive = np.random.default_rng(0).integers(bins, size=(600, 333), dtype=np.uint8)
    draws = randomness.draws(jax.random.key(0) if keyed else None, slice(0, 600), 333, bins)
    negative = templates.negate(positive, draws)
    counts = np.histogram2d(positive.ravel(), negative.ravel(), np.arange(bins + 1))[0]
    assert np.trace(counts) == 0
    assert counts.sum() == positive.size
    others = counts[~np.eye(bins, dtype=bool)].reshape(bins, -1)
    assert stats.chisquare(others, axis=1).pvalue.min() > 1e-9
    # Digits of one random word may stand any distance apart.
    noise = draws.ravel() - draws.mean()
    lags = np.fft.irfft(np.abs(np.fft.rfft(noise)) ** 2)
    assert np.abs(lags[1:]).max() / lags[0] < 8 / np.sqrt(noise.size)


def test_keyed_draws_depend_on_the_row_alone():
    whole = randomness.draws(jax.random.key(1), slice(0, 700), 40, 4)
    part = randomness.draws(jax.random.key(1), slice(300, 303), 40, 4)
    np.testing.assert_array_equal(part, whole[300:303])


@pytest.mark.parametrize("bins", [3, 4])
def test_equation_4_equals_every_possible_negative(bins, transform):
    enrolled, probe = np.array([0, 1, 2, 0, 1]), np.array([0, 2, 1, 1, 1])
    draws = np.array(list(itertools.product(range(bins - 1), repeat=5)))
    distances = (templates.negate(enrolled, draws) != probe).sum(1)
    truth = np.bincount(distances, minlength=6) / len(draws)
    mixed = transform(theory.negative_distribution)(jnp.eye(6)[3], bins)
    np.testing.assert_allclose(mixed, truth, atol=1e-6)


def test_the_predicted_distribution_is_accurate_in_the_far_tail():
    predicted = theory.negative_distribution(jnp.zeros(4097).at[2700].set(1), 4)
    truth = stats.binom.pmf(4096 - np.arange(4097), 2700, 1 / 3)
    np.testing.assert_allclose(np.asarray(predicted)[truth > 1e-20], truth[truth > 1e-20], 1e-3)
