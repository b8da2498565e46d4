"""`FaceModel` as a service uses it, and its quality checks."""

import os
import runpy
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import trees
from PIL import Image

import nfr_jax
from nfr_jax.data.file_or_folder import read_input
from nfr_jax.faces.settings import extractor_config

pytest.importorskip("dlib")
pytest.importorskip("onnxruntime")

ROOT = Path(__file__).parents[1]
UNSET = "http://127.0.0.1:0/unset"


@pytest.fixture(scope="module")
def photos(real_data):
    return sorted((real_data / "lfw/images").glob("*/*.jpg"))


@pytest.fixture(scope="module")
def weights(real_data):
    return {"dlib": trees.dlib_weights(), "onnx": real_data / "models/mobilefacenet.onnx"}


@pytest.fixture(scope="module")
def models(weights):
    return {name: nfr_jax.FaceModel(path, url=UNSET) for name, path in weights.items()}


@pytest.fixture(scope="module")
def bench():
    return runpy.run_path(str(ROOT / "benchmarks/poor_photos.py"))


def refusal(faces, photo):
    with pytest.raises(nfr_jax.InputError) as caught:
        faces.embed(photo)
    return caught.value.code, str(caught.value)


@pytest.mark.parametrize("name", ["dlib", "onnx"])
def test_every_form_of_a_photo_gives_what_the_verbs_get(name, models, weights, photos):
    extractor = extractor_config()
    extractor.update(weights=str(weights[name]), url=UNSET)
    data, image = read_input(photos[0], extractor), Image.open(photos[0])
    assert models[name].identity == data.extractor
    for form in (photos[0], str(photos[0]), photos[0].read_bytes(), image, np.asarray(image)):
        np.testing.assert_array_equal(models[name].embed(form), data.embeddings[0])


def test_bad_photos_and_keys(models, weights, tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    os.truncate(trees.write(tmp_path / "huge.jpg", b""), 8 * 2**30)
    for photo, code, words in [
        (tmp_path / "pipe.jpg", "unreadable", "pipe.jpg is not a file"),
        (tmp_path / "huge.jpg", "unreadable", "huge.jpg is over 512 MiB"),
        (tmp_path / "absent.jpg", "unreadable", "does not exist"),
        (b"text", "unreadable", "not an image"),
        (np.zeros((0, 9, 3), np.uint8), "unreadable", "no pixels"),
        (np.zeros((9, 9, 3)), "unreadable", "float64"),
        (np.zeros((3, 9, 9), np.uint8), "unreadable", "(3, 9, 9)"),
        (None, "unreadable", "NoneType"),
        (Image.new("RGB", (1, 900)), "no_face", "no face"),
        (Image.new("RGB", (300, 300), "tan"), "no_face", "no face"),
    ]:
        for faces in models.values():
            found, message = refusal(faces, photo)
            assert found == code and words in message
    for keys, words in [
        ({"detecter": "hog"}, "Did you mean 'detector'"),
        ({"size": "large"}, "size must be of type int"),
        ({"preset": "arkface"}, "Did you mean 'arcface'"),
        ({"detector": weights["onnx"]}, "is not the YuNet detector"),
        ({"made_by": "onnx-yunet-0123456789ab"}, "not 'onnx-yunet-0123456789ab'"),
    ]:
        with pytest.raises(nfr_jax.InputError, match=words):
            nfr_jax.FaceModel(weights["onnx"], url=UNSET, **keys)


@pytest.mark.parametrize("name", ["dlib", "onnx"])
def test_threads_share_a_model(name, models, photos):
    from threadpoolctl import threadpool_info

    before = list(warnings.filters), threadpool_info()
    alone = [models[name].embed(photo) for photo in photos[:8]]
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(list(pool.map(models[name].embed, photos[:8] * 3)), alone * 3)
    assert (warnings.filters, threadpool_info()) == before


SERVICE = """
import os, signal, sys, threading
import nfr_jax

weights, photo, *absent = sys.argv[1:]
sys.modules.update(dict.fromkeys(absent))
faces = nfr_jax.FaceModel(weights, url="http://127.0.0.1:0/unset")
first, done = faces.embed(photo), threading.Event()

def work():
    while not done.is_set():
        faces.embed(photo)

threading.Thread(target=work).start()
if not (child := os.fork()):
    signal.alarm(100)
    os._exit(int((faces.embed(photo) != first).any()))
print(os.waitpid(child, 0)[1])
done.set()
"""


@pytest.mark.parametrize(("name", "absent"), [("dlib", "onnxruntime"), ("onnx", "dlib")])
def test_a_busy_service_without_a_home_forks(name, absent, weights, photos, tmp_path):
    blocked = str(trees.write(tmp_path / "file", "") / "home")  # Not even root can make it.
    homeless = os.environ | dict.fromkeys(("HOME", "NFR_CACHE", "XDG_CACHE_HOME"), blocked)
    command = [sys.executable, "-c", SERVICE, weights[name], photos[0], absent]
    run = subprocess.run(command, capture_output=True, text=True, env=homeless, timeout=200)
    assert run.stdout == "0\n", run.stderr


@pytest.mark.parametrize(
    ("kind", "strength", "words"),
    [
        ("blur", 3, "too blurred"),
        ("motion", 13, "too blurred"),
        ("enlarged", 40, "too blurred"),
        ("blur+noise", 3, "too blurred"),
        ("brightness", 0.15, "too dark"),
        ("brightness", 4.5, "overexposed"),
        ("contrast", 0.18, "too little contrast"),
        ("noise", 30, "too noisy"),
        ("jpeg", 4, "too blocky"),
        ("pixelated", 60, "too blocky"),
        ("small", 56, "too small"),
    ],
)
def test_a_poor_photo_is_refused_with_its_reason(kind, strength, words, models, bench, photos):
    poor = bench["DAMAGE"][kind][0](Image.open(photos[0]), strength)
    for faces in models.values():
        code, message = refusal(faces, poor)
        assert code == "poor_quality" and words in message


def test_only_those_who_ask_lose_poor_photos(weights, bench, photos, tmp_path):
    extractor = extractor_config()
    extractor.update(weights=str(weights["onnx"]), url=UNSET)
    for radius in (0, 4):
        bench["blur"](Image.open(photos[0]), radius).save(tmp_path / f"{radius}.png")
    for quality in (False, True, False):  # The cache must not mix them up.
        data = read_input(tmp_path, extractor, cache=True, quality=quality)
        assert [image for image, _ in data.failures] == ["4.png"] * quality
    assert nfr_jax.FaceModel(weights["onnx"], quality=False).embed(tmp_path / "4.png").any()


@pytest.mark.slow
def test_accepted_photos_seldom_match_strangers(models, bench, photos, real_data):
    model = bench["fit_without"](real_data / "lfw_arcface128.npz", photos)

    def outcome(kind, strength, faces=models["onnx"], paths=photos):
        damaged = (bench["DAMAGE"][kind][0](Image.open(path), strength) for path in paths)
        rows, subjects = bench["accepted"](faces, damaged, [path.parent.name for path in paths])
        wrong, total = bench["false_matches"](model, rows, subjects)[0]
        return len(rows) / len(paths), wrong / total

    passed, rate = outcome("none", 0)
    assert passed >= 0.99 and rate < 0.005
    # At these strengths many photos still pass, and so the rate can be measured.
    for kind, strength in (("enlarged", 60), ("jpeg", 8)):
        passed, rate = outcome(kind, strength, paths=photos[::2])
        assert passed > 0.4 and rate < 0.005, kind
    unchecked = nfr_jax.FaceModel(real_data / "models/mobilefacenet.onnx", quality=False)
    assert outcome("blur", 6, unchecked, photos[::16])[1] > 0.1


def test_the_example_in_the_docs_runs(weights, photos, real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in weights["onnx"].parent.iterdir():
        Path(file.name.replace("mobilefacenet", "arcface")).symlink_to(file)
    Path("ann.jpg").symlink_to(photos[0])
    page, names = (ROOT / "docs/faces.md").read_text("utf-8"), {}
    exec(page.split("```python\n")[1].split("```")[0], names)
    assert names["embedding"].shape == (128,)
