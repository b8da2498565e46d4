"""YuNet, and finding a face whatever its size, framing and direction."""

import io
import itertools

import numpy as np
import pytest
import trees
from PIL import Image

import nfr_jax
from nfr_jax import metrics
from nfr_jax.core.vectors import unit
from nfr_jax.data.file_or_folder import read_input
from nfr_jax.faces.extract import extract
from nfr_jax.faces.settings import YUNET, extractor_config

pytest.importorskip("dlib")
pytest.importorskip("onnxruntime")


@pytest.fixture(scope="module")
def photos(real_data):
    return sorted((real_data / "lfw/images").glob("*/*.jpg"))


@pytest.fixture(scope="module")
def keys(real_data):
    """The extractor's keys for each network and detector. Nothing can be downloaded."""
    dlib, onnx = str(trees.dlib_weights()), str(real_data / "models/mobilefacenet.onnx")
    pipelines = {
        "dlib": {"weights": dlib},
        "dlib-yunet": {"weights": dlib, "detector": str(real_data / "models" / YUNET)},
        "onnx": {"weights": onnx},
        "onnx-hog": {"weights": onnx, "detector": "hog", "landmarks": dlib},
    }
    return {name: given | {"url": "http://127.0.0.1:0/unset"} for name, given in pipelines.items()}


@pytest.fixture(scope="module", params=["dlib", "onnx"])
def pipeline(request):
    return request.param


@pytest.fixture(scope="module")
def faces(keys, pipeline):
    return nfr_jax.FaceModel(**keys[pipeline])


@pytest.fixture(scope="module")
def alike(faces, photos, pipeline):
    """Whether an embedding is that of the first photo. Other photos of the person are less so."""
    plain, least = unit(faces.embed(photos[0])), {"dlib": 0.985, "onnx": 0.85}[pipeline]
    assert max(unit(faces.embed(photo)) @ plain for photo in photos[1:6]) < least
    return lambda embedding: unit(embedding) @ plain > least


def config(keys):
    extractor = extractor_config()
    extractor.update(keys, workers=2)
    return extractor


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def eer(data):
    first, second = np.triu_indices(len(data), 1)
    scores = (unit(data.embeddings) @ unit(data.embeddings).T)[first, second]
    same = data.subjects[first] == data.subjects[second]
    return metrics.eer(genuine=scores[same], impostor=scores[~same])


def published(real_data, name, images):
    truth = np.load(real_data / name)
    rows = {image: row for row, image in enumerate(truth["image"].tolist())}
    return unit(truth["embeddings"][[rows[image] for image in images]])


@pytest.mark.slow
def test_yunet_agrees_with_the_published_rows_and_is_no_worse_than_hog(keys, real_data):
    yunet, hog = (
        read_input(real_data / "lfw/images", config(keys[k])) for k in ("onnx", "onnx-hog")
    )
    assert len(yunet) == len(hog) == 320
    truth = published(real_data, "lfw_arcface128.npz", yunet.images)
    assert np.median((unit(yunet.embeddings) * truth).sum(1)) > 0.95
    assert eer(yunet) <= eer(hog)


def test_yunet_aligns_for_dlibs_network_too(keys, real_data, photos):
    faces = nfr_jax.FaceModel(**keys["dlib-yunet"])
    names = [f"{photo.parent.name}/{photo.name}" for photo in photos[::16]]
    ours = unit(np.array([faces.embed(photo) for photo in photos[::16]]))
    assert np.median((ours * published(real_data, "lfw_dlib128.npz", names)).sum(1)) > 0.985


def test_turned_heads_and_tight_crops_are_embedded(keys, real_data):
    assert len(read_input(real_data / "poses", config(keys["onnx"]))) >= 46
    assert len(read_input(real_data / "utkface/images", config(keys["onnx"]))) == 60


def test_our_reading_of_yunet_is_opencvs(real_data, photos):
    from nfr_jax.faces.yunet import YuNet

    cv2, weights = pytest.importorskip("cv2"), real_data / "models" / YUNET
    group = Image.new("RGB", (500, 250))
    for place in range(2):
        group.paste(Image.open(photos[4 * place]), (250 * place, 0))
    opencv = cv2.FaceDetectorYN.create(str(weights), "", group.size, 0.6)
    truth, ours = opencv.detect(np.asarray(group)[..., ::-1])[1], YuNet(weights).scan(group, 1)
    assert len(ours) == len(truth) == 2
    for box, row in zip(ours, truth, strict=True):
        np.testing.assert_allclose(box[:5], [*row[:2], *row[:2] + row[2:4], row[14]], atol=0.01)
        np.testing.assert_allclose(box.points, row[4:14:2] + 1j * row[5:14:2], atol=6)


@pytest.mark.parametrize("degrees", [25, 90, 180, 270])
def test_a_turned_photo_is_put_upright(faces, alike, photos, degrees):
    assert alike(faces.embed(Image.open(photos[0]).rotate(degrees, Image.Resampling.BICUBIC)))


@pytest.mark.slow
def test_no_upside_down_face_is_taken_for_a_leaning_one(keys, photos):
    faces = nfr_jax.FaceModel(**keys["onnx"], quality=False)  # two of them show sunglasses
    for photo in photos[::4]:
        upright, turned = (unit(faces.embed(Image.open(photo).rotate(a))) for a in (0, 180))
        assert upright @ turned > 0.75, photo.name


def test_a_small_face_in_a_large_frame(faces, alike, photos):
    frame = Image.new("RGB", (4032, 3024), "grey")
    frame.paste(Image.open(photos[0]), (900, 700))  # The face is about 100 pixels wide.
    assert alike(faces.embed(saved(frame, "JPEG", quality=95)))


def test_ready_crops(faces, photos):
    from nfr_jax.faces.align import FIVE_POINTS, arcface_chip
    from nfr_jax.faces.detector import Face

    # Where LFW's own alignment puts the five points, and a face's box.
    points, box = np.array([103 + 112j, 147 + 112j, 125 + 137j, 107 + 161j, 143 + 161j]), (80, 70)
    people = [Image.open(photo) for photo in photos[:40:4]]
    plain = unit(np.array([faces.embed(image) for image in people]))
    for crop in (
        lambda image: arcface_chip(Face(image, points, FIVE_POINTS, 1), 112),
        lambda image: image.crop((*box, 170, 190)).resize((160, 160)),
    ):
        nearest = [(plain @ faces.embed(crop(image))).argmax() for image in people]
        assert nearest == list(range(len(people)))


def test_heic_with_its_rotation(faces, alike, photos):
    heif = pytest.importorskip("pillow_heif")
    exif = Image.Exif()
    exif[0x0112] = 6
    heif.from_pillow(Image.open(photos[0]).rotate(90)).save(
        file := io.BytesIO(), quality=90, exif=exif.tobytes()
    )
    assert alike(faces.embed(file.getvalue()))


def test_bystanders_are_counted(keys, pipeline, alike, photos):
    files = []
    for members in ([0], [4, 0, 8], [4, 8]):
        group = Image.new("RGB", (250 * len(members), 250))
        for place, member in zip(itertools.count(0, 250), members, strict=False):
            group.paste(Image.open(photos[member]), (place, 0))
        files.append(io.BytesIO(saved(group, "PNG")))
    _, (alone, three, two) = extract(files, config(keys[pipeline]), cache=False, quality=True)
    assert (alone.bystanders, three.bystanders, two.code) == (0, 2, "several_faces")
    assert alike(np.frombuffer(three.embedding, "<f4"))
