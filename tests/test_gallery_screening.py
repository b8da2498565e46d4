"""What a gallery refuses to enrol or accept: other face models, and several people as one."""

import dataclasses
import functools
import json

import numpy as np
import pytest
from galleries import calibrated, refused
from hypothesis import given
from hypothesis import strategies as st

import nfr_jax
from nfr_jax import Gallery, InputError
from nfr_jax.core.vectors import unit
from nfr_jax.data.files.embeddings import write_embeddings
from nfr_jax.data.people import sample_rows
from nfr_jax.evaluation.splits import hold_back
from nfr_jax.gallery.calibration import calibrate
from nfr_jax.gallery.screening import Screen
from nfr_jax.model import profile
from nfr_jax.model.model_file import Extras

VERSIONS = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture(scope="module")
def faces(real_data):
    return functools.cache(lambda name: nfr_jax.read_embeddings(real_data / f"{name}128.npz"))


@pytest.fixture(scope="module")
def lfw_model(faces):
    """A model of some of LFW's people. Format 1 has the same arrays, and no profile."""

    @functools.cache
    def fit(name, count):
        data, rng = faces(f"lfw_{name}"), np.random.default_rng(0)
        _, person, photos = np.unique(data.subjects, return_inverse=True, return_counts=True)
        data = data.take(photos[person] > 1)
        data = data.take(sample_rows(rng, data.subjects, count, 4))
        held = hold_back(rng, data.subjects)
        model = nfr_jax.fit(data.embeddings[~held], data.subjects[~held], "nfr_eq", 0, length=1024)
        calibration = calibrate(model, data.take(held)) | {"fmr": 1e-3}
        return dataclasses.replace(model, calibration=calibration)

    def model(name, count, version=2):
        return dataclasses.replace(
            fit(name, count), **({"extras": Extras()} if version == 1 else {})
        )

    return model


def one_each(data, count):
    return data.take(np.unique(data.subjects, return_index=True)[1][:count])


def share_refused(model, embeddings):
    screen, count = Screen.of(model), 0
    for row in embeddings:
        try:
            screen.check_rows(row[None])
        except InputError:
            count += 1
    return count / len(embeddings)


@given(st.integers(10, 60), st.sampled_from([2, 8, 40, 100]))
def test_distances_are_mahalanobis_distances(count, width):
    rows = np.random.default_rng(count).normal(1, 1, (count + 5, width))
    known, new = unit(rows[:count]), unit(rows[count:])
    covariance = np.cov(known.T, bias=True)
    covariance += profile.FLOOR * np.trace(covariance) / width * np.eye(width)
    offsets = new - known.mean(0)
    expected = np.sqrt(np.sum(offsets @ np.linalg.inv(covariance) * offsets, axis=1))
    found = profile.distances(profile.describe(rows[:count], np.arange(count)), 7 * rows[count:])
    np.testing.assert_allclose(found, expected, rtol=0.05)


def test_a_profile_is_small_and_never_of_a_few_faces():
    rows = np.random.default_rng(0).normal(size=(100, 20_000))
    assert sum(array.nbytes for array in profile.describe(rows, np.arange(100)).values()) < 1 << 20
    assert (
        profile.describe(rows[:1], np.zeros(1)) == profile.describe(rows, np.arange(100) % 9) == {}
    )
    assert profile.describe(np.ones((50, 4)), np.arange(50)) == {}


def test_a_person_with_many_photos_does_not_shape_a_profile(people):
    rows = np.r_[:200, [0, 1, 2, 3] * 500]
    skewed = profile.describe(people.embeddings[rows], people.subjects[rows])
    np.testing.assert_allclose(skewed["mean"], unit(people.embeddings[:200]).mean(0), atol=1e-6)


@VERSIONS
@pytest.mark.parametrize(
    ("own", "other"), [("facenet", "dlib"), ("dlib", "arcface"), ("dlib", "facenet")]
)
def test_one_row_of_another_face_model_is_refused(own, other, version, lfw_model, faces, tmp_path):
    gallery = Gallery(tmp_path / "g", lfw_model(own, 350, version))
    ours, theirs = one_each(faces(f"lfw_{own}"), 300), faces(f"lfw_{other}").embeddings
    gallery.enroll(ours.embeddings, ours.subjects)
    for call in (
        lambda: gallery.enroll(theirs[0], "new"),
        lambda: gallery.verify(theirs[0], ours.subjects[0]),
        lambda: gallery.identify(theirs[0]),
    ):
        with refused("wrong_face_model"):
            call()
    assert share_refused(gallery.model, theirs[::20]) > (0.99 if version == 1 else 0.999)


@VERSIONS
@pytest.mark.parametrize("count", [40, 350])
def test_people_who_all_match_each_other_are_refused(count, version, lfw_model, faces, tmp_path):
    gallery = Gallery(tmp_path / "g", lfw_model("arcface", count, version))
    theirs = one_each(faces("lfw_dlib"), 50)
    for size in (3, 50):
        with refused("wrong_face_model", "all match each other"):
            gallery.enroll(theirs.embeddings[:size], theirs.subjects[:size])
    gallery.enroll(theirs.embeddings[:2], theirs.subjects[:2])  # two may be twins
    with refused("wrong_face_model", "all match each other"):
        gallery.enroll(theirs.embeddings[2], "third")
    # As a gallery that was filled before there were checks.
    unchecked = Gallery(tmp_path / "g", dataclasses.replace(gallery.model, calibration={}))
    unchecked.enroll(theirs.embeddings[2:9], theirs.subjects[2:9])
    for call in (lambda face: gallery.verify(face, theirs.subjects[0]), gallery.identify):
        with refused("wrong_face_model", "matches most people"):
            call(theirs.embeddings[20])


@VERSIONS
def test_people_who_leave_directions_empty_are_refused(version, lfw_model, faces, tmp_path):
    theirs = one_each(faces("lfw_facenet"), 300)
    with refused("wrong_face_model", "directions"):
        Gallery(tmp_path / "g", lfw_model("arcface", 350, version)).enroll(
            theirs.embeddings, theirs.subjects
        )


@VERSIONS
@pytest.mark.parametrize("count", [40, 50, 350])
@pytest.mark.parametrize("name", ["dlib", "arcface"])
def test_another_population_passes(name, count, version, lfw_model, faces, tmp_path):
    gallery, others = (
        Gallery(tmp_path / "g", lfw_model(name, count, version)),
        faces(f"utkface_{name}"),
    )
    enrolled = others.embeddings[::50]
    gallery.enroll(enrolled, np.random.default_rng(0).permutation(len(enrolled)))
    gallery.identify(others.embeddings[1::16], top=1)
    screen = Screen.of(gallery.model)
    far = profile.distances(screen.profile, others.embeddings) > screen.profile["limit"]
    assert far.mean() < 1e-3
    assert share_refused(gallery.model, others.embeddings[::16]) < 1e-3


@VERSIONS
@pytest.mark.parametrize("name", ["dlib", "arcface"])
def test_few_of_lfws_people_are_skipped(name, version, lfw_model, faces, tmp_path):
    data, model = faces(f"lfw_{name}"), lfw_model(name, 350, version)
    done = Gallery(tmp_path / "g", model).enroll(data.embeddings, data.subjects)
    people, photos = np.unique(data.subjects, return_counts=True)
    assert len(done.skipped) <= 0.03 * np.sum(photos > 1)
    assert done["added"] + len(done.skipped) == len(people)

    # Two photos of one person and two of the next, under one name.
    rows = np.array(
        [np.flatnonzero(data.subjects == name)[:2] for name in people[photos > 1][:600]]
    )
    names = np.append(np.repeat(np.arange(300), 4), -1)
    mixed = Gallery(tmp_path / "h", model).enroll(data.embeddings[np.append(rows, 0)], names)
    assert len(mixed.skipped) >= 0.97 * 300


@pytest.mark.parametrize("lacking", [{}, {"extras": Extras()}])
def test_a_stray_photo_is_left_out_and_a_mixture_is_skipped(lacking, fitted, people, tmp_path):
    model = calibrated(fitted("nfr_eq"), people)
    gallery = Gallery(tmp_path / "g", dataclasses.replace(model, **lacking))
    photos = {
        "clean": [0, 1, 2],
        "stray": [4, 5, 40, 6],
        "two": [8, 9, 84, 85],
        "three": [12, 88, 92],
        "alone": [16],
        "many": [20, 21, 22, 23] * 70 + [56] * 20,
    }
    rows = np.concatenate(list(photos.values()))
    names = np.repeat(list(photos), list(map(len, photos.values())))
    done = gallery.enroll(people.embeddings[rows], names)
    assert (done, done.skipped) == ({"added": 4, "replaced": 0}, ["three", "two"])
    assert set(rows[done.left_out]) == {40, 56}
    kept = unit(people.embeddings[4:7]).mean(0)
    assert Gallery(tmp_path / "g", model).verify(kept, "stray").score > 0.999
    with refused("photos_disagree"):
        gallery.enroll(people.embeddings[[60, 64, 68]], "folder")


def test_a_network_of_format_1_compares_photos_by_their_templates(fitted, people, tmp_path):
    model = dataclasses.replace(calibrated(fitted("nfr"), people), extras=Extras())
    names = np.append(people.subjects[:80], ["mixed"] * 4)
    done = Gallery(tmp_path / "g", model).enroll(people.embeddings[np.r_[:80, 80:96:4]], names)
    assert "mixed" in done.skipped
    assert done["added"] >= 19


def test_enroll_lists_what_it_passed_over(fitted, people, nfr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calibrated(fitted("nfr_eq"), people).save("m")
    data = people.take([4, 5, 40, 6, 12, 48])
    write_embeddings("in.npz", dataclasses.replace(data, subjects=np.array([*"aaaabb"])))
    lines = nfr("enroll", "--model=m", "--gallery=g", "--input=in.npz")[1].splitlines()
    assert [line.split(":")[0] for line in lines[:2]] == ["Left out row 3", "Skipped b"]
    result = json.loads(nfr("enroll", "--model=m", "--gallery=h", "--input=in.npz", "--json")[1])
    assert (result["added"], result["left_out"], result["skipped"]) == (1, ["row 3"], ["b"])
