import dataclasses
import json
import os
import re
import shutil
import stat
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import trees
from galleries import calibrated, on_disk, refused
from PIL import Image, ImageFilter

import nfr_jax
from nfr_jax import Gallery, InputError
from nfr_jax.core.vectors import unit
from nfr_jax.data import generated
from nfr_jax.data.files.embeddings import write_embeddings
from nfr_jax.gallery import thresholds
from nfr_jax.gallery.calibration import calibrate
from nfr_jax.gallery.sealing import ModelKey
from nfr_jax.gallery.store import Store
from nfr_jax.metrics import Scores

ROOT = Path(__file__).parents[1]
LAUNCH = ROOT / "launch.py"


@pytest.fixture(scope="module")
def model(fitted, people):
    return calibrated(fitted("nfr_eq"), people)


@pytest.fixture
def gallery(tmp_path, model, people):
    """Twenty people, enrolled from three of their four photos."""
    gallery, rows = Gallery(tmp_path / "faces.db", model), np.flatnonzero(np.arange(80) % 4)
    assert gallery.enroll(people.embeddings[rows], people.subjects[rows])["added"] == 20
    return gallery


@pytest.fixture
def path(gallery, tmp_path):
    return tmp_path / "faces.db"


@pytest.fixture
def files(gallery, model, people, tmp_path, monkeypatch):
    """The flags of a model and its gallery, in a folder with `probe.npz` of person 0."""
    monkeypatch.chdir(tmp_path)
    model.save("model.npz")
    write_embeddings("probe.npz", people.take([0]))
    return "--model=model.npz", "--gallery=faces.db"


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


@pytest.mark.parametrize("top", [1, 9, 50])
def test_a_search_in_blocks_finds_the_same(top, gallery, path, model, people, monkeypatch):
    monkeypatch.setattr("nfr_jax.gallery.search.BLOCK_BYTES", 32 * 256)
    gallery.enroll(people.embeddings[80:400], people.subjects[80:400])
    faces, uncached = people.embeddings[:100:3], Gallery(path, model, cache=False)
    assert uncached.identify(faces, top) == gallery.identify(faces, top)


def test_an_empty_gallery_knows_nobody(model, people, tmp_path):
    gallery, faces = Gallery(tmp_path / "g", model), people.embeddings
    gallery.enroll(faces[0], "a")
    gallery.remove("a")
    uncached = Gallery(tmp_path / "g", model, cache=False)
    assert (
        uncached.identify(faces[0])[0].candidates == gallery.identify(faces[0])[0].candidates == ()
    )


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
        assert (done.stdout, done.stderr) == (
            b"Enrolled 1 and replaced 0.\n",
            b"Read 1 face of 1 person.\n",
        )
        assert stat.S_IMODE((home / name).stat().st_mode) == 0o600
    assert sorted(file.name for file in home.rglob("*")) == ["a", "b"]
    first, second = (Store(home / name, ModelKey.of(model)).get("0") for name in "ab")
    assert first != second
    positive = model.probe(people.embeddings[0])
    for secret in (people.embeddings[0], positive, model.layout.pack(positive)):
        assert secret.tobytes()[:32] not in on_disk(home)


def test_another_model_or_extractor_is_refused(gallery, path, people):
    other = Gallery(path, nfr_jax.fit(people.embeddings, people.subjects, "nfr_eq", length=1024))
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


def test_the_verbs(nfr, people, tmp_path):
    names = ["007", "7", "NA", "<script>", "=1+1", "a_b%", "'); DROP TABLE people; --"]
    files = {"all": people, "probe": people.take([20]), "stranger": people.take([999])}
    files["some"] = dataclasses.replace(people.take(np.arange(28)), subjects=np.repeat(names, 4))
    for name, data in files.items():
        write_embeddings(tmp_path / f"{name}.npz", data)
    model, gallery = f"--model={tmp_path}/m", f"--gallery={tmp_path}/a?b#.db"
    given = {name: f"--input={tmp_path}/{name}.npz" for name in files}

    assert nfr("fit", given["all"], model, "--fmr=1e-4", "--config.method=nfr_eq")[0] == 0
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


def test_the_fmr_can_be_chosen_for_each_call(gallery, model, people, files, nfr):
    face, strict = people.embeddings[0], {**model.calibration, "fmr": 1e-6}
    assert gallery.verify(face, "0", fmr=1e-6).threshold == thresholds.for_gallery(strict).value
    wanted = thresholds.for_gallery(strict, 20).value
    assert gallery.identify(face, fmr=1e-6)[0].threshold == wanted
    flags = *files, "--input=probe.npz", "--json"
    assert json.loads(nfr("identify", *flags, "--fmr=1e-6")[1])["results"][0]["threshold"] == wanted
    usual, given = (
        json.loads(nfr("verify", *flags, "--subject=0", *fmr)[1]) for fmr in ([], ["--fmr=0.001"])
    )
    assert given["threshold"] > usual["threshold"] == gallery.threshold(fmr=0.01).value
    assert "fraction" in nfr("verify", *flags, "--subject=0", "--fmr=5")[2]


def test_a_folder_is_taken_again_after_somebody_joins(gallery, path, model, people, files, nfr):
    before = Store(path, ModelKey.of(model)).get("3")
    write_embeddings("all.npz", people.take(np.arange(84)))
    command = "enroll", *files, "--input=all.npz", "--skip-existing"
    assert nfr(*command)[1] == "Enrolled 1 and replaced 0. 20 were enrolled already.\n"
    again = json.loads(nfr(*command, "--json")[1])
    assert (again["added"], again["existing"]) == (0, 21)
    assert Store(path, ModelKey.of(model)).get("3") == before
    assert nfr(*command, "--replace")[0] == 2


def test_one_name_has_one_entry_however_it_is_spelt(gallery, people):
    apart, face = unicodedata.normalize("NFD", "José"), people.embeddings[100]
    gallery.enroll(face, apart)
    assert gallery.enroll(face, " José\u00a0", replace=True) == {"added": 0, "replaced": 1}
    assert gallery.verify(face, apart).subject == gallery.subjects()[-1] == "José"
    gallery.remove(apart + " ")
    assert gallery.identify(face)[0].subject is None


def test_a_name_that_is_not_text_is_refused(gallery, people):
    with pytest.raises(InputError, match="not UTF-8"):
        gallery.enroll(people.embeddings[100], "Jos\udce9")
    with refused("not_enrolled"):
        gallery.remove("Jos\udce9")


@pytest.mark.parametrize(
    ("args", "code"),
    [
        ("verify --input=probe.npz --subject=nobody", "not_enrolled"),
        ("enroll --input=probe.npz", "already_enrolled"),
        ("identify --input=probe.npz --gallery=absent.db", "no_gallery"),
        ("identify --input=probe.npz --gallery=probe.npz", "damaged"),
        ("identify --input=probe.npz --top=many", "bad_input"),
        ("rotate --output=probe.npz", "exists"),
    ],
)
def test_errors_are_json_with_a_code(args, code, files, nfr):
    verb, *flags = args.split()
    status, out, errors = nfr(verb, *files, *flags, "--json")
    assert (status, json.loads(out)) == (
        2,
        {"error": errors.partition("Error: ")[2][:-1], "code": code},
    )


def test_faces_that_were_passed_over_are_reported(people, files, nfr, monkeypatch):
    seen = {"images": np.array(["a.jpg"]), "bystanders": (("a.jpg", 2),)}
    data = dataclasses.replace(people.take([0]), has_identities=False, **seen)
    monkeypatch.setattr("nfr_jax.cli.verbs.recognise.read", lambda *_, **__: data)
    for command in (["verify", "--subject=0"], ["identify"]):
        assert "2 other faces were passed over" in nfr(*command, *files, "--input=a.jpg")[1]
        result = json.loads(nfr(*command, *files, "--input=a.jpg", "--json")[1])
        assert result["bystanders"] == {"a.jpg": 2}
    assert "who is who" in nfr("enroll", *files, "--input=a.jpg", "--replace")[2]


@pytest.mark.parametrize("target", ["model.npz", "faces.db", "probe.npz", "link.npz"])
@pytest.mark.parametrize(
    "command",
    [
        "embed --input=probe.npz",
        "export --input=probe.npz --model=other",
        "rotate --model=other --gallery=faces.db",
    ],
)
def test_no_output_destroys_a_model_a_gallery_or_the_input(command, target, files, model, nfr):
    model.save("other")
    Path("link.npz").symlink_to("faces.db")
    before = on_disk(Path())
    assert nfr(*command.split(), f"--output={target}")[0] == 2
    assert on_disk(Path()) == before


def test_no_fit_or_report_replaces_what_it_reads(files, nfr, monkeypatch):
    for name in ("probe.npz", "faces.db"):
        status, out, _ = nfr("fit", "--input=probe.npz", f"--model={name}", "--replace", "--json")
        assert (status, json.loads(out)["code"]) == (2, "exists")

    Path("run").mkdir()
    shutil.copy("probe.npz", "run/results.json")
    flags = "--config=demo", "--config.data.labels=run/results.json", "--workdir=run"
    assert "is an input" in nfr(*flags)[2]


def test_no_writer_destroys_a_model_or_a_gallery(files, gallery, model, people, nfr):
    before, few = on_disk(Path()), people.take(np.arange(8))
    for write in (
        lambda: model.save("faces.db"),
        lambda: model.save("faces.db-journal"),
        lambda: write_embeddings("model.npz", few),
        lambda: nfr_jax.export_scores(model, few, "faces.db"),
        lambda: gallery.backup("model.npz"),
        lambda: gallery.backup("faces.db"),
    ):
        with refused("exists"):
            write()
    assert nfr("enroll", files[0], "--gallery=model.npz", "--input=probe.npz")[0] == 2
    assert on_disk(Path()) == before
    model.save("model.npz")


def test_backup_rotate_and_restore(files, gallery, people, nfr):
    def verify(model):
        flags = f"--model={model}", files[1], "--input=probe.npz", "--subject=0", "--json"
        return json.loads(nfr("verify", *flags)[1])

    gallery.remove("5")
    before = verify("model.npz")
    assert nfr("backup", files[1], "--output=old/copy.db")[1].startswith("Copied 19 people")
    assert stat.S_IMODE(Path("old/copy.db").stat().st_mode) == 0o600
    for _ in range(2):  # the second finds the work done
        assert nfr("rotate", *files, "--output=new.npz")[0] == 0
    assert verify("new.npz") == before
    assert verify("model.npz")["code"] == "wrong_model"
    with refused("wrong_model"):
        gallery.identify(people.embeddings[0])
    assert "exists" in nfr("rotate", "--model=new.npz", files[1], "--output=model.npz")[2]
    assert nfr("rotate", *files, "--output=third.npz")[0] == 2
    assert not Path("third.npz").exists()
    shutil.copyfile("old/copy.db", "faces.db")
    assert verify("model.npz") == before


def test_the_documented_service_and_upkeep(real_data, nfr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("weights").symlink_to(trees.dlib_weights())
    data = nfr_jax.read_embeddings(real_data / "lfw_dlib128.npz").take(np.arange(3000))
    data = dataclasses.replace(data, extractor=nfr_jax.FaceModel("weights").identity)
    nfr_jax.fit_calibrated(data, "nfr_eq").save("model.npz")
    *_, person, other, _ = sorted((real_data / "lfw/images").iterdir())
    live, *enrolled = sorted(person.iterdir())
    for photo in enrolled:
        trees.write(Path("staff/person_1", photo.name), photo.read_bytes())
    page, names = (ROOT / "docs/gallery.md").read_text("utf-8"), {}
    exec("".join(re.findall("```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["decision"].match and names["answer"].subject == "ann"
    blurred = Image.open(live).filter(ImageFilter.GaussianBlur(6))
    photos = [enrolled[0].read_bytes(), min(other.iterdir()), Image.new("RGB", (99, 99)), blurred]
    with ThreadPoolExecutor(4) as pool:
        answers = [answer[:9] for answer in pool.map(names["log_in"], photos, ["person_1"] * 4)]
    assert answers == ["welcome", "no match", "try again", "try again"]
    for line in re.findall("```sh\n(.*?)```", page, re.DOTALL)[0].splitlines():
        assert nfr(*line.split()[1:])[0] == 0
    assert Gallery("restored.db", names["model"]).subjects() == ["person_1"]


def test_a_service_account_with_nothing_writable_and_an_ascii_terminal(files, gallery, people):
    gallery.enroll(people.embeddings[100], "李")
    write_embeddings("probe.npz", people.take([100]))
    package = shutil.copytree(ROOT / "nfr_jax", "nfr_jax", ignore=lambda *_: ["__pycache__"])
    shutil.copytree(ROOT / "configs", "configs")
    # Not even root can make a folder where a file is.
    for name in ("home", f"{package}/matching/__pycache__"):
        Path(name).touch()
    kept = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    settings = {"HOME": str(Path("home").absolute()), "PYTHONIOENCODING": "ascii"}
    command = [sys.executable, shutil.copy(LAUNCH, "."), "identify", *files, "--input=probe.npz"]
    done = subprocess.run(command, env=kept | settings, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "Read 1 face of 1 person.\n")
    assert done.stdout.startswith("row 1: \\u674e\n")


def test_a_fork_works_before_first_use_and_fails_at_once_after(files):
    script = """
import os, signal, nfr_jax
gallery = nfr_jax.Gallery("faces.db", nfr_jax.load("model.npz"))
face = nfr_jax.read_embeddings("probe.npz").embeddings
for _ in range(2):
    if not os.fork():
        signal.alarm(100)
        try:
            print(len(gallery.subjects()), gallery.verify(face, "0").match, flush=True)
        except nfr_jax.InputError as error:
            print(error.code, flush=True)
        os._exit(0)
    os.wait()
    gallery.verify(face, "0")
"""
    settings = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True)
    assert done.stdout.split() == [b"20", b"True", b"forked"]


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
    model = nfr_jax.fit_calibrated(data.take(person % 4 > 0), steps=200)
    unseen = data.take(first[::4])
    scores = model.scores(model.probe(unseen.embeddings), model.reference(unseen.embeddings))
    threshold = thresholds.for_gallery(model.calibration)
    assert not threshold.extrapolated
    assert 5e-4 < np.mean(scores[~np.eye(len(unseen), dtype=bool)] >= threshold.value) < 2e-3
