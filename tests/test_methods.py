import copy
import dataclasses
import itertools
import json
import os
import stat

import jax
import numpy as np
import optax
import pytest
from flax import nnx
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import nfr_jax
from nfr_jax import InputError, metrics, planner
from nfr_jax.core.vectors import unit
from nfr_jax.enlargement.network import modules, training
from nfr_jax.evaluation.verification import all_scores, pair_scores
from nfr_jax.methods import kram
from nfr_jax.methods.nfr import Nfr
from nfr_jax.model import model_file
from nfr_jax.model.model_file import fingerprint
from nfr_jax.model.registry import method_names

KEY = jax.random.key(0)
NEGATIVE = ["nfr", "nfr_eq", "nfr_eq_strict"]


@pytest.fixture(scope="module")
def unseen(people):
    return people.take(np.arange(800, 1200))


@pytest.mark.parametrize("method", method_names())
def test_every_method_recognises_searches_and_reloads(method, fitted, unseen, tmp_path):
    model = fitted(method)
    scores = all_scores(KEY, model, unseen)
    assert scores.dtype == np.float32
    assert metrics.eer(**pair_scores(scores, unseen.subjects)) < 0.12

    model.save(tmp_path / "model")
    assert stat.S_IMODE((tmp_path / "model").stat().st_mode) == 0o600
    loaded = nfr_jax.load(tmp_path / "model")
    np.testing.assert_array_equal(all_scores(KEY, loaded, unseen), scores)
    assert fingerprint(loaded) == fingerprint(model) == fingerprint(copy.deepcopy(model))

    index = model.index(model.reference(unseen.embeddings, KEY))
    best, positions = index.search(model.probe(unseen.embeddings[:9].tolist()), top=3)
    np.testing.assert_allclose(best, -np.sort(-scores[:9])[:, :3], atol=1e-5)
    np.testing.assert_allclose(best, np.take_along_axis(scores[:9], positions, 1), atol=1e-5)


@pytest.mark.parametrize("method", NEGATIVE)
def test_a_template_does_not_depend_on_its_batch(method, fitted, people):
    model = fitted(method)
    whole = model.probe(people.embeddings)
    assert whole.dtype == np.uint8
    order = np.random.default_rng(0).permutation(len(people))[:777]
    np.testing.assert_array_equal(model.probe(people.embeddings[order]), whole[order])
    for row in order[:10]:
        np.testing.assert_array_equal(model.probe(people.embeddings[row]), whole[[row]])


@pytest.mark.parametrize("method", NEGATIVE)
@pytest.mark.parametrize("key", [KEY, None])
def test_a_negative_never_equals_its_positive(method, key, fitted, unseen):
    model = fitted(method)
    negative = model.reference(unseen.embeddings, key)
    assert (negative != model.probe(unseen.embeddings)).all()
    assert np.array_equal(negative, model.reference(unseen.embeddings, key)) == (key is not None)


@pytest.mark.parametrize("bins", [3, 4])
def test_measured_scores_follow_equation_4(bins, fitted, people):
    model = fitted("nfr")
    params = model.with_edges(model.params, people, bins, 512)
    model = dataclasses.replace(model, options=model.options | {"bins": bins}, params=params)
    enrolled, probe = model.probe(people.embeddings[:2])
    scores = model.scores(probe, model.negate(np.tile(enrolled, (20_000, 1)), KEY))
    collisions = np.rint((1 - scores[0]) * 512)
    law = stats.binom((enrolled != probe).sum(), 1 / (bins - 1))
    measured = np.cumsum(np.bincount(collisions.astype(int), minlength=513)) / 20_000
    assert np.abs(measured - law.cdf(np.arange(513))).max() < 0.015


def test_the_planner_predicts_shorter_templates(fitted, unseen):
    model = fitted("nfr_eq")
    counts = planner.positive_counts(model, unseen.embeddings, unseen.subjects)
    assert counts.sum(1).tolist() == [100 * 4 * 3, 400 * 396]
    probes, references = model.probe(unseen.embeddings), model.reference(unseen.embeddings, KEY)
    for length in (128, 256, 1024):
        scores = (probes[:, None, :length] != references[:, :length]).mean(-1)
        measured = metrics.eer(**pair_scores(scores, unseen.subjects))
        assert planner.predict(counts, 3, length).eer == pytest.approx(measured, abs=0.012)
    shortest = planner.shortest(counts, 3, eer=0.04)
    assert shortest.eer <= 0.04 < planner.predict(counts, 3, shortest.length - 64).eer
    assert planner.shortest(counts, 3, eer=1e-9) is None


@pytest.mark.parametrize("length", [64, 2000, 4090])
def test_keeping_some_symbols_is_hypergeometric(length):
    masses = np.zeros((2, 4097))
    masses[0, 30] = masses[1, 2700] = 1
    exact = stats.hypergeom.pmf(np.arange(length + 1), 4096, [[30], [2700]], length)
    np.testing.assert_allclose(planner._subsampled(masses, length), exact, rtol=1e-6, atol=1e-20)


def test_a_large_plan_keeps_every_genuine_pair(fitted, unseen, monkeypatch):
    whole = planner.positive_counts(fitted("nfr_eq"), unseen.embeddings, unseen.subjects)
    monkeypatch.setattr(planner, "GROUP_ROWS", 100)
    grouped = planner.positive_counts(fitted("nfr_eq"), unseen.embeddings, unseen.subjects)
    np.testing.assert_array_equal(grouped[0], whole[0])
    assert grouped[1].sum() == 4 * 100 * 96 and (grouped[1] <= whole[1]).all()


def test_a_plan_counts_each_pair_in_both_orders(fitted, unseen, monkeypatch):
    monkeypatch.setattr(planner, "PART_ROWS", 70)
    positives = (model := fitted("nfr_eq")).probe(unseen.embeddings)
    distances = np.array([np.sum(positives != one, axis=1) for one in positives])
    same = unseen.subjects[:, None] == unseen.subjects
    kinds = same & ~np.eye(len(same), dtype=bool), ~same
    np.testing.assert_array_equal(
        planner.positive_counts(model, unseen.embeddings, unseen.subjects),
        [np.bincount(distances[kind], minlength=1025) for kind in kinds],
    )


def test_each_unseeded_model_has_its_own_secret(people):
    one, other = (
        nfr_jax.fit(people.embeddings, people.subjects, "nfr_eq", length=1024) for _ in "ab"
    )
    assert 0.28 < np.mean(one.probe(people.embeddings) == other.probe(people.embeddings)) < 0.39


def test_without_a_key_every_draw_is_the_operating_systems(fitted, unseen, monkeypatch):
    monkeypatch.setattr(os, "urandom", bytes)
    positive = fitted("nfr_eq").probe(unseen.embeddings)
    np.testing.assert_array_equal(fitted("nfr_eq").reference(unseen.embeddings), positive == 0)


def test_a_model_is_immutable(fitted):
    with pytest.raises(dataclasses.FrozenInstanceError):
        fitted("nfr").width = 1
    with pytest.raises(ValueError, match="read-only"):
        fitted("nfr").params["edges"][0] = 0


@pytest.mark.parametrize(("loss", "dropout"), [("categorical", 0.2), ("binary", 0.5)])
def test_the_folded_network_equals_the_trained_one_in_inference(loss, dropout, people):
    inputs, labels = unit(people.embeddings[:64]), np.arange(64) // 4
    rng, optimiser = np.random.default_rng(0), training.optimiser_of("adadelta", 0.5)
    network = modules.Classifier(rng, (32, 40, 48, 56, 32, 16), dropout)
    trained, losses = training.train(
        rng, network, inputs, labels, optimiser=optimiser, epochs=60, batch_size=64, loss=loss
    )
    units = inputs
    for dense, norm in zip(trained.enlargement.layers[:3], trained.norms, strict=False):
        units = norm(nnx.relu(dense(units)), use_running_average=True)
    expected = np.tanh(trained.enlargement.layers[3](units))
    np.testing.assert_allclose(Nfr.enlarge(trained.folded(), inputs), expected, atol=1e-4)
    assert losses.shape == (60,)
    if loss == "categorical":
        assert losses[0] > np.log(16) > 2 * losses[-1]  # guessing among 16 people costs log 16
        assert np.mean(trained(inputs, KEY).argmax(1) == labels) > 0.5


def test_training_runs_the_network_that_is_used(people, monkeypatch):
    def refuse(*_):
        raise InputError("the one network")

    monkeypatch.setattr(modules.Enlargement, "__call__", refuse)
    monkeypatch.setattr(Nfr, "with_edges", lambda *_: {})  # which would run it too
    with pytest.raises(InputError, match="the one network"):
        nfr_jax.fit(people.embeddings[:8], people.subjects[:8], "nfr", hidden=(7,), length=5)


@pytest.mark.parametrize(
    "optimiser",
    # Adagrad's state does not start at zero, and Polyak's steps need the loss.
    [
        "adam",
        optax.adagrad(0.05),
        optax.polyak_sgd(1.0),
        optax.sgd(optax.linear_schedule(1, 0, 30)),
    ],
)
def test_the_network_trains_with_any_optax_optimiser(optimiser, people, tmp_path):
    options = {"length": 16, "hidden": [24], "epochs": 30, "dropout": 0, "learning_rate": 0.02}
    faces, subjects = people.embeddings[:64], people.subjects[:64]
    nfr_jax.fit(faces, subjects, "nfr", 0, optimiser=optimiser, **options).save(tmp_path / "m")
    model = nfr_jax.load(tmp_path / "m")
    assert model.options["optimiser"] == ("adam" if optimiser == "adam" else "custom")
    assert model.params["losses"][-1] < 0.5 * model.params["losses"][0]


def test_an_optimiser_that_does_not_step_does_not_train(people):
    options = {"length": 16, "epochs": 5, "dropout": 0, "optimiser": optax.set_to_zero()}
    model = nfr_jax.fit(people.embeddings[:64], people.subjects[:64], "nfr", 0, **options)
    assert np.ptp(model.params["losses"]) < 1e-4


def test_the_networks_options_take_effect(people):
    def fit(**options):
        faces, subjects = people.embeddings[:64], people.subjects[:64]
        return nfr_jax.fit(faces, subjects, "nfr", 0, length=16, epochs=9, hidden=[24], **options)

    plain = fit().params
    assert (plain["kernel0"].shape, plain["kernel1"].shape) == ((32, 24), (24, 16))
    assert fit(dropout=0).params["losses"][-1] < plain["losses"][-1]
    assert fit(learning_rate=5.0).params["losses"][-1] < plain["losses"][-1]


@pytest.mark.parametrize("method", NEGATIVE)
def test_constant_features_and_fifty_people_fit(method, people):
    embeddings = people.embeddings[:200].astype(np.float16)
    embeddings[:, 0], embeddings[:, 1] = 3, 0
    options = {"epochs": 2} if method == "nfr" else {}
    model = nfr_jax.fit(embeddings, people.subjects[:200], method, 0, length=64, **options)
    assert np.unique(model.probe(embeddings)).tolist() == [0, 1, 2]


def test_csn_has_the_exact_angle_and_a_random_length(fitted, unseen):
    noisy = fitted("csn").reference(unseen.embeddings)
    np.testing.assert_allclose(np.sum(unit(noisy) * unit(unseen.embeddings), 1), 0.8, atol=1e-5)
    assert stats.kstest(np.linalg.norm(noisy, axis=1), stats.uniform(1, 99).cdf).pvalue > 1e-9


def test_esn_has_the_exact_radius_and_can_noise_the_probe(unseen):
    faces = unseen.embeddings
    model = nfr_jax.fit(faces, unseen.subjects, "esn", radius=0.3, noise_probe=True)
    offsets = [side(faces, KEY) - unit(faces) for side in (model.probe, model.reference)]
    np.testing.assert_allclose(np.linalg.norm(offsets, axis=-1), 0.3, atol=1e-5)
    assert abs(np.corrcoef(offsets[0].ravel(), offsets[1].ravel())[0, 1]) < 0.05


def test_pe_miu_equals_the_best_of_all_orders(fitted, unseen):
    model, faces = fitted("pe_miu"), unit(unseen.embeddings[:12])
    references = model.reference(faces, KEY)
    assert not np.allclose(references, faces)
    np.testing.assert_allclose(model.unshuffle(references, faces), faces, atol=1e-6)
    scores = model.scores(faces, references)
    for row, column in itertools.product(range(12), repeat=2):
        probe, orders = (
            faces[row].reshape(4, 8),
            itertools.permutations(faces[column].reshape(4, 8)),
        )
        best = min(orders, key=lambda order: np.linalg.norm(probe - order, axis=1).sum())
        assert scores[row, column] == pytest.approx(np.sum(probe * best), abs=1e-5)


def test_leace_evens_the_class_means(fitted, people):
    train = people.take(np.arange(800))
    erased = fitted("leace").reference(train.embeddings)
    for labels in train.attributes.values():
        means = [erased[labels == kind].mean(0) for kind in set(labels)]
        assert np.ptp(means, axis=0).max() < 1e-5
    assert np.linalg.matrix_rank(erased - erased.mean(0), tol=1e-4) == 32 - 3


@pytest.mark.parametrize(("overlap", "expected"), [(0, [0, 5]), (2, [0, 3]), (4, [0, 1, 2])])
def test_polyprotect_by_hand(overlap, expected):
    face = np.array([1.0, -2, 3, 1, 2, -1, 4]) / 6  # of unit length
    model = nfr_jax.fit([face, -face], ["a", "b"], "polyprotect", overlap=overlap)
    encodings, secrets = model.split(model.reference([face] * 200, KEY))
    coefficients, exponents = secrets[:, :5], secrets[:, 5:]
    assert (np.sort(exponents) == [1, 2, 3, 4, 5]).all() and np.diff(np.sort(coefficients)).all()
    assert set(coefficients.ravel()) == set(range(-50, 51)) - {0}
    runs = [np.append(face, [0] * 4)[start : start + 5] for start in expected]
    by_hand = [np.sum(coefficients * run**exponents, axis=1) for run in runs]
    np.testing.assert_allclose(encodings.T, by_hand, atol=1e-4)


def test_pfrnet_matches_the_moments_of_the_classes(people):
    def gap(weight):
        gender = people.attributes["gender"]
        options = {"attributes": {"gender": gender}, "steps": 200, "weight": weight}
        codes = nfr_jax.fit(people.embeddings, people.subjects, "pfrnet", 0, **options).probe(
            people.embeddings
        )
        return (
            np.linalg.norm(codes[gender == "male"].mean(0) - codes[gender != "male"].mean(0))
            / codes.std()
        )

    assert gap(10.0) < 0.3 * gap(0.0)


@pytest.mark.parametrize("method", ["nfr_eq", "csn", "pe_miu", "polyprotect"])
def test_paired_scores_are_the_diagonal(method, fitted, unseen):
    model, faces = fitted(method), unseen.embeddings[:70]
    probes, references = model.probe(faces[::-1]), model.reference(faces, KEY)
    diagonal = np.diag(model.scores(probes, references))
    for paired in (model.paired_scores, jax.jit(model.paired_scores)):
        np.testing.assert_allclose(paired(probes, references), diagonal, atol=1e-5)
    with pytest.raises(InputError, match="69 probes for 70"):
        model.paired_scores(probes[1:], references)


def test_ive_drops_the_telling_features():
    rng = np.random.default_rng(0)
    faces, labels = rng.normal(size=(400, 10)), np.arange(400) % 2
    faces[:, [2, 7]] += 3 * labels[:, None]
    model = nfr_jax.fit(faces, range(400), "ive", 0, attributes={"a": labels}, drop=2, step=1)
    assert model.params["kept"].tolist() == [0, 1, 3, 4, 5, 6, 8, 9]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bins": 2}, "hides nothing"),
        ({"method": "nfr_qe"}, "Did you mean 'nfr_eq'"),
        ({"lenght": 64}, "Did you mean 'length'"),
        ({"length": 10**9}, "length must be"),
        ({"length": "64"}, "type int"),
        ({"method": "leace"}, "supervised"),
        ({"method": "pe_miu", "block": 5}, "equal blocks"),
    ],
)
def test_bad_options_name_their_cause(options, cause, people):
    with pytest.raises(InputError, match=cause):
        nfr_jax.fit(people.embeddings, people.subjects, **{"method": "nfr_eq"} | options)


@pytest.mark.parametrize("method", NEGATIVE)
def test_nobody_with_two_images_is_refused(method, people):
    with pytest.raises(InputError, match="two or more images"):
        nfr_jax.fit(people.embeddings, range(len(people)), method)


def test_bad_probes_name_their_cause(fitted):
    with pytest.raises(InputError, match="512 values, the model takes 32"):
        fitted("nfr").probe(np.ones(512))
    with pytest.raises(InputError, match="row 2 .* NaN"):
        fitted("nfr").probe([[1] * 32, [np.nan] * 32])


def test_a_newer_or_damaged_model_is_refused(fitted, tmp_path):
    path = tmp_path / "model.npz"
    fitted("nfr_eq").save(path)
    arrays, whole = dict(np.load(path)), path.read_bytes()
    newer = json.dumps({"format": model_file.FORMAT_VERSION + 1})
    changes = {"newer": {model_file.MODEL_MARK: newer}, "damaged": {"edges": arrays["edges"].T}}
    for cause, change in (changes | {"not a model": {model_file.MODEL_MARK: "[]"}}).items():
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=cause):
            nfr_jax.load(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match="model.npz"):
        nfr_jax.load(path)


def test_the_transformer_works_in_a_pipeline(people, unseen):
    train = people.take(np.arange(800))

    def accuracy(method, **options):
        transformer = nfr_jax.TemplateTransformer(method, options, random_state=0)
        pipeline = clone(make_pipeline(transformer, LogisticRegression(max_iter=500)))
        labels = train.attributes["gender"]
        pipeline.fit(train.embeddings, labels, templatetransformer__subjects=train.subjects)
        return pipeline.score(unseen.embeddings, unseen.attributes["gender"])

    assert accuracy("none") > 0.9
    assert accuracy("nfr_eq", length=256) < 0.75


def test_pe_miu_is_undone_where_faces_span_few_directions():
    rng = np.random.default_rng(0)
    faces = unit(rng.normal(size=(600, 20)) @ rng.normal(size=(20, 96))).astype(np.float32)
    model = nfr_jax.fit(faces[:500], range(500), "pe_miu", block=16)
    stored = model.reference(faces[500:], KEY)
    assert np.vecdot(stored, faces[500:]).mean() < 0.3
    assert np.vecdot(np.asarray(model.invert(stored)), faces[500:]).mean() > 0.99


def test_multi_ive_drops_the_component_that_tells_unless_it_is_protected():
    rng = np.random.default_rng(0)
    labels, faces = np.arange(600) % 2, rng.normal(size=(600, 12))
    faces[:, :3] += 4 * labels[:, None]  # which makes the first principal component

    def accuracy(protected):
        options = {"attributes": {"a": labels}, "share": 0.1, "protected": protected}
        stored = nfr_jax.fit(faces, range(600), "multi_ive", 0, **options).probe(faces)
        assert stored.shape == (600, 11)
        return (
            LogisticRegression().fit(stored[:300], labels[:300]).score(stored[300:], labels[300:])
        )

    assert accuracy(1) > 0.99 and accuracy(0) < 0.62


def test_krams_rate_by_hand_and_its_erasure(fitted, unseen):
    assert kram.rate(np.eye(4, dtype=np.float32), 1) == pytest.approx(2 * np.log(3))
    gender = unseen.attributes["gender"]

    def accuracy(rows):
        return LogisticRegression().fit(rows[:200], gender[:200]).score(rows[200:], gender[200:])

    assert accuracy(fitted("kram").probe(unseen.embeddings)) < accuracy(unseen.embeddings) - 0.1
