"""Populations, and the method that learns from them."""

import dataclasses
import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import special_ortho_group
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score

import nfr_jax
from nfr_jax import metrics
from nfr_jax.common.errors import InputError
from nfr_jax.core import templates
from nfr_jax.core.vectors import unit
from nfr_jax.data import generated
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files.embeddings import read_embeddings, write_embeddings
from nfr_jax.data.files.npz import read_arrays, write_arrays
from nfr_jax.data.people import photo_numbers
from nfr_jax.enlargement.learned import cells, groups, sampling
from nfr_jax.enlargement.learned.adaptation import Gaussians, adapt, memberships
from nfr_jax.enlargement.learned.dial import Dial, chosen
from nfr_jax.enlargement.learned.maps import equalise_learned
from nfr_jax.enlargement.learned.sampling import PAIRS, draw_pairs
from nfr_jax.enlargement.moments import denoised, training_sample
from nfr_jax.enlargement.population import SHIPPED, as_population, looks_like, summarise
from nfr_jax.evaluation.verification import all_scores, pair_scores
from nfr_jax.model.fitting import fit_dataset
from nfr_jax.model.model_file import fingerprint

WIDTH = 24
QUICK = {"length": 512, "steps": 600}


def faces(seed, people, photos=1):
    """Synthetic faces whose kind lies in their covariance, and whose age lies in their mean."""
    rng = np.random.default_rng(seed)
    kind, age = rng.integers(2, size=people), rng.integers(1, 80, people)
    scales = np.tile(np.geomspace(1.5, 0.7, WIDTH), (people, 1))
    scales[:, 2:8] *= np.where(kind[:, None], 1.5, 0.4)
    scales[:, 8:14] *= np.where(kind[:, None], 0.4, 1.5)
    centres = scales * rng.standard_normal((people, WIDTH))
    centres[:, 0] += (age - 40) / 8
    person = np.repeat(np.arange(people), photos)
    rows = centres[person] + 0.2 * rng.standard_normal((len(person), WIDTH))
    labels = {"kind": np.array(["a", "b"])[kind][person], "age": age.astype(str)[person]}
    return Dataset(rows.astype(np.float32), np.char.add(f"{seed}-", person.astype(str)), labels)


def attack(rows, labels, known):
    """The balanced accuracy of scikit-learn's QDA, which learns from the `known` rows."""
    count = len(set(labels))
    qda = QuadraticDiscriminantAnalysis(priors=np.full(count, 1 / count), reg_param=1e-3)
    guesses = qda.fit(rows[known], labels[known]).predict(rows[~known])
    return balanced_accuracy_score(labels[~known], guesses)


def cosine_eer(rows, subjects):
    scores, same = unit(rows) @ unit(rows).T, subjects[:, None] == subjects
    genuine = scores[np.triu(same, 1)]
    return metrics.eer(genuine=genuine, impostor=scores[~same])


@pytest.fixture(scope="module")
def public():
    return faces(0, 3000)


@pytest.fixture(scope="module")
def population(public):
    return summarise([public])


@pytest.fixture(scope="module")
def own():
    return faces(1, 40, 3)


@pytest.fixture(scope="module")
def model(own, population):
    return fit_dataset(own, "nfr_learned", 0, QUICK, population)


def test_cells_add_up_to_the_faces(public, population):
    rows, mix = population.coordinates(public.embeddings), population.counts / 3000
    assert population.counts.sum() == 3000
    assert population.counts.min() >= 20
    assert (population.width, population.attributes) == (WIDTH, ("age", "kind"))
    np.testing.assert_allclose(np.cov(rows.T, bias=True), np.eye(WIDTH), atol=1e-4)
    members = mix * population.shares[:, population.classes.tolist().index("a")]
    picked = rows[public.attributes["kind"] == "a"]
    np.testing.assert_allclose(
        members @ population.means / members.sum(), picked.mean(0), atol=1e-4
    )
    seconds = population.covariances + population.means[:, :, None] * population.means[:, None]
    found = np.tensordot(members / members.sum(), seconds, axes=1)
    np.testing.assert_allclose(found, picked.T @ picked / len(picked), atol=0.06)


def test_numbers_are_cut_where_the_faces_change():
    values = np.repeat(np.arange(64), 5)
    rows = np.stack([values >= 3, values >= 41], axis=1).astype(float)
    labels = np.where(np.arange(320) == 100, "", values.astype(str))
    attribute = cells.encode("age", labels, rows)
    assert {"from 0", "from 41"} <= set(attribute.classes)
    assert attribute.codes[100] == -1
    assert cells.encode("race", (values % 5).astype(str), rows).classes == list("01234")


@given(st.integers(0, 2**16), st.integers(1, 6), st.integers(2, 30))
def test_cells_share_out_the_rows_and_none_is_small(seed, count, smallest):
    rng = np.random.default_rng(seed)
    rows, people = rng.standard_normal((300, 3)), rng.integers(120, size=300)
    attributes = [cells.Attribute("", list("abc"), rng.integers(-1, 3, 300)) for _ in range(count)]
    found = cells.sort_into_cells(rows, people, attributes, smallest)
    assert sorted(np.concatenate(found)) == list(range(300))
    assert min(len(set(people[cell])) for cell in found) >= smallest


def test_denoising_comes_nearer_to_the_true_covariances():
    rng = np.random.default_rng(0)
    scales = np.where(np.arange(20)[:, None] % 2, np.linspace(0.6, 1.4, 30), 1)
    truth = np.stack([np.diag(scale**2) for scale in scales])
    sampled = np.stack([np.cov((scale * rng.standard_normal((60, 30))).T) for scale in scales])
    cleaned = denoised(sampled, np.full(20, 60.0))
    assert np.sum((cleaned - truth) ** 2) < 0.2 * np.sum((sampled - truth) ** 2)


def test_data_sets_may_differ_in_labels_and_lack_subjects(public):
    other = faces(2, 400)
    labels = {
        "kind": np.where(np.arange(400) < 100, "", other.attributes["kind"]),
        "age": np.where(other.attributes["age"].astype(int) < 30, "young", "old"),
    }
    both = summarise([public, Dataset(other.embeddings, np.full(400, ""), labels)])
    assert both.labellings.tolist() == ["age", "age", "kind"]
    assert both.counts.sum() == 3400
    known = [both.counts @ table.sum(1) for table in both.tables]
    np.testing.assert_allclose(known, [3000, 400, 3300], rtol=1e-5)


def test_every_form_gives_the_same_population(public, population, tmp_path):
    population.save(tmp_path / "statistics.npz")
    write_embeddings(tmp_path / "faces.npz", public)
    for value in (population, public, tmp_path / "statistics.npz", str(tmp_path / "faces.npz")):
        found = as_population(value)
        assert found.digest() == population.digest()
        np.testing.assert_array_equal(found.covariances, population.covariances)
    assert summarise([public.take(np.arange(1, 3000))]).digest() != population.digest()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: {"population_format": np.array(2)}, "format 2"),
        (lambda arrays: {"means": arrays["means"] * np.nan}, "means are damaged"),
        (lambda arrays: {"counts": arrays["counts"][1:]}, "counts are damaged"),
        (lambda arrays: {"spreads": 0 * arrays["spreads"]}, "damaged"),
        (lambda arrays: {"roots": 0 * arrays["roots"]}, "as a population"),
    ],
)
def test_a_damaged_file_is_refused(change, message, population, tmp_path):
    population.save(tmp_path / "good.npz")
    arrays = read_arrays(tmp_path / "good.npz")
    write_arrays(tmp_path / "bad.npz", arrays | change(arrays))
    with pytest.raises(InputError, match=message):
        as_population(tmp_path / "bad.npz")


def test_faces_that_make_no_population_are_refused(public):
    def labelled(labels):
        return dataclasses.replace(public, attributes={"x": labels})

    named = [dataclasses.replace(public, extractor=name) for name in "ab"]
    for datasets, message in [
        ([], "at least one"),
        ([public.take(np.arange(39))], "40 or more people"),
        ([dataclasses.replace(public, attributes={})], "needs labels"),
        ([labelled(np.full(3000, "same"))], "only the class 'same'"),
        ([public.take(public.attributes["kind"] == "a")], "'kind' has only the class 'a'"),
        ([public.take(np.arange(500))], "500 people is too few.*at least 600"),
        ([public.take((public.attributes["kind"] == "a") | (np.arange(3000) < 20))], "one class"),
        ([labelled(np.where(np.arange(3000) < 5, "rare", "common"))], "two classes"),
        ([labelled(public.subjects)], "3,000 different labels"),
        ([public, dataclasses.replace(public, embeddings=public.embeddings[:, 1:])], "widths"),
        (named, "extractors"),
    ]:
        with pytest.raises(InputError, match=message):
            summarise(datasets)
    with pytest.raises(InputError, match="not a ndarray"):
        as_population(public.embeddings)


def test_reading_a_population_loads_no_heavy_library():
    code = (
        "import sys; from nfr_jax.enlargement.population import as_population; "
        "as_population('dlib'); print({'flax', 'optax', 'scipy', 'sklearn'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "set()\n", result.stderr


def test_contrasts_give_the_weighted_distances_of_the_groups():
    mix, table = np.array([0.1, 0.1, 0.8]), np.array([[1.0, 0], [1, 0], [0, 1]])
    averages = np.array([1.0, 3, 7])  # the groups have 2 and 7, and everybody 6
    contrasts = groups.strongest(groups.differences(mix, [table], pair_weight=0), 5)
    assert np.sum((contrasts @ averages) ** 2) == pytest.approx(16 / 3 + 2 / 3)


def test_adaptation_finds_the_mix_and_the_shift_of_unlabelled_people():
    rng = np.random.default_rng(0)
    means, shift = np.array([[3.0, 0, 0], [-3, 0, 0]]), np.array([0, 1.0, 0])
    start = Gaussians(np.full(2, 0.5), means, np.stack([np.eye(3)] * 2))
    cell = (rng.random(4000) < 0.8).astype(int)
    rows = means[cell] + shift + rng.standard_normal((4000, 3))
    chances = memberships(start, rows, np.arange(4000), temperature=1)
    adapted = adapt(start, np.eye(2), rows, chances)
    np.testing.assert_allclose(adapted.mix, [0.2, 0.8], atol=0.02)
    np.testing.assert_allclose(adapted.means, means + shift, atol=0.2)
    assert np.mean(chances.argmax(1) == cell) > 0.99


def test_both_faces_of_a_drawn_pair_follow_their_cell(own, population):
    rng = np.random.default_rng(0)
    rows, people = training_sample(rng, own.subjects, 1000)
    data, *_ = sampling.prepare(
        rng, population, population.coordinates(own.embeddings[rows]), people
    )
    batch = sampling.Batch(np.full(2000, 3), np.array([0, 16_000]), None)
    pairs = np.asarray(draw_pairs(data, batch)).reshape(2000, 2, PAIRS, WIDTH)
    for side in (0, 1):
        drawn = pairs[:, side].reshape(-1, WIDTH)
        np.testing.assert_allclose(drawn.mean(0), population.means[3], atol=0.05)
        np.testing.assert_allclose(np.cov(drawn.T), population.covariances[3], atol=0.08)
    assert np.var(pairs[:, 0] - pairs[:, 1]) < 0.3 * np.var(pairs[:, 0] - pairs[::-1, 1])


def test_it_hides_classes_and_numbers_and_still_recognises(model):
    strangers, known = faces(3, 4000), np.arange(4000) < 2000
    outputs = np.asarray(equalise_learned(model.params, strangers.embeddings))
    old = strangers.attributes["age"].astype(int) >= 40
    for labels in (strangers.attributes["kind"], old):
        assert attack(unit(strangers.embeddings), labels, known) > 0.85
        assert attack(outputs, labels, known) < 0.63
    pairs = faces(4, 200, 3)
    outputs = np.asarray(equalise_learned(model.params, pairs.embeddings))
    assert cosine_eer(outputs, pairs.subjects) < 0.02
    assert model.params["losses"].shape == (QUICK["steps"],)


@pytest.mark.parametrize("bins", [3, 5])
def test_few_own_people_still_give_even_bins_for_strangers(bins, model, own):
    strangers = faces(3, 4000).embeddings
    params = model.with_edges(model.params, own, bins, QUICK["length"])
    positives = dataclasses.replace(model, params=params).probe(strangers)
    enlarged = [np.asarray(model.enlarge(model.params, x)) for x in (own.embeddings, strangers)]
    by_quantiles = templates.discretise(enlarged[1], templates.bin_edges(enlarged[0], bins))
    shares, plain = (
        np.mean(p[..., None] == range(bins), axis=0) for p in (positives, by_quantiles)
    )
    assert np.std(shares) < 0.6 * np.std(plain)
    np.testing.assert_allclose(shares.mean(0), 1 / bins, atol=0.01)


def test_the_settings_follow_the_separation_and_the_number_of_people():
    def settings(ratio, axes, privacy=1, trust=1, **given):
        unset = dict.fromkeys(Dial._fields)
        return chosen(Dial(**unset | given), privacy, np.full(axes, float(ratio)), trust)[:2]

    # Equal ratios q separate by (1 - 1/q) / sqrt(1/r + 0.056^2). At q = 3 and 128 axes, that is at
    # most 6.37, and 85% of it takes r = 84. At q = 50, the ample 6.5 takes r = 52.
    assert settings(3, 128) == (84, 1)
    assert settings(50, 256, patterns=1) == (52, 1)
    assert settings(50, 256, 4, patterns=1) == (26, 1)
    assert settings(50, 256)[1] == 1024
    assert settings(3, 160, trust=0)[1] > settings(3, 160, trust=1)[1]
    assert settings(2, 77, privacy=4)[1] == 1  # too little separation for any patterns


@pytest.mark.slow
def test_a_wide_synthetic_model_of_full_rank_keeps_its_accuracy():
    rng = np.random.default_rng(0)
    generator = generated.made_up(rng, 1024, noise=0.8)
    own, public, others = (generator.sample(rng, *size) for size in ((300, 3), (5000, 1), (400, 2)))
    for method, options in (("nfr_eq", {}), ("nfr_learned", {"population": public, "steps": 20})):
        model = nfr_jax.fit(own.embeddings, own.subjects, method, 0, **options)
        scores = pair_scores(all_scores(jax.random.key(0), model, others), others.subjects)
        assert len(model.params["rotations"]) > 55
        assert metrics.fnmr_at_fmr(**scores, fmr=1e-3) < 0.08


def test_the_dial_trades_recognition_for_privacy(model, own, population):
    strict = fit_dataset(own, "nfr_learned", 0, QUICK | {"privacy": 3}, population)
    strangers, known = faces(3, 1500, 2), np.arange(3000) < 2000
    leaks, errors = [], []
    for one in (model, strict):
        outputs = np.asarray(equalise_learned(one.params, strangers.embeddings))
        leaks.append(attack(outputs, strangers.attributes["kind"], known))
        errors.append(cosine_eer(outputs[:900], strangers.subjects[:900]))
    assert leaks[1] < leaks[0]
    assert errors[1] > errors[0]


@pytest.mark.slow
def test_rank_margin_leak_weight_and_gate_units_take_effect(model, own, population):
    def fit(**options):
        return fit_dataset(own, "nfr_learned", 0, QUICK | options, population).params

    small = fit(rank=7, gate_units=5, steps=5)
    assert (len(small["rotations"]), small["equaliser"]["gate"]["units"].shape[1]) == (7, 5)
    assert fit(margin=8.0)["losses"][-1] > model.params["losses"][-1] + 2
    strangers, known = faces(3, 4000), np.arange(4000) < 2000
    outputs = np.asarray(equalise_learned(fit(leak_weight=0.0), strangers.embeddings))
    assert attack(outputs, strangers.attributes["kind"], known) > 0.75


def test_only_the_seed_and_the_unlabelled_faces_shape_a_fit(model, own, population):
    unlabelled = dataclasses.replace(own, attributes={})
    same, other = (fit_dataset(unlabelled, "nfr_learned", s, QUICK, population) for s in (0, 1))
    assert fingerprint(same) == fingerprint(model)
    assert np.mean(other.probe(own.embeddings) == model.probe(own.embeddings)) < 0.4


def test_enlarge_ignores_length_and_has_a_gradient(model, own):
    rows, enlarge = own.embeddings[:4], jax.jit(model.enlarge)
    for scale in (1e-25, 1e25):
        scaled = enlarge(model.params, np.float32(scale) * rows)
        np.testing.assert_allclose(scaled, enlarge(model.params, rows), atol=1e-4)
    step = 1e-2 * own.embeddings[-4:]
    change = (enlarge(model.params, rows + step) - enlarge(model.params, rows - step))[:, 0].sum()
    gradient = jax.jit(jax.grad(lambda rows: model.enlarge(model.params, rows)[:, 0].sum()))(rows)
    assert float(np.sum(gradient * step)) == pytest.approx(float(change) / 2, rel=0.05)


def test_what_it_cannot_fit_is_refused(own, population):
    turned = own.embeddings @ special_ortho_group.rvs(WIDTH, random_state=0)
    named = dataclasses.replace(population, extractor="one")
    for data, options, message in [
        (own.take(np.arange(43)), {}, "at least 15 people .* found 14"),
        (dataclasses.replace(own, embeddings=own.embeddings[:, 1:]), {}, "widths 23 and 24"),
        (dataclasses.replace(own, extractor="other"), {}, "extractors 'one' and 'other'"),
        (dataclasses.replace(own, embeddings=turned), {}, "quite unlike"),
        (dataclasses.replace(own, embeddings=own.embeddings + 9), {}, "quite unlike"),
        (own, {"privacy": 0}, "privacy must be"),
        (own, {"privacy": float("nan")}, "privacy must be"),
        (own, {"rank": 25}, "rank must be at most 24"),
        (own, {"steps": 0}, "steps must be"),
    ]:
        with pytest.raises(InputError, match=message):
            fit_dataset(data, "nfr_learned", 0, options, named)


def test_the_shipped_statistics_are_small_and_hold_only_large_cells():
    assert SHIPPED["dlib"].stat().st_size < 1_000_000
    shipped = as_population("dlib")
    assert shipped.attributes == ("age", "gender", "race")
    assert shipped.counts.min() >= 80
    assert not looks_like(shipped, np.random.default_rng(0).standard_normal((200, 128)))


def test_the_shipped_statistics_come_from_the_documented_faces(real_data):
    made, shipped = as_population(real_data / "fairface_dlib128.npz"), as_population("dlib")
    np.testing.assert_allclose(made.counts, shipped.counts, rtol=1e-5)
    # An axis may come out with either sign.
    np.testing.assert_allclose(abs(made.means), abs(shipped.means), atol=1e-3)
    np.testing.assert_allclose(abs(made.covariances), abs(shipped.covariances), atol=1e-2)


def test_real_face_models_are_told_apart(real_data):
    populations = {
        "dlib": as_population("dlib"),
        "arcface": as_population(real_data / "utkface_arcface128.npz"),
    }
    rng = np.random.default_rng(0)
    for path in real_data.glob("*128.npz"):
        rows = read_embeddings(path).embeddings
        for name, population in populations.items():
            for count in (30, 2000):
                assert looks_like(population, rng.choice(rows, count)) == (name in path.name)


@pytest.mark.slow
def test_fifty_real_people_and_utkface_hide_gender_on_lfw(real_data):
    lfw = read_embeddings(real_data / "lfw_dlib128.npz")
    lfw = lfw.take((photo_numbers(lfw.subjects) < 4) & (lfw.attributes["gender"] != ""))
    names, person, counts = np.unique(lfw.subjects, return_inverse=True, return_counts=True)
    picked = np.isin(lfw.subjects, names[counts > 2][::18][:50])
    own, others = lfw.take(picked), lfw.take(~picked)
    population = real_data / "utkface_dlib128.npz"
    model = nfr_jax.fit(
        own.embeddings, own.subjects, "nfr_learned", 0, population=population, **QUICK
    )
    outputs = np.asarray(equalise_learned(model.params, others.embeddings))
    known = person[~picked] % 2 == 0
    assert attack(unit(others.embeddings), others.attributes["gender"], known) > 0.95
    assert attack(outputs, others.attributes["gender"], known) < 0.72
    assert cosine_eer(outputs[~known], others.subjects[~known]) < 0.03
