import contextlib
import dataclasses
import json
import os
import sqlite3
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nfr_jax
from nfr_jax import Gallery, InputError
from nfr_jax.core.vectors import unit
from nfr_jax.data import generated
from nfr_jax.data.files.embeddings import write_embeddings
from nfr_jax.gallery import thresholds
from nfr_jax.gallery.fitting import calibrate
from nfr_jax.gallery.store import FORMAT_VERSION, Store
from nfr_jax.metrics import Scores

LAUNCH = Path(__file__).parents[1] / "launch.py"
# Enrols numbered batches for ever, and prints each number once it is acknowledged.
WRITER = """
import itertools, os, sys
from pathlib import Path
from nfr_jax.gallery.store import Store
store, name, size = Store(Path(sys.argv[1]), "m"), sys.argv[2], int(sys.argv[3])
for batch in itertools.islice(itertools.count(), int(sys.argv[4])):
    store.put([[(f"{name}/{batch}/{n}", os.urandom(1024)) for n in range(size)]], False)
    print(batch, flush=True)
"""


@pytest.fixture(scope="module")
def model(fitted, people):
    calibration = calibrate(fitted("nfr_eq"), people.take(np.arange(800, 1200))) | {"fmr": 0.01}
    return dataclasses.replace(fitted("nfr_eq"), calibration=calibration, extractor="ours")


@pytest.fixture
def gallery(tmp_path, model, people):
    """Twenty people, enrolled from three of their four photos."""
    gallery, rows = Gallery(tmp_path / "faces.db", model), np.flatnonzero(np.arange(80) % 4)
    assert gallery.enroll(people.embeddings[rows], people.subjects[rows])["added"] == 20
    return gallery


@pytest.fixture
def path(gallery, tmp_path):
    return tmp_path / "faces.db"


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def writer(path, name, size, batches=10**6, first="", **settings):
    command = [sys.executable, "-c", first + WRITER, path, name, str(size), str(batches)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **settings)


def test_verify_and_identify(gallery, people):
    faces = people.embeddings[:80:4]
    assert sum(bool(gallery.verify(face, str(n))) for n, face in enumerate(faces)) >= 18
    assert sum(bool(gallery.verify(face, "19")) for face in faces[:19]) <= 2
    answers = gallery.identify(faces, top=3)
    assert sum(answer.candidates[0].subject == str(n) for n, answer in enumerate(answers)) >= 19
    assert answers[0].candidates[0].score == gallery.verify(faces[0], "0").score
    assert answers[0].threshold > gallery.threshold().value
    strangers = gallery.identify(people.embeddings[800:])
    assert np.mean([answer.subject is None for answer in strangers]) > 0.96


def test_one_good_face_does_not_carry_a_bad_one(gallery, people):
    assert gallery.verify(people.embeddings[:2], "0")
    assert not gallery.verify(people.embeddings[[0, 900]], "0")


def test_photos_are_combined_into_one_negative(gallery, people, model):
    assert gallery.verify(unit(people.embeddings[1:4]).mean(0), "0").score > 0.999
    assert len(gallery.subjects()) == 20


@pytest.mark.parametrize("method", ["nfr", "nfr_eq_strict"])
def test_the_other_negative_methods_work(method, people, tmp_path):
    options = {"epochs": 3} if method == "nfr" else {}
    model = nfr_jax.fit_calibrated(people, method, length=512, bins=5, **options)
    gallery = Gallery(tmp_path / "g", model)
    gallery.enroll(people.embeddings[::4], people.subjects[::4])
    assert gallery.verify(people.embeddings[8], "2").score == 1
    assert gallery.identify(people.embeddings[8])[0].candidates[0].subject == "2"


def test_plain_embeddings_cannot_be_stored(fitted, tmp_path):
    with pytest.raises(InputError, match="negative templates"):
        Gallery(tmp_path / "g", fitted("csn"))


def test_a_known_person_is_replaced_only_on_request(gallery, people):
    with pytest.raises(InputError, match="'3' is already enrolled"):
        gallery.enroll(people.embeddings[100:102], ["+new", "3"])
    assert "+new" not in gallery.subjects()
    counts = gallery.enroll(people.embeddings[[100, 104]], ["+new", "3"], replace=True)
    assert counts == {"added": 1, "replaced": 1}
    assert gallery.verify(people.embeddings[104], "3").score == 1


def test_a_search_sees_another_writers_change(gallery, path, model, people):
    assert gallery.identify(people.embeddings[1])[0].subject == "0"
    Gallery(path, model).remove("0")
    assert gallery.identify(people.embeddings[1])[0].subject is None


@given(
    steps=st.lists(st.tuples(st.booleans(), st.integers(0, 60), st.integers(1, 40)), max_size=8),
    size=st.sampled_from([128, 1024, 32_768]),
)
def test_old_bytes_leave_the_file_and_current_ones_stay(tmp_path_factory, steps, size):
    folder = tmp_path_factory.mktemp("slots")
    store, current, old = Store(folder / "g", "m"), {}, []
    for remove, first, count in [(False, 0, 50), *steps]:
        names = [str(n) for n in range(first, first + count)]
        names = [name for name in names[:6] if name in current] if remove else names
        old += [current.pop(name) for name in names if name in current]
        if remove:
            for name in names:
                store.remove(name)
        else:
            current |= {name: os.urandom(size) for name in names}
            store.put([[(name, current[name]) for name in names]], replace=True)
    with store.scan() as (_, _, records):
        assert dict(records) == current
    content = on_disk(folder)
    assert not any(gone[at:][:16] in content for gone in old for at in (0, size // 2, size - 16))


def test_only_negatives_reach_the_disk_whatever_the_seed(model, people, tmp_path):
    model.save(tmp_path / "model")
    write_embeddings(tmp_path / "in.npz", people.take([0]))
    home = tmp_path / "home"
    home.mkdir()
    places = {name: str(home) for name in ("HOME", "TMPDIR", "XDG_CACHE_HOME")}
    for name in "ab":
        flags = [f"--model={tmp_path}/model", f"--input={tmp_path}/in.npz", f"--gallery={name}"]
        command = [sys.executable, LAUNCH, "enroll", *flags, "--config.seed=1"]
        done = subprocess.run(
            command, cwd=home, env=os.environ | places, capture_output=True, umask=0
        )
        assert (done.stdout, done.stderr) == (b"Enrolled 1 and replaced 0.\n", b"")
        assert stat.S_IMODE((home / name).stat().st_mode) == 0o600
    assert sorted(file.name for file in home.rglob("*")) == ["a", "b"]
    assert Store(home / "a").get("0") != Store(home / "b").get("0")
    positive = model.probe(people.embeddings[0])
    for secret in (people.embeddings[0], positive, model.layout.pack(positive)):
        assert secret.tobytes()[:32] not in on_disk(home)


def test_another_model_or_extractor_is_refused(gallery, path, people):
    other = Gallery(path, nfr_jax.fit(people.embeddings, people.subjects, length=1024))
    face = people.embeddings[0]
    for call in (
        lambda: other.enroll(face, "x"),
        lambda: other.verify(face, "0"),
        lambda: other.identify(face),
    ):
        with pytest.raises(InputError, match="another model"):
            call()
    with pytest.raises(InputError, match="'theirs'.*'ours'"):
        gallery.verify(face, "0", extractor="theirs")


def test_a_newer_gallery_is_refused(gallery, path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(InputError, match="newer"):
        gallery.subjects()


@pytest.mark.parametrize("damage", ["cut", "empty", "text", "bit"])
def test_a_damaged_gallery_is_refused_and_left_alone(damage, gallery, path, people):
    whole = path.read_bytes()
    at = whole.index(Store(path).get("7"))
    flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    content = {"cut": whole[:40_000], "empty": b"", "text": b"a,b\n" * 99, "bit": flipped}[damage]
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        gallery.identify(people.embeddings[0])
    assert path.read_bytes() == content


def test_kills_lose_nothing_that_was_acknowledged(tmp_path):
    path, acknowledged, journals = tmp_path / "g", set(), 0
    for attempt in range(8):
        with writer(path, str(attempt), 3000) as process:
            lines = [process.stdout.readline()]
            while attempt % 2 and not Path(f"{path}-journal").exists():
                time.sleep(0.0005)
            time.sleep(0.002 * attempt)
            process.kill()
            acknowledged |= {f"{attempt}/{line.strip()}" for line in [*lines, *process.stdout]}
        journals += Path(f"{path}-journal").exists()
        with Store(path).scan() as (_, _, records):
            batches, sizes = np.unique(
                [name.rpartition("/")[0] for name, _ in records], return_counts=True
            )
        assert acknowledged <= set(batches)
        assert set(sizes) == {3000}
    assert journals, "no kill landed inside a transaction"


def test_a_full_disk_loses_nothing(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))"
    out, errors = writer(
        tmp_path / "g", "a", 200, first=limit, stderr=subprocess.PIPE
    ).communicate()
    assert "Nothing was changed" in errors
    assert len(Store(tmp_path / "g").subjects()) == 200 * len(out.split()) > 0


def test_two_writers_at_once_lose_nothing(tmp_path):
    processes = [writer(tmp_path / "g", name, 50, batches=20) for name in "ab"]
    assert [len(process.communicate()[0].split()) for process in processes] == [20, 20]
    with Store(tmp_path / "g").scan() as (_, _, records):
        assert len(dict(records)) == 2000


def test_the_verbs(nfr, people, tmp_path):
    names = ["007", "7", "NA", "<script>", "=1+1", "a_b%", "'); DROP TABLE people; --"]
    files = {"all": people, "probe": people.take([20]), "stranger": people.take([999])}
    files["some"] = dataclasses.replace(people.take(np.arange(28)), subjects=np.repeat(names, 4))
    for name, data in files.items():
        write_embeddings(tmp_path / f"{name}.npz", data)
    model, gallery = f"--model={tmp_path}/m", f"--gallery={tmp_path}/a?b#.db"
    given = {name: f"--input={tmp_path}/{name}.npz" for name in files}

    assert nfr("fit", given["all"], model, "--fmr=1e-4")[0] == 0
    assert "exists" in nfr("fit", given["all"], model)[2]
    assert nfr("enroll", model, gallery, given["some"])[0] == 0
    assert json.loads(nfr("list", gallery, "--json")[1]) == {"subjects": sorted(names)}
    status, out, _ = nfr("verify", model, gallery, given["probe"], "--subject=a_b%")
    assert (status, "(extrapolated)" in out) == (0, True)
    assert nfr("verify", model, gallery, given["stranger"], "--subject=a_b%")[0] == 1
    assert nfr("verify", model, gallery, given["probe"], "--subject=a%")[0] == 2
    found = json.loads(nfr("identify", model, gallery, given["probe"], "--top=2", "--json")[1])
    assert [c["subject"] for c in found["results"][0]["candidates"]][::2] == ["a_b%"]
    assert nfr("remove", gallery, "--subject=a_b%")[0] == 0
    assert ": nobody" in nfr("identify", model, gallery, given["probe"])[1]


@pytest.mark.parametrize("method", ["nfr_eq", "nfr"])
def test_extrapolated_thresholds_are_conservative_in_simulation(method):
    rng = np.random.default_rng(1)
    population = generated.made_up(rng)
    train, options = population.sample(rng, 300, 4), {"epochs": 8} if method == "nfr" else {}
    model = nfr_jax.fit(train.embeddings, train.subjects, method, 0, length=1024, **options)
    crowd = population.sample(rng, 8000, 1)
    index = model.index(model.reference(crowd.embeddings))
    counts = index.histograms(model.probe(crowd.embeddings), crowd.subjects, crowd.subjects)
    truth = Scores.of_histogram(counts[1])
    for fmr in (1e-5, 1e-6):
        ratios = []
        for _ in range(10):
            calibration = calibrate(model, population.sample(rng, 100, 2))
            threshold = thresholds.for_gallery(calibration | {"fmr": fmr})
            assert threshold.extrapolated
            ratios.append(truth.accepted(threshold.value) / truth.total / fmr)
        assert np.median(ratios) < 1


def test_the_fmr_on_unseen_lfw_people_is_the_one_asked_for(real_data):
    data = nfr_jax.read_embeddings(real_data / "lfw_dlib128.npz")
    _, first, person = np.unique(data.subjects, return_index=True, return_inverse=True)
    model, unseen = nfr_jax.fit_calibrated(data.take(person % 4 > 0)), data.take(first[::4])
    scores = model.scores(model.probe(unseen.embeddings), model.reference(unseen.embeddings))
    threshold = thresholds.for_gallery(model.calibration)
    assert not threshold.extrapolated
    assert 5e-4 < np.mean(scores[~np.eye(len(unseen), dtype=bool)] >= threshold.value) < 2e-3
