"""Sign patterns: their scores, and the attackers who know about them."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from scipy.linalg import hadamard

import nfr_jax
from nfr_jax import Dataset, InputError, metrics, planner
from nfr_jax.core.vectors import unit
from nfr_jax.enlargement.rotations import rotated, with_rotations
from nfr_jax.evaluation import linkage
from nfr_jax.evaluation.attack_stage import attack
from nfr_jax.evaluation.inversion import inversion
from nfr_jax.evaluation.pattern_evidence import informed
from nfr_jax.evaluation.verification import all_scores, pair_scores
from nfr_jax.experiments.config import default_config
from nfr_jax.matching import patterns
from nfr_jax.methods.nfr_eq import NfrEq
from nfr_jax.model.negative import patterns_of

KEY, RANK = jax.random.key(0), 32
KNOWING = ("patterns_qda", "patterns_mlp", "reconstruction_qda", "several_qda")


class Bare(NfrEq):
    """Sign patterns with no equaliser before them."""

    @staticmethod
    def enlarge(params, embeddings):
        return rotated(params, embeddings)


def bare(count, signs=None):
    moments = {"output_mean": np.zeros(RANK), "output_covariance": np.eye(RANK) / RANK}
    params = with_rotations(np.random.default_rng(0), moments, RANK, 2048, count)
    params = NfrEq.with_edges(params, None, 3, 2048) | {"white_map": np.eye(RANK, dtype="f4")}
    params |= {} if signs is None else {"sign_patterns": signs.astype("f4")}
    return Bare("bare", {"bins": 3, "length": 2048}, RANK, params)


@pytest.fixture(scope="module")
def model():
    @functools.cache
    def fit(count):
        own = nfr_jax.synthetic_people(300, width=64, noise=0.35).take(np.arange(800))
        options = {"length": 1024, "rank": 48, "patterns": count}
        return nfr_jax.fit(own.embeddings, own.subjects, "nfr_eq", 0, **options)

    return fit


@pytest.fixture(scope="module")
def unseen():
    return nfr_jax.synthetic_people(300, width=64, noise=0.35).take(np.arange(800, 1200))


def test_the_patterns_are_rows_of_sylvesters_matrix():
    np.testing.assert_array_equal(patterns.hadamard(16, np.arange(16)), hadamard(16))


def test_a_score_is_the_best_cosine_under_any_pattern():
    model, rng = bare(16), np.random.default_rng(1)
    faces = unit(rng.standard_normal((40, RANK), np.float32))
    every, scores = patterns_of(model).every, all_scores(KEY, model, Dataset(faces, range(40)))
    best = np.einsum("pi,mi,ri->prm", faces, every, faces).max(-1)
    others = ~np.eye(40, dtype=bool)
    cosines = (1 - 3 * (1 - scores)) / patterns.GAIN
    assert np.abs(cosines - best)[others].mean() < 0.035
    assert np.diag(scores).mean() > 0.995


@pytest.mark.parametrize("count", [2, 16, 256])
def test_every_matcher_gives_the_same_scores(count, model, unseen, tmp_path):
    model(count).save(tmp_path / "m")
    fitted, faces = nfr_jax.load(tmp_path / "m"), unseen.embeddings[:70]
    probes, references = fitted.probe(faces), fitted.reference(faces, KEY)
    scores = fitted.scores(probes, references)
    traced = jax.jit(lambda m: m.scores(m.probe(faces), m.reference(faces, KEY)))(model(count))
    np.testing.assert_array_equal(jax.jit(fitted.scores)(probes, references), scores)
    np.testing.assert_allclose(traced, scores, atol=0.01)
    best, _ = fitted.index(references).search(probes, 3)
    np.testing.assert_array_equal(best, -np.sort(-scores)[:, :3])
    assert metrics.eer(**pair_scores(scores, unseen.subjects[:70])) < 0.03


def test_enrolment_uses_every_pattern_equally(model, unseen):
    decoder, face = patterns_of(model(16)), unseen.embeddings[:1]
    stored = np.float32(decoder.decode(model(16).reference(face.repeat(1600, 0))))
    truth = decoder.decode(model(16).probe(face), negative=False)
    counts = np.bincount(np.argmax(stored * truth @ decoder.every.T, axis=1), minlength=16)
    assert counts.min() > 50 and counts.max() < 160


def attacked(model, faces, labels, names):
    data = Dataset(faces.astype("f4"), np.arange(len(faces)).astype(str), {"a": labels.astype(str)})
    settings = default_config().attack
    settings.update(trials=1, attackers=names)
    found = attack(0, informed(KEY, model, data.embeddings, 1000), data, settings)["a"]
    return {name: attempt.score for name, attempt in found.items()}


def test_attackers_see_through_patterns_that_flip_only_unused_coordinates():
    rng, labels = np.random.default_rng(0), np.arange(1600) % 2
    faces = rng.standard_normal((1600, RANK))
    faces[:, 0] += 6  # which gives the overall sign away
    faces[:, 1] += np.where(labels, 2, -2)
    signs = np.where(np.arange(RANK) < 2, 1, rng.choice([-1, 1], (32, RANK)))
    assert min(attacked(bare(64, signs), faces, labels, KNOWING).values()) > 0.9


def test_a_face_that_gives_its_pattern_away_leaks_only_to_those_who_look():
    rng, labels = np.random.default_rng(0), np.arange(1600) % 2
    faces = rng.standard_normal((1600, RANK)) + rng.choice([-1.2, 1.2], (2, RANK))[labels]
    found = attacked(bare(64), faces, labels, (*KNOWING, "logreg", "axes_qda"))
    assert max(found.pop("logreg"), found.pop("axes_qda")) < 0.62
    assert min(found.values()) > 0.9


def test_patterns_hide_a_weak_attribute_from_those_who_look_too():
    rng, labels = np.random.default_rng(0), np.arange(2600) % 2
    faces = rng.standard_normal((2600, RANK)) + np.where(labels, 0.13, -0.13)[:, None]
    plain = nfr_jax.fit(faces, np.arange(2600), "none")
    assert attacked(plain, faces, labels, ("axes_qda",))["axes_qda"] > 0.72
    assert max(attacked(bare(64), faces, labels, KNOWING).values()) < 0.56


def test_the_linker_and_the_inversion_try_every_pattern(model, unseen):
    old, new = (informed(jax.random.key(n), model(256), unseen.embeddings, 200) for n in (0, 1))
    links = linkage.linkage(np.random.default_rng(0), old, new, unseen.subjects)["one_model"]
    assert links["every pattern"].d_sys > 0.8 > 0.3 > links["positions"].d_sys
    plain = inversion(informed(KEY, model(1), unseen.embeddings, 200))
    assert inversion(old).cosine["1"] > plain.cosine["1"] - 0.02


def test_a_gallery_serves_patterns(tmp_path):
    own, others = nfr_jax.split(nfr_jax.synthetic_people(300, width=64, noise=0.35), (2, 1))
    gallery = nfr_jax.Gallery(tmp_path / "g", nfr_jax.fit_calibrated(own, "nfr_eq", patterns=16))
    live = np.arange(len(others)) % 4 == 0
    gallery.enroll(others.embeddings[~live], others.subjects[~live])
    faces, names = others.embeddings[live], others.subjects[live]
    assert np.mean([answer.subject for answer in gallery.identify(faces)] == names) > 0.85
    assert np.mean(list(map(bool, map(gallery.verify, faces, names)))) > 0.95
    assert sum(map(bool, map(gallery.verify, faces, np.roll(names, 1)))) < 3


def test_what_cannot_follow_patterns_is_refused(model, unseen):
    class Other(NfrEq):
        def negate(self, positives, key=None):
            return (positives + 1) % 3

    fit = functools.partial(nfr_jax.fit, unseen.embeddings, unseen.subjects)
    for use, cause in [
        (lambda: model(16).negate(model(16).probe(unseen.embeddings)), "Call reference"),
        (lambda: planner.positive_counts(model(16), *dataclasses.astuple(unseen)[:2]), "patterns"),
        (lambda: fit("nfr_eq", patterns=3), "power of two"),
        (lambda: fit(Other, patterns=2), "Other overrides negate"),
    ]:
        with pytest.raises(InputError, match=cause):
            use()
