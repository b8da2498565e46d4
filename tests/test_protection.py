"""Each measure of template protection must catch a plainly broken method."""

import jax
import numpy as np
import pytest

import nfr_jax
from nfr_jax.evaluation import linkage, verification
from nfr_jax.evaluation.evidence import InformedEvidence
from nfr_jax.evaluation.inversion import inversion
from nfr_jax.model.randomness import normal

KEY, KNOWN = jax.random.key(0), 600


class Turned(nfr_jax.Model):
    """A secret rotation, which keeps every similarity."""

    @classmethod
    def train(cls, rng, data):
        return {"turn": np.linalg.qr(rng.normal(size=(32, 32)))[0]}

    def transform(self, embeddings, key):
        return embeddings @ self.params["turn"]


class KeyInTheLock(nfr_jax.Model):
    """Flips random signs, and stores them in the template."""

    def protect(self, embeddings, key):
        signs = np.sign(normal(key, *embeddings.shape))
        return np.hstack([embeddings * signs, signs])

    def compare(self, probes, references):
        return super().compare(probes, references[:, :32] * references[:, 32:])


class KeyInTheLockWithInverse(KeyInTheLock):
    def invert(self, references):
        return references[:, :32] * references[:, 32:]


class Noise(nfr_jax.Model):
    """Stores nothing of the face, so no measure may find anything."""

    def protect(self, embeddings, key):
        return normal(key, *embeddings.shape)


def evidence(people, method, seed=1, **options):
    model = nfr_jax.fit(people.embeddings[:KNOWN], people.subjects[:KNOWN], method, seed, **options)
    return InformedEvidence(jax.random.key(seed), model, people.embeddings, KNOWN)


def links(people, method, **options):
    old, new = (evidence(people, method, seed, **options) for seed in (1, 2))
    return linkage.linkage(np.random.default_rng(0), old, new, people.subjects)


def forgeries(people, method):
    old, new = (evidence(people, method, seed) for seed in (1, 2))
    subjects = people.subjects[KNOWN:]
    return linkage.forgeries_accepted(KEY, old, new.model, new.stored[KNOWN:], subjects, 0.55)


def test_d_sys_by_hand():
    assert linkage.d_sys(np.ones(5), np.zeros(5)) == 1
    assert linkage.d_sys(np.arange(9), np.arange(9)) == 0
    # In the upper bin LR = 3, so 2 LR / (1 + LR) - 1 = 0.5, on 0.75 of the mated mass.
    assert linkage.d_sys(np.array([0, 1, 1, 1]), np.array([0, 0, 0, 1])) == 0.375


@pytest.mark.parametrize(("method", "options"), [(Turned, {}), ("nfr_eq", {"length": 1024})])
def test_known_people_link_two_secret_models(method, options, people):
    found = links(people, method, **options)
    secret = found["two_models"]
    assert secret["positions"].d_sys < 0.15
    assert 0.4 < secret["20 known people"].d_sys < secret["150 known people"].d_sys
    assert (
        min(found["one_model"]["positions"].d_sys, found["two_models_known"]["rebuilt"].d_sys) > 0.7
    )
    assert sum(secret["positions"].mated) == pytest.approx(1)


@pytest.mark.parametrize(
    ("method", "options", "linker"),
    [("pe_miu", {"block": 4}, "rebuilt"), ("polyprotect", {"overlap": 4}, "own fit")],
)
def test_a_secret_model_does_not_help_where_anybody_can_fit_one(method, options, linker, people):
    secret = links(people, method, **options)["two_models"]
    assert secret["positions"].d_sys < 0.3 and secret[linker].d_sys > 0.7


def test_a_sign_does_not_hide_who_resembles_whom(people):
    secret = links(people, "nfr_eq", length=2048, patterns=2)["two_models"]
    assert secret["150 known people"].d_sys < 0.4 and secret["all known people"].d_sys > 0.7


def test_noise_is_not_linked_inverted_or_forged(people):
    for case in links(people, Noise).values():
        assert all(link.d_sys < link.floor + 0.04 for link in case.values())
    assert abs(inversion(evidence(people, Noise)).cosine["1"]) < 0.05
    assert forgeries(people, Noise) < 0.01


def test_a_methods_own_inverse_exposes_it(people):
    assert inversion(evidence(people, KeyInTheLock)).cosine["1"] < 0.1
    assert inversion(evidence(people, KeyInTheLockWithInverse)).cosine["1"] > 0.99
    assert forgeries(people, KeyInTheLockWithInverse) > 0.95
    assert links(people, KeyInTheLockWithInverse)["one_model"]["rebuilt"].d_sys > 0.9


def test_a_poor_inverse_hides_nothing(people):
    class Modest(Turned):
        def invert(self, references):
            return np.zeros_like(references)

    assert inversion(evidence(people, Modest)).cosine["1"] > 0.99


def test_more_negatives_give_more_away(people):
    found = inversion(evidence(people, "nfr_eq", length=256))
    assert 0.4 < found.cosine["1"] < found.cosine["2"] < found.cosine["4"]
    for count, share in found.symbols.items():
        assert share == pytest.approx(1 - 0.5 ** (int(count) - 1), abs=0.015)


def test_a_stolen_secret_undoes_polyprotect(people):
    stolen = evidence(people, "polyprotect", overlap=4)
    kept = InformedEvidence(KEY, stolen.model.without_secrets(), people.embeddings, KNOWN)
    assert kept.stored.shape[1] == stolen.stored.shape[1] - 10 == 28
    assert inversion(kept).cosine["1"] < 0.3 < 0.6 < inversion(stolen).cosine["1"]


def test_a_dial_says_when_it_cannot_reach_its_target(fitted, people):
    def setting(strongest):
        def fit(radius):
            return nfr_jax.fit(few.embeddings, few.subjects, "esn", radius=radius)

        return verification.calibrate_dial(KEY, fit(1.5), fit, (0.0, strongest), few)

    few = people.take(np.arange(200))
    assert not setting(0.5)[1]
    assert setting(4.0)[1] and setting(4.0)[0] == pytest.approx(1.5, abs=0.1)


def test_pairs_accuracy_by_hand():
    scores = np.array([0.1, 0.4, 0.6, 0.9, 0.45, 0.55, 0.2, 0.48])
    same = np.array([0, 0, 1, 1, 0, 1, 0, 1], bool)
    # The first four put the threshold at 0.5, which misses the last pair alone.
    assert verification.pairs_accuracy(scores, same, np.arange(8) >= 4) == 0.75
