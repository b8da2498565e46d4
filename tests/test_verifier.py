"""Records in the user's own store, and the threshold that follows the face."""

import dataclasses
import io
from pathlib import Path

import numpy as np
import pytest
from galleries import calibrated, refused
from hypothesis import given
from hypothesis import strategies as st

import nfr_jax
from benchmarks import groups
from nfr_jax import Gallery, InputError, Verifier
from nfr_jax.data.people import photo_numbers
from nfr_jax.gallery.crowding import Crowding
from nfr_jax.gallery.sealing import ModelKey
from nfr_jax.gallery.store import Store

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture(scope="module")
def verifier(fitted, people):
    return Verifier(calibrated(fitted("nfr_eq"), people))


@pytest.fixture(scope="module")
def records(verifier, people):
    return {str(n): verifier.enroll(people.embeddings[4 * n + 1 :][:3], str(n)) for n in range(20)}


def test_it_decides_as_a_gallery_of_the_same_templates(verifier, records, people, tmp_path):
    templates = {name: verifier._seal.open(name, record) for name, record in records.items()}
    Store(tmp_path / "g", verifier.key).put([templates])
    gallery, faces = Gallery(tmp_path / "g", verifier.model), people.embeddings[:100:4]
    answers = verifier.identify(faces, records)
    assert answers == gallery.identify(faces)
    assert sum(answer.subject == str(n) for n, answer in enumerate(answers)) >= 17
    for face in faces:
        decision = verifier.verify(face, "3", memoryview(records["3"]), others=records)
        assert decision == gallery.verify(face, "3")
    assert ("3" in gallery, " 3" in gallery, "30" in gallery) == (True, True, False)
    assert "3" not in Gallery(tmp_path / "absent", verifier.model)
    assert verifier.identify(faces[0], {})[0].subject is None


def test_a_record_is_small_and_never_the_same(people):
    verifier = Verifier(nfr_jax.fit(people.embeddings, people.subjects, "nfr_eq"))
    first, second = (verifier.enroll(people.embeddings[0], "ann") for _ in range(2))
    assert (verifier.model.layout.length, len(first), first[0]) == (4096, 1057, 1)
    assert np.mean(np.frombuffer(first, "u1") == np.frombuffer(second, "u1")) < 0.03


def test_any_changed_bit_and_any_other_name_raises(verifier, records, people):
    record, face = records["0"], people.embeddings[0]
    number = int.from_bytes(record)
    for bit in [*range(0, 8 * len(record), 13), *range(8 * len(record) - 40, 8 * len(record))]:
        with pytest.raises(InputError):
            verifier.verify(face, "0", (number ^ 1 << bit).to_bytes(len(record)))
    for name, wrong in (("1", record), ("0", record[:-1]), ("0", b""), ("0", record + b"\0")):
        with refused("damaged"):
            verifier.verify(face, name, wrong)
        with refused("damaged"):
            verifier.identify(face, records | {name: wrong})
    with pytest.raises(InputError, match="bytes that enroll gave, not a str"):
        verifier.verify(face, "0", record.hex())


def test_the_gallerys_checks_apply(verifier, people):
    with refused("photos_disagree"):
        verifier.enroll(people.embeddings[[0, 4, 8]], "three")
    with refused("wrong_face_model"):
        verifier.enroll(people.embeddings[0], "ann", extractor="theirs")
    record = verifier.enroll(people.embeddings[[0, 1, 2, 40]], "Jose\u0301 ")
    assert not verifier.verify(people.embeddings[40], "José", record)


def test_records_move_to_a_rotated_model_alone(verifier, records, people, fitted, tmp_path):
    verifier.rotated().model.save(tmp_path / "m")
    new, face = (
        Verifier(nfr_jax.load(io.BytesIO((tmp_path / "m").read_bytes()))),
        people.embeddings[0],
    )
    moved = new.reseal("0", records["0"], verifier)
    assert new.verify(face, "0", moved) == verifier.verify(face, "0", records["0"])
    assert new.reseal("0", moved, verifier) == moved
    for call in (
        lambda: new.verify(face, "0", records["0"]),
        lambda: verifier.verify(face, "0", moved),
        lambda: Verifier(fitted("nfr_eq_strict")).reseal("0", records["0"], verifier),
    ):
        with refused("wrong_model"):
            call()
    with refused("damaged"):
        new.reseal("1", records["0"], verifier)
    with pytest.raises(InputError, match="stream as an .npz file"):
        nfr_jax.load(io.BytesIO(b"no model"))


def test_a_stored_record_opens():
    verifier = Verifier(nfr_jax.load(FORMATS / "2/nfr_eq.model"))
    face = np.load(FORMATS / "2/expected.npz")["faces"][2]
    assert verifier.verify(face, "zoë", (FORMATS / "records/1.record").read_bytes()).score > 0.99


@given(st.integers(0, 99), st.sampled_from([0, 1.5, 3, 4.5]))
def test_the_rise_is_the_shift_of_a_minority(verifier, seed, shift):
    crowding = dataclasses.replace(Crowding.of(verifier.model), profile={})
    scores = np.random.default_rng(seed).standard_normal((20, 500)) + shift * (np.arange(500) < 100)
    scores[:, -1] = 9  # as of a person who is enrolled twice
    rises = crowding.rises(np.ones((20, 32)), crowding.centre + crowding.spread * scores, 1e-3)
    assert rises.min() >= 0
    assert shift <= np.median(rises) / crowding.spread < shift + 0.5


def test_a_decision_looks_at_a_bounded_sample_from_all_over_the_file(tmp_path):
    store = Store(tmp_path / "g", ModelKey(b"secret"))
    store.put([{str(n): bytes(64) for n in range(5000)}])
    numbers = np.array(list(map(int, store.sample(200))))
    assert len(numbers) == 200 and numbers[:16].tolist() == list(range(4999, 4983, -1))
    assert np.histogram(numbers, 10, (0, 5000))[0].min() >= 10
    assert len(store.sample(5000)) == len(store.sample(9000)) == 5000


@pytest.mark.parametrize("face_model", ["dlib", "arcface"])
@pytest.mark.slow
def test_the_fmr_holds_among_infants_and_asian_women(face_model, real_data):
    lfw, public = (
        nfr_jax.read_embeddings(real_data / f"{name}_{face_model}128.npz")
        for name in ("lfw", "utkface")
    )
    own, others = nfr_jax.split(lfw.take(photo_numbers(lfw.subjects) < 6), (1, 1))
    verifier = Verifier(nfr_jax.fit_calibrated(own, "nfr_eq"))
    crowd = others.embeddings[photo_numbers(others.subjects) == 0][:500]
    faces = dict(groups.groups("utkface", public))
    for group in ("age 0-4", "female, asian"):
        found = groups.in_a_group(verifier, faces[f"utkface: {group}"], crowd)
        assert found["fixed"] > 0.02 and found["100"] < 0.004
        assert found["named"] < 0.02 and found["merged"] < 0.12
    rates = groups.on_lfw(verifier, others)
    assert rates["fnmr"]["everybody"]["500"] < rates["fnmr"]["everybody"]["fixed"] + 0.015
    assert rates["skipped"] < 0.04
