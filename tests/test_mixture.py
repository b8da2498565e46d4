import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

from nfr_jax.enlargement.equaliser import mixture
from nfr_jax.enlargement.equaliser.mixture import fit_mixture


def two_groups(seed, people, stretch, width=40):
    """Two synthetic images per person. The groups share a mean and differ only in covariance."""
    rng = np.random.default_rng(seed)
    groups = np.arange(people) % 3 == 0
    centres = rng.normal(size=(people, width))
    centres[groups] *= np.resize([stretch, 1 / stretch], width)
    numbers = np.arange(people).repeat(2)
    rows = 0.85 * centres[numbers] + 0.4 * rng.normal(size=(2 * people, width))
    return rows, numbers, groups[numbers]


def fit(rows, people, seed=0):
    rng = np.random.default_rng(seed)
    return fit_mixture(rng, rows, people, rng.dirichlet([1, 1], people.max() + 1))


@pytest.mark.parametrize("seed", range(3))
def test_groups_that_differ_only_in_covariance_are_found_from_a_random_start(seed):
    found, _ = fit(*two_groups(1, people=900, stretch=1.7)[:2], seed)
    rows, _, groups = two_groups(2, people=500, stretch=1.7)
    agreement = np.mean(found.logits(rows).argmax(axis=1) == groups)
    assert max(agreement, 1 - agreement) > 0.95


def test_left_out_log_odds_do_not_remember_an_arbitrary_start():
    rows, people, groups = two_groups(1, people=300, stretch=1)
    start = np.eye(2)[groups[::2].astype(int)]
    found, left_out = fit_mixture(np.random.default_rng(0), rows, people, start, steps=1)

    def lead(logits):
        odds = logits[:, 1] - logits[:, 0]
        return (odds[groups].mean() - odds[~groups].mean()) / odds.std()

    assert lead(found.logits(rows)) > 1
    assert abs(lead(left_out)) < 0.4


def test_without_priors_one_step_gives_each_group_its_sample_gaussian(monkeypatch):
    for name in ("COVARIANCE_PRIOR", "CENTRE_PRIOR", "RIDGE"):
        monkeypatch.setattr(mixture, name, 0)
    rows, _, groups = (array[::2] for array in two_groups(1, people=300, stretch=1.5, width=4))
    start = np.eye(2)[groups.astype(int)]
    found, _ = fit_mixture(np.random.default_rng(0), rows, np.arange(300), start, steps=1)
    expected = [
        np.log(len(own)) + multivariate_normal.logpdf(rows, own.mean(0), np.cov(own.T, bias=True))
        for own in (rows[~groups], rows[groups])
    ]
    np.testing.assert_allclose(
        softmax(found.logits(rows), axis=1), softmax(expected, axis=0).T, atol=1e-4
    )
