"""Presets, what a graph says about its input, and the identities of ONNX models."""

import hashlib
import shutil

import numpy as np
import pytest
import trees

import nfr_jax
from nfr_jax.data.file_or_folder import read_input
from nfr_jax.faces.settings import YUNET, extractor_config

onnx = pytest.importorskip("onnx")
pytest.importorskip("dlib")
node, value = onnx.helper.make_node, onnx.helper.make_tensor_value_info
FLOAT = onnx.TensorProto.FLOAT
SCALING = [node("Sub", ["x", "mean"], ["centred"]), node("Mul", ["centred", "gain"], ["z"])]


def write_model(path, nodes=(), side=112, inputs=(), weights=None, **options):
    """A model whose embedding is the flattened `z` of `nodes`, or else its own input."""
    weights = {"mean": 127.5, "gain": 1 / 128} | (weights or {})
    graph = onnx.helper.make_graph(
        [*nodes, node("Flatten", ["z" if nodes else "x"], ["y"])],
        "test",
        [*inputs, value("x", FLOAT, [1, 3, side, side])],
        [value("y", FLOAT, [None, None])],
        [onnx.numpy_helper.from_array(np.asarray(w, np.float32), n) for n, w in weights.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 13)]
    path.parent.mkdir(exist_ok=True)
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), path, **options)
    return path


@pytest.fixture
def photo(real_data):
    return min((real_data / "lfw/images").glob("*/*.jpg"))


@pytest.fixture
def read(real_data, photo, tmp_path, monkeypatch):
    """Embeds one photo, through the cache."""
    monkeypatch.setenv("NFR_CACHE", str(tmp_path / "cache"))
    shutil.copyfile(real_data / "models" / YUNET, tmp_path / YUNET)

    def read(weights, made_by="", **keys):
        extractor = extractor_config()
        extractor.update(weights=str(weights), url="http://127.0.0.1:0/unset")
        extractor.update(keys, landmarks=str(trees.dlib_weights()))
        return read_input(photo, extractor, cache=True, made_by=made_by)

    return read


def test_each_preset_gives_its_models_input(read, tmp_path):
    model = write_model(tmp_path / "any.onnx", side="side")

    def given(side, **keys):
        return read(model, **keys).embeddings.reshape(3, side, side)

    arcface = given(112, size=112, normalisation="none")
    wide = given(160, size=160, normalisation="none", alignment="dlib")
    assert arcface[0].mean() > arcface[2].mean() + 10  # Skin is more red than blue.
    for preset, expected in {
        "arcface": (arcface - 127.5) / 127.5,
        "SFace": arcface,
        "adaface": (arcface[::-1] - 127.5) / 127.5,
        "facenet": (wide - 127.5) / 128,
        "facenet2017": (wide - wide.mean()) / wide.std(),
    }.items():
        np.testing.assert_allclose(given(len(expected[0]), preset=preset), expected, atol=1e-5)
    np.testing.assert_allclose(given(112, preset="sface", std=(2,)), (arcface - 127.5) / 2)
    with pytest.raises(nfr_jax.InputError, match="extractor.preset or extractor.size"):
        read(model)
    with pytest.raises(nfr_jax.InputError, match="preset is for ONNX models"):
        read(trees.dlib_weights(), preset="sface")


def test_pixels_are_scaled_once(read, tmp_path):
    pixels = read(write_model(tmp_path / "plain.onnx"), preset="sface").embeddings
    inside = write_model(tmp_path / "mxnet.onnx", SCALING)
    for keys in ({}, {"preset": "arcface"}):
        np.testing.assert_allclose(read(inside, **keys).embeddings, (pixels - 127.5) / 128)
    small = write_model(tmp_path / "small.onnx", SCALING, weights={"mean": 0.5, "gain": 2})
    np.testing.assert_allclose(read(small).embeddings, 2 * (pixels / 127.5 - 1.5), atol=1e-5)


def test_training_is_switched_off(read, tmp_path):
    switch = value("phase_train", onnx.TensorProto.BOOL, [])
    nodes = [node("Where", ["phase_train", "mean", "x"], ["z"])]
    switched = read(write_model(tmp_path / "tf.onnx", nodes, inputs=[switch]))
    np.testing.assert_array_equal(
        switched.embeddings, read(write_model(tmp_path / "plain.onnx")).embeddings
    )


def test_weights_beside_the_graph_are_part_of_the_identity(read, tmp_path):
    beside = {"save_as_external_data": True, "location": "m.onnx.data", "size_threshold": 100}
    one, two = (
        write_model(
            tmp_path / str(factor) / "m.onnx",
            [node("Mul", ["x", "w"], ["z"])],
            weights={"w": np.full(112, factor)},
            **beside,
        )
        for factor in (1, 2)
    )
    assert one.read_bytes() == two.read_bytes()
    first, second = (read(model, detector=str(tmp_path)) for model in (one, two))
    assert first.extractor != second.extractor
    np.testing.assert_array_equal(2 * first.embeddings, second.embeddings)
    # Release 0.1 gave both one identity. It is still recognised, but shares no cache.
    old = old_identity(one)
    first, second = (read(model, made_by=old) for model in (one, two))
    assert first.extractor == second.extractor == old
    np.testing.assert_array_equal(2 * first.embeddings, second.embeddings)
    (tmp_path / "1/m.onnx.data").unlink()
    with pytest.raises(nfr_jax.InputError, match="m.onnx.data"):
        read(one)


def old_identity(weights):
    """As release 0.1 named an ONNX model with the default keys."""
    files = weights, trees.dlib_weights() / "shape_predictor_5_face_landmarks.dat"
    keys = (0, "", "rgb", "fixed", (127.5,) * 3, (127.5,) * 3, "arcface", 0.25)
    parts = (*(hashlib.sha256(file.read_bytes()).hexdigest() for file in files), keys)
    return f"onnx-{hashlib.sha256(repr(parts).encode()).hexdigest()[:12]}"


def test_a_stored_model_keeps_its_pipeline(read, real_data, tmp_path):
    real = real_data / "models/mobilefacenet.onnx"
    assert read(trees.dlib_weights()).extractor == "dlib-3ac6a320daf8"
    assert read(real).extractor.startswith("onnx-yunet-")
    assert read(real, detector="hog").extractor == old_identity(real) == "onnx-77f13d007c49"
    inside = write_model(tmp_path / "mxnet.onnx", SCALING)
    for weights, keys in [
        (real, {"detector": "hog"}),
        (real, {"preset": "adaface"}),
        (inside, {"detector": "hog", "normalisation": "fixed"}),  # the defaults of release 0.1
    ]:
        made = read(weights, **keys)
        later = read(weights, made_by=made.extractor)
        assert later.extractor == made.extractor != read(weights).extractor
        np.testing.assert_array_equal(later.embeddings, made.embeddings)
    assert made.extractor == old_identity(inside)


def test_yunet_downloads_once_with_a_checksum(read, real_data, tmp_path):
    model = write_model(tmp_path / "alone/m.onnx")
    trees.write(tmp_path / "site/bad" / YUNET, b"another file")
    shutil.copyfile(real_data / "models" / YUNET, tmp_path / "site" / YUNET)
    with trees.serve(tmp_path / "site") as (url, requests):
        with pytest.raises(nfr_jax.InputError, match="wrong checksum.*\n.*extractor.detector"):
            read(model, url=f"{url}/bad")
        requests.clear()
        identities = {read(model, url=url).extractor for _ in range(2)}
    assert requests == [f"/{YUNET}"]
    assert identities == {read(model, detector=str(tmp_path / YUNET)).extractor}


def test_the_rewritten_graph_is_the_same_function(real_data, monkeypatch):
    from nfr_jax.faces.onnx_graph import open_session, without_prelu

    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    weights = real_data / "models/mobilefacenet.onnx"
    rewritten = without_prelu(weights)
    assert "PRelu" not in {step.op_type for step in onnx.load_from_string(rewritten).graph.node}
    batch = {"data": np.random.default_rng(0).uniform(-1, 1, (1, 3, 112, 112)).astype(np.float32)}
    ours, truth = (open_session(model).run(None, batch)[0] for model in (rewritten, weights))
    np.testing.assert_allclose(ours, truth, atol=1e-4)
