"""Masks and sunglasses, and the verdicts that `nfr embed` keeps."""

import contextlib
import io
import json
import sys

import numpy as np
import pytest
import trees
from galleries import refused
from PIL import Image, ImageFilter

import nfr_jax
from benchmarks.coverings import COVERINGS, covered
from nfr_jax.faces.decode import Photo
from nfr_jax.faces.search import find_face
from nfr_jax.faces.yunet import YuNet


@pytest.fixture(scope="module")
def files(real_data):
    return real_data / "models/mobilefacenet.onnx", next(real_data.glob("models/*yunet*"))


@pytest.fixture(scope="module")
def faces(files):
    return nfr_jax.FaceModel(files[0], detector=str(files[1]))


@pytest.fixture(scope="module")
def photos(real_data, files):
    images = [Image.open(path) for path in sorted(real_data.glob("lfw/images/*/*.jpg"))[1::16]]
    detector = YuNet(files[1])
    return [(image, find_face(Photo(image), detector)[0].points) for image in images]


def faults(faces, images):
    for image in images:
        try:
            faces.embed(image)
            yield ""
        except nfr_jax.InputError as error:
            yield str(error)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (n % 3 > 0))
        for n, name in enumerate(COVERINGS)
    ],
)
def test_a_covered_face_is_refused_with_the_reason(name, faces, photos):
    found = list(faults(faces, (covered(*photo, name) for photo in photos)))
    assert found.count("") <= 3
    assert sum(name.split(",")[0] in fault for fault in found) >= 12


@pytest.mark.slow
def test_bare_faces_with_glasses_and_beards_pass(faces, real_data):
    found = list(faults(faces, sorted(real_data.glob("lfw/images/*/*.jpg"))))
    assert found.count("") >= len(found) - 4  # three of them wear sunglasses


def test_a_row_from_a_poor_photo_is_treated_as_the_photo(photos, files, real_data, nfr, tmp_path):
    def run(verb, source, *flags):
        common = [f"--model={tmp_path}/m", f"--gallery={tmp_path}/{source}.db", *extractor]
        return json.loads(nfr(verb, f"--input={tmp_path}/{source}", *common, *flags, "--json")[1])

    extractor = [
        f"--config.extractor.{k}={v}" for k, v in zip(("weights", "detector"), files, strict=True)
    ]
    lfw = nfr_jax.read_embeddings(real_data / "lfw_arcface128.npz").take(np.arange(900))
    nfr_jax.fit_calibrated(lfw, "nfr_eq", length=512).save(tmp_path / "m")
    images = {
        "all/ann/good": photos[0][0],
        "all/bob/mask": covered(*photos[1], "mask, green, round"),
        "all/cy/blur": photos[2][0].filter(ImageFilter.GaussianBlur(4)),
        "poor/bob/mask": covered(*photos[1], "mask, green, round"),
    }
    for name, image in images.items():
        trees.write(tmp_path / f"{name}.png", b"")
        image.save(tmp_path / f"{name}.png")
    for name in ("all", "poor"):
        nfr("embed", f"--input={tmp_path}/{name}", f"--output={tmp_path}/{name}.npz", *extractor)
    kept = nfr_jax.read_embeddings(tmp_path / "all.npz")
    assert (len(kept), len(kept.without_poor_photos()), kept.attributes) == (3, 1, {})
    enrolled = run("enroll", "all.npz")
    assert enrolled == run("enroll", "all") and len(enrolled["failures"]) == 2
    assert len(run("identify", "all.npz")["results"]) == 1
    for verb in (["enroll"], ["identify"], ["verify", "--subject=ann"]):
        from_rows, from_photos = (
            run(verb[0], source, *verb[1:]) for source in ("poor.npz", "poor")
        )
        assert from_rows == from_photos and from_rows["code"] == "poor_quality"


def test_a_file_object_is_read_and_a_data_url_is_not_quoted(faces, real_data):
    path = min(real_data.glob("lfw/images/*/*.jpg"))
    np.testing.assert_array_equal(faces.embed(io.BytesIO(path.read_bytes())), faces.embed(path))
    with contextlib.closing(io.StringIO("text")) as text, refused("unreadable", "binary"):
        faces.embed(text)
    with refused("unreadable", "^.{20,120}$"):
        faces.embed("data:image/jpeg;base64," + "A" * 100_000)


def test_heic_without_its_extra_names_the_extra(faces, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with refused("unreadable", r"\[heic\]"):
        faces.embed(b"\0\0\0\x18ftypheic" + bytes(200))
