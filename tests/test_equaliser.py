import zlib

import jax
import numpy as np
import pytest
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from nfr_jax.common.errors import InputError
from nfr_jax.enlargement import discriminant, separation
from nfr_jax.enlargement.equaliser import parts, transport
from nfr_jax.enlargement.equaliser.fit import equalise, fit_equaliser
from nfr_jax.enlargement.moments import training_sample

apply = jax.jit(equalise)


def population(seed, people, images=3, width=32, shifted=True):
    """Gaussian identities. A third have another covariance, and may be shifted along one axis."""
    rng = np.random.default_rng(seed)
    group = np.arange(people) % 3 == 0
    centres = rng.normal(size=(people, width))
    centres[group] *= np.resize([1.5, 0.6], width)
    if shifted:
        centres[:, 0] = 6 * group + 0.3 * centres[:, 0]
    subjects = np.repeat(np.arange(people), images)
    rows = centres[subjects] + 0.5 * rng.normal(size=(len(subjects), width))
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width)))[0]
    return rows @ rotation, subjects, group[subjects]


def fit(rows, subjects, seed=0, **options):
    return fit_equaliser(np.random.default_rng(seed), rows, subjects, **options)


def equalised_width(params):
    return params["part_maps"].shape[-1]


def leak(rows, groups):
    half = len(rows) // 2
    attacker = QuadraticDiscriminantAnalysis(priors=[0.5, 0.5], tol=0)
    attacker.fit(rows[:half], groups[:half])
    return balanced_accuracy_score(groups[half:], attacker.predict(rows[half:]))


def recognition(rows, images=3):
    """The chance that a genuine pair outscores an impostor pair."""
    scores = np.asarray(rows[::images][:200] @ rows[1::images][:200].T)
    return roc_auc_score(np.eye(len(scores)).ravel(), scores.ravel())


@pytest.fixture(scope="module")
def training():
    return population(1, people=2000)[:2]


@pytest.fixture(scope="module")
def params(training):
    return fit(*training)


@pytest.fixture(scope="module")
def unseen():
    return population(2, people=2000)


def test_a_planted_attribute_goes_and_identity_stays(params, unseen):
    rows, _, groups = unseen
    only_dropped = (rows / np.linalg.norm(rows, axis=1, keepdims=True)) @ params["kept_axes"]
    equalised = apply(params, rows)
    assert leak(rows, groups) > 0.99
    assert leak(only_dropped, groups) > 0.9
    assert leak(equalised, groups) < 0.65
    assert recognition(equalised) > 0.99


def test_the_narrow_gate_is_kept_when_the_leading_axes_show_the_groups(params):
    assert params["gate_axes"].shape[1] == 6


@pytest.mark.parametrize(("seed", "most_people"), [(0, 4000), (1, 4000), (2, 1200)])
def test_an_attribute_that_lies_only_in_covariances_goes(seed, most_people, monkeypatch):
    monkeypatch.setattr(parts, "WIDE_PEOPLE", most_people)
    params = fit(*population(1, people=2000, width=48, shifted=False)[:2], seed)
    rows, _, groups = population(2, people=2000, width=48, shifted=False)
    equalised = apply(params, rows)
    assert leak(rows, groups) > 0.9
    assert leak(equalised, groups) < 0.65
    assert recognition(equalised) > 0.99


def test_people_without_groups_do_not_get_the_wide_gate():
    rng = np.random.default_rng(0)
    people = np.arange(500).repeat(2)
    rows = 0.9 * rng.normal(size=(500, 40))[people] + 0.44 * rng.normal(size=(1000, 40))
    assert not parts.fit_gate(rng, rows, people, demographic=3).wide


@pytest.mark.parametrize(("face_model", "wide"), [("arcface", True), ("dlib", False)])
def test_gender_is_hidden_under_real_face_models(face_model, wide, real_data):
    data = np.load(real_data / f"lfw_{face_model}128.npz")
    # The fifth of the people that is set aside from all choices of settings stays out of this too.
    used = np.array([zlib.crc32(subject.encode()) % 5 > 0 for subject in data["subject"]])
    rows, subjects, gender = (data[name][used] for name in ("embeddings", "subject", "gender"))
    _, first, people = np.unique(subjects, return_index=True, return_inverse=True)
    params = fit(rows[people % 2 == 0], subjects[people % 2 == 0])
    others = first[(people[first] % 2 == 1) & (gender[first] != "")]
    assert (params["gate_axes"].shape[1] == 128) == wide
    assert leak(rows[others] @ params["kept_axes"][:, :48], gender[others]) > 0.75
    assert leak(apply(params, rows[others]), gender[others]) < 0.7


def test_equalising_works_under_vmap_and_grad(params, unseen):
    rows = unseen[0][:6].astype(np.float32)
    batched = jax.vmap(apply, (None, 0))(params, rows.reshape(2, 3, -1))
    np.testing.assert_allclose(batched.reshape(6, -1), apply(params, rows), atol=1e-5)
    slope = jax.jit(jax.grad(lambda rows: equalise(params, rows)[0, 0]))(rows)
    step = np.zeros_like(rows)
    step[0, 0] = 0.01
    change = (apply(params, rows + step) - apply(params, rows - step))[0, 0]
    np.testing.assert_allclose(slope[0, 0], change / 0.02, atol=1e-4)


def test_strict_keeps_fewer_axes_and_rank_overrides_it(training, params):
    assert equalised_width(fit(*training, strict=True)) < 0.6 * equalised_width(params)
    assert equalised_width(fit(*training, strict=True, rank=7)) == 7


def test_rows_are_unit_and_depend_on_neither_batch_nor_length(params, unseen):
    rows = unseen[0]
    together = apply(params, rows)
    assert together.shape == (len(rows), equalised_width(params))
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, atol=1e-5)
    for length in (1e-25, 1, 1e25):
        np.testing.assert_allclose(apply(params, length * rows[:1]), together[:1], atol=1e-5)
    assert np.isfinite(apply(params, 0 * rows[:1])).all()


def test_the_fit_repeats_and_stores_only_small_float32_arrays(training, params):
    again = fit(*training)
    for name, value in params.items():
        np.testing.assert_array_equal(value, again[name])
        assert value.dtype == np.float32
        assert max(value.shape) <= training[0].shape[1]


@pytest.mark.parametrize(("width", "least"), [(8, 0.85), (512, 0.99)])
def test_fifty_people_are_enough(width, least):
    params = fit(*population(3, people=50, width=width)[:2])
    assert recognition(apply(params, population(4, people=200, width=width)[0])) > least


def test_constant_features_copies_and_single_images_are_harmless():
    def widen(rows):
        return np.hstack([rows, rows[:, :8], np.zeros((len(rows), 4)), np.ones((len(rows), 1))])

    rows, subjects, _ = population(5, people=100)
    subjects[90:] = 1000 + np.arange(210)
    params = fit(widen(rows), subjects.astype(str))
    assert recognition(apply(params, widen(population(6, people=200)[0]))) > 0.98


def test_people_whose_images_are_all_the_same_still_fit():
    rows = np.repeat(np.random.default_rng(0).normal(size=(30, 16)), 2, axis=0)
    assert all(np.isfinite(value).all() for value in fit(rows, np.arange(60) // 2).values())


def test_large_sets_are_sampled_for_the_most_people():
    subjects = np.concatenate([np.arange(50).repeat(12), 50 + np.arange(50)])
    for most, counts in ((60, [2] * 30), (250, [4] * 50 + [1] * 50), (999, [10] * 50 + [1] * 50)):
        chosen, people = training_sample(np.random.default_rng(0), subjects, most)
        assert np.bincount(people).tolist() == counts and (np.diff(people) >= 0).all()
        assert len(set(zip(people, subjects[chosen], strict=True))) == len(counts)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows, subjects: (rows[:42], subjects[:42]), {}, "15 people.*found 14"),
        (lambda rows, subjects: (rows, np.arange(len(rows))), {}, "two or more images"),
        (lambda rows, subjects: (np.ones_like(rows), subjects), {}, "vary in 0"),
        (lambda rows, subjects: (rows, subjects), {"rank": 32}, "rank must be"),
        (lambda rows, subjects: (rows, subjects), {"rank": 1}, "rank must be"),
    ],
)
def test_unusable_input_is_refused(change, options, message):
    with pytest.raises(InputError, match=message):
        fit(*change(*population(7, people=30)[:2]), **options)


def test_the_discriminant_recovers_known_variance_ratios():
    rng = np.random.default_rng(0)
    people = np.arange(4000).repeat(2)
    between = np.array([1.0, 4.0, 2.0, 3.0, 0.5])
    rows = (rng.normal(size=(4000, 5)) * np.sqrt(between))[people] + rng.normal(size=(8000, 5))
    found = discriminant.fit_discriminant(rows, people)
    np.testing.assert_allclose(found.unseen_ratios, [5, 4, 3, 2, 1.5], rtol=0.1)
    assert np.abs(found.axes).argmax(axis=0).tolist() == [1, 3, 2, 0, 4]


def test_every_axis_that_stands_out_is_dropped():
    assert discriminant.count_demographic(np.array([30.0] * 5 + [3.0] * 60)) == 5


def test_separation_of_equal_axes_has_a_closed_form():
    expected = 0.75 / np.sqrt(1 / np.arange(1, 11) + separation.SCORE_NOISE**2)
    np.testing.assert_allclose(separation.separation(np.full(10, 4.0)), expected)


def test_the_transport_map_reaches_its_target():
    covariance = np.cov(np.random.default_rng(0).normal(size=(4, 9)))
    moved = transport.transport_map(covariance, np.array([4, 3, 2, 1.5]), np.eye(4)[:, :3])
    np.testing.assert_allclose(moved.T @ covariance @ moved, np.diag([4, 3, 2]), atol=1e-9)


def test_a_part_that_is_already_white_is_only_scaled():
    moved = transport.transport_map(np.eye(3), np.array([9.0, 4.0, 2.0]), np.eye(3)[:, :2])
    np.testing.assert_allclose(moved, [[3, 0], [0, 2], [0, 0]], atol=1e-9)


def test_an_axis_on_which_the_parts_disagree_is_passed_over():
    covariances = np.stack([np.diag([1, 1.8, 1, 1]), np.diag([1, 0.2, 1, 1])])
    ratios = np.array([5.0, 4.0, 3.0, 2.0])
    outputs = transport.output_directions(covariances, ratios, rank=2)
    np.testing.assert_allclose(np.abs(outputs), np.eye(4)[:, [0, 2]], atol=1e-9)


def test_parts_that_differ_only_by_chance_get_the_same_map():
    rng = np.random.default_rng(0)
    rows, shares = rng.normal(size=(600, 20)), np.eye(3)[rng.integers(3, size=600)]
    _, maps = transport.fit_transport(rows, np.arange(600), shares, np.ones(20), 20)
    # Whitening each part by its own sample covariance would give about 0.04.
    assert np.std(maps[0] - maps[1]) < 0.02
