import bz2
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import trees
from PIL import Image, ImageOps

from nfr_jax.common.errors import InputError
from nfr_jax.data.file_or_folder import read_input
from nfr_jax.faces import settings

dlib = pytest.importorskip("dlib")


@pytest.fixture
def extractor(tmp_path, monkeypatch):
    return trees.make_config(tmp_path / "cache", monkeypatch).extractor


@pytest.fixture(scope="module")
def photos(real_data):
    return sorted((real_data / "lfw/images").glob("*/*.jpg"))


@pytest.fixture
def embedded(monkeypatch):
    """Collects the images that this process embeds."""
    from nfr_jax.faces import pipeline

    contents, photo = [], pipeline.Photo
    monkeypatch.setattr(pipeline, "Photo", lambda data: contents.append(data) or photo(data))
    return contents


def cosine(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def landmarks(pixels, model=settings.LANDMARKS):
    predict = dlib.shape_predictor(str(trees.dlib_weights() / model))
    return predict(pixels, dlib.get_frontal_face_detector()(pixels)[0])


def test_a_script_with_jax_and_no_main_guard_gets_the_published_rows(
    extractor, real_data, tmp_path
):
    script = trees.write(
        tmp_path / "script.py",
        "import sys, jax\n"
        "from nfr_jax.data.file_or_folder import read_input\n"
        "from nfr_jax.data.files.embeddings import write_embeddings\n"
        "from nfr_jax.faces.settings import extractor_config\n"
        "print(jax.numpy.ones(2).sum())\n"
        "extractor = extractor_config()\n"
        "extractor.update(weights=sys.argv[1], workers=2)\n"
        "write_embeddings(sys.argv[3], read_input(sys.argv[2], extractor))\n",
    )
    command = [script, extractor.weights, real_data / "lfw/images", tmp_path / "faces.npz"]
    run = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "2.0\n") and "Warning" not in run.stderr
    ours, truth = np.load(tmp_path / "faces.npz"), np.load(real_data / "lfw_dlib128.npz")
    rows = list(map(truth["image"].tolist().index, ours["image"]))
    assert len(rows) == 320 and (ours["subject"] == truth["subject"][rows]).all()
    assert cosine(ours["embeddings"], truth["embeddings"][rows]).min() > 0.99
    assert not (tmp_path / "cache").exists()


def test_the_network_equals_dlibs_own(extractor):
    from nfr_jax.faces.resnet import ResNet

    weights = trees.dlib_weights() / settings.NETWORK
    chip = np.random.default_rng(0).integers(256, size=(150, 150, 3), dtype=np.uint8)
    expected = dlib.face_recognition_model_v1(str(weights)).compute_face_descriptor(chip)
    np.testing.assert_allclose(ResNet(weights)(chip), expected, atol=1e-5)


def test_odd_photos_are_embedded_or_listed(extractor, photos, tmp_path):
    folder = tmp_path / "ann"
    trees.write(folder / ".DS_Store", b"\0")
    trees.write(folder / "._plain.jpg", b"\0")
    trees.write(folder / "text.jpg", "hello")
    trees.write(folder / "cut.jpg", photos[0].read_bytes()[:2000])
    trees.write(folder / os.fsdecode(b"caf\xe9.JPG"), photos[0].read_bytes())
    (folder / "gone.png").symlink_to(tmp_path / "absent")
    photo, other = Image.open(photos[0]), Image.open(photos[4])
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    photo.rotate(90).save(folder / "turned.jpg", exif=exif, quality=95)
    photo.convert("L").save(folder / "grey.png")
    photo.convert("RGBA").save(folder / "alpha.png")
    photo.convert("CMYK").save(folder / "cmyk.jpg", quality=95)
    Image.fromarray(np.asarray(photo.convert("L"), np.uint16) * 257).save(folder / "deep.png")
    photo.resize((5000, 5000)).save(folder / "huge.jpg")
    photo.resize((110, 110)).save(folder / "small.png")
    Image.new("RGB", (1, 1)).save(folder / "blank.png")
    for name, faces in {
        "aside": [photo, None],
        "pair": [other, photo],
        "trio": [other, photo, other],
    }.items():
        group = Image.new("RGB", (250 * len(faces), 250))
        for place, face in enumerate(faces):
            group.paste(face or 0, (250 * place, 0, 250 * place + 250, 250))
        group.save(folder / f"{name}.png")

    data = read_input(folder, extractor)
    assert dict(data.failures) == {
        "blank.png": "shows no face that the detector finds",
        "cut.jpg": dict(data.failures)["cut.jpg"],
        "gone.png": "cannot be read: No such file or directory",
        "pair.png": "shows 2 faces and no clear main one; crop it to one",
        "text.jpg": "is not an image in a known format, such as JPEG or PNG",
    }
    assert "truncated" in dict(data.failures)["cut.jpg"]
    assert data.subjects.tolist() == ["ann"] * 10
    plain, stranger = (read_input(path, extractor).embeddings for path in (photos[0], photos[4]))
    assert np.linalg.norm(data.embeddings - plain, axis=1).max() < 0.3
    assert np.linalg.norm(data.embeddings - stranger, axis=1).min() > 0.6
    with pytest.raises(InputError, match="pair.png: shows 2 faces"):
        read_input(folder / "pair.png", extractor)


@pytest.mark.parametrize(
    ("faces", "main"),
    [
        ([(0, 30)], 0),
        ([(0, 30), (40, 20)], 1),  # the one at the centre, though smaller
        ([(0, 40), (70, 10)], 0),  # none at the centre, but one dwarfs the other
        ([(0, 40), (45, 10)], None),
        ([(0, 30), (70, 30)], None),
        ([(30, 30), (40, 30)], None),
    ],
)
def test_choosing_among_faces(faces, main):
    from nfr_jax.faces.search import Box, UnusableImage, choose

    boxes = [Box(left, 0, left + width, 20) for left, width in faces]
    if main is None:
        with pytest.raises(UnusableImage):
            choose(boxes, 50 + 10j)
    else:
        assert choose(boxes, 50 + 10j) == boxes[main]


def test_a_bystander_is_not_taken_for_a_centred_person(extractor, photos, tmp_path, monkeypatch):
    from nfr_jax.data.selection import load_dataset

    config = trees.make_config(tmp_path / "cache", monkeypatch)
    path = trees.write(tmp_path / "lfw/Ann/Ann_0001.jpg", b"")
    ImageOps.expand(Image.open(photos[0]), (0, 0, 250, 0)).save(path)
    config.data.update(source="lfw", path=str(tmp_path / "lfw"))
    with pytest.raises(InputError, match="no face at its centre"):
        load_dataset(config)


def test_subjects_come_from_folders_or_a_table(extractor, photos, tmp_path):
    for name in ("007/a.jpg", "7/b.jpg", "7/old/c.jpg"):
        trees.write(tmp_path / "photos" / name, photos[0].read_bytes())
    assert read_input(tmp_path / "photos/007/a.jpg", extractor).subjects.tolist() == ["007"]
    data = read_input(tmp_path / "photos", extractor)
    assert (data.subjects.tolist(), data.failures[0][0]) == (["007", "7"], "7/old/c.jpg")
    assert len(read_input(tmp_path / "photos", extractor, need_subjects=False)) == 3
    table = trees.write(tmp_path / "labels.csv", "image,subject\nc.jpg,x\n")
    assert read_input(tmp_path / "photos", extractor, labels=table).subjects.tolist()[2] == "x"
    assert not (tmp_path / "cache").exists()


def test_a_killed_run_resumes(extractor, photos, tmp_path, embedded):
    for photo in photos[:20]:
        trees.write(tmp_path / "ann" / photo.name, photo.read_bytes())
    script = (
        "import os, sys\n"
        "from nfr_jax.data.file_or_folder import read_input\n"
        "from nfr_jax.faces import pipeline\n"
        "from nfr_jax.faces.settings import extractor_config\n"
        "photo, lives = pipeline.Photo, iter(range(18, -1, -1))\n"
        "pipeline.Photo = lambda data: photo(data) if next(lives) else os.kill(os.getpid(), 9)\n"
        "extractor = extractor_config()\n"
        "extractor.weights = sys.argv[1]\n"
        "read_input(sys.argv[2], extractor, cache=True)\n"
    )
    run = subprocess.run([sys.executable, "-c", script, extractor.weights, tmp_path / "ann"])
    assert run.returncode == -signal.SIGKILL
    resumed = read_input(tmp_path / "ann", extractor, cache=True)
    assert len(embedded) == 4
    (tmp_path / "ann").rename(tmp_path / "bea")
    assert len(read_input(tmp_path / "bea", extractor, cache=True)) == 20 and len(embedded) == 4
    fresh = read_input(tmp_path / "bea", extractor)
    np.testing.assert_array_equal(resumed.embeddings, fresh.embeddings)


def test_weights_download_once_with_a_checksum(extractor, photos, tmp_path):
    local = read_input(photos[0], extractor)
    packed = bz2.compress((trees.dlib_weights() / settings.LANDMARKS).read_bytes(), 1)
    trees.write(tmp_path / "site" / f"{settings.LANDMARKS}.bz2", packed)
    trees.write(tmp_path / "site" / f"{settings.NETWORK}.bz2", bz2.compress(b"other weights"))
    downloads = tmp_path / "cache/downloads"
    with trees.serve(tmp_path / "site") as (url, requests):
        extractor.update(weights="", url=url)
        with pytest.raises(InputError, match="wrong checksum.*\n.*extractor.weights"):
            read_input(photos[0], extractor)
        assert not list(downloads.iterdir())
        (downloads / settings.NETWORK).symlink_to(trees.dlib_weights() / settings.NETWORK)
        requests.clear()
        identities = {read_input(photos[0], extractor).extractor for _ in range(2)}
    assert requests == [f"/{settings.LANDMARKS}.bz2"] and identities == {local.extractor}


def test_unusable_weights_and_a_missing_extra(extractor, photos, tmp_path, monkeypatch):
    extractor.landmarks = extractor.weights
    for weights, message in [
        (tmp_path / "absent", "does not exist"),
        (tmp_path, f"has no {settings.NETWORK}"),
        (trees.write(tmp_path / "x.dat", "text"), "another network"),
        (trees.write(tmp_path / "x.onnx", "text"), "as an ONNX model"),
    ]:
        extractor.weights = str(weights)
        with pytest.raises(InputError, match=message):
            read_input(photos[0], extractor)
    extractor.weights = extractor.landmarks
    monkeypatch.setitem(sys.modules, "dlib", None)
    with pytest.raises(InputError, match=r"install .*\[faces\]"):
        read_input(photos[0], extractor)


def flattening_model(path, shape):
    """An ONNX model whose embedding is its input, which shows what a real one would be given."""
    onnx = pytest.importorskip("onnx")
    make = onnx.helper
    given = make.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
    flat = make.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None, None])
    graph = make.make_graph([make.make_node("Flatten", ["x"], ["y"])], "flat", [given], [flat])
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8), path)
    return {"weights": str(path), "landmarks": str(trees.dlib_weights()), "detector": "hog"}


def test_an_onnx_model_gets_the_input_that_the_config_describes(extractor, photos, tmp_path):
    pixels = np.asarray(Image.open(photos[0]))
    chip = dlib.get_face_chip(pixels, landmarks(pixels), 32, 0.25).astype(float)
    extractor.update(flattening_model(tmp_path / "first.onnx", ["n", 3, 32, 32]), alignment="dlib")
    extractor.update(channels="bgr", mean=(1, 2, 3), std=(2,))
    first = read_input(photos[0], extractor, cache=True)
    expected = ((chip[..., ::-1] - (1, 2, 3)) / 2).transpose(2, 0, 1)
    np.testing.assert_allclose(first.embeddings[0], expected.ravel())
    extractor.normalisation = "none"
    raw = read_input(photos[0], extractor, cache=True)
    assert raw.extractor != first.extractor and raw.embeddings.sum() == chip.sum()
    extractor.size = 40
    with pytest.raises(InputError, match=r"give \[1, 3, 40, 40\]"):
        read_input(photos[0], extractor)
    extractor.update(flattening_model(tmp_path / "last.onnx", [1, "h", "w", 3]))
    extractor.update(size=32, channels="rgb", normalisation="image")
    whitened = (chip - chip.mean()) / chip.std()
    np.testing.assert_allclose(
        read_input(photos[0], extractor).embeddings[0], whitened.ravel(), atol=1e-5
    )


def test_arcface_alignment_puts_eyes_and_mouth_on_its_template(extractor, photos, tmp_path):
    extractor.update(flattening_model(tmp_path / "m.onnx", [1, 112, 112, 3]), normalisation="none")
    for photo in photos[::32]:
        tilted = Image.open(photo).resize((750, 750)).rotate(12)
        tilted.save(trees.write(tmp_path / "ann" / photo.name, b""))
    chips = read_input(tmp_path / "ann", extractor).embeddings.reshape(-1, 112, 112, 3)
    # The judge is another model, which marks the mouth too.
    judge = dlib.shape_predictor(
        str(trees.dlib_weights() / "shape_predictor_68_face_landmarks.dat")
    )
    shapes = [judge(chip.astype(np.uint8), dlib.rectangle(12, 26, 100, 112)) for chip in chips]
    marks = np.median([[(point.x, point.y) for point in s.parts()] for s in shapes], axis=0)
    found = [marks[36:42].mean(0), marks[42:48].mean(0), marks[30], marks[[48, 54]].mean(0)]
    np.testing.assert_allclose(
        found, [(38.3, 51.7), (73.5, 51.5), (56, 71.7), (56.1, 92.3)], atol=3
    )
