"""Checks the `extractor` configuration, finds its files, and computes the extractor's identity.

An *extractor* is a face detector, an embedding network and their settings. Its *identity* is a name
hashed from those, which is stored with embeddings and models so that they are not mixed up.
"""

import dataclasses
import hashlib
import importlib.util
import re
from pathlib import Path

from ml_collections import ConfigDict

from nfr_jax.common.downloads import download, file_digest
from nfr_jax.common.errors import InputError, reading
from nfr_jax.faces.onnx_input import PRESETS, OnnxInput, onnx_input

NETWORK = "dlib_face_recognition_resnet_model_v1.dat"
LANDMARKS = "shape_predictor_5_face_landmarks.dat"
YUNET = "face_detection_yunet_2023mar.onnx"
_SHA256 = {
    NETWORK: "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
    LANDMARKS: "c4b1e9804792707d3a405c2c16a80a20269e6675021f64a41d30fffafbc41888",
    YUNET: "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
}
_DLIB_URL = "https://github.com/davisking/dlib-models/raw/master"
_YUNET_URL = "https://github.com/opencv/opencv_zoo/raw/main/models/face_detection_yunet"
_IDENTITY = re.compile(r"(?:dlib|onnx)-(yunet-)?[0-9a-f]{12}")


def extractor_config() -> ConfigDict:
    """The default `extractor` section, which says how an image becomes an embedding."""
    return ConfigDict(
        {
            "weights": "",  # a folder with dlib's two files, or an .onnx file; empty downloads
            "detector": "",  # hog, yunet or YuNet's file; empty is yunet for ONNX, else hog
            "landmarks": "",  # for hog: dlib's 5-point file or its folder, if not by the weights
            "url": "",  # a mirror of the files to download; empty is their makers' repositories
            "workers": 0,  # 0 uses one per core
            # The rest is for ONNX models. A key that is left empty takes the preset's value.
            "preset": "",  # arcface (the default), sface, adaface, facenet or facenet2017
            "size": 0,  # the input's side in pixels; 0 asks the model
            "layout": "auto",  # nchw or nhwc; auto asks the model
            "channels": "",  # rgb or bgr
            "normalisation": "",  # "fixed" by mean and std; "image" by each crop's own; or "none"
            "mean": (),  # one value, or one per channel, for pixels from 0 to 255
            "std": (),
            "alignment": "",  # arcface or dlib
            "padding": 0.25,  # the margin of the dlib alignment, as a share of the face
        }
    )


@dataclasses.dataclass(frozen=True)
class Extractor:
    """All that a worker process needs to build the face model."""

    identity: str  # equal wherever the same weights run with the same settings
    cache_key: str  # like `identity`, but always covers external ONNX weight files
    weights: Path
    detector: Path  # YuNet's file, or dlib's landmarks
    yunet: bool
    onnx: OnnxInput | None


def resolve(config: ConfigDict, made_by: str = "") -> Extractor:
    """Checks the settings and finds the files, downloading those that no path names.

    Args:
        config: the `extractor` section.
        made_by: a stored model's extractor. It decides the keys that `config` leaves empty.
    """
    weights = Path(config.weights).expanduser().absolute()
    if config.weights and not weights.exists():
        raise InputError(f"extractor.weights is {config.weights}, which does not exist.")
    is_onnx = weights.suffix.lower() == ".onnx"
    if config.preset and not is_onnx:
        raise InputError("extractor.preset is for ONNX models: name one in extractor.weights.")
    yunet = _uses_yunet(config.detector, made_by, is_onnx)
    _require(*["dlib"] * (not yunet), *["onnx", "onnxruntime"] * (yunet or is_onnx))
    beside = str(weights.parent if weights.is_file() else weights) if config.weights else ""
    if is_onnx:
        variants = _onnx_variants(config, weights)
    else:
        weights, variants = _file(NETWORK, "weights", config.weights, config.url), [(None, ())]
    name, key = (YUNET, "detector") if yunet else (LANDMARKS, "landmarks")
    place = "" if config[key].lower() == "yunet" else config[key]
    if (yunet or is_onnx) and not Path(beside, name).is_file():
        beside = ""
    detector = _file(name, key, place or beside, config.url)
    prefix = ("onnx-" if is_onnx else "dlib-") + "yunet-" * yunet
    digests = _digest(weights), _digest(detector)
    extractors = [
        Extractor(identity, key, weights, detector, yunet, onnx)
        for onnx, data in variants
        for key in [_identity(prefix, digests, onnx, data)]
        # Models from release 0.1 have an identity without the external weight files.
        for identity in (key, _identity(prefix, digests, onnx, ()))
    ]
    return next((found for found in extractors if found.identity == made_by), extractors[0])


def _uses_yunet(detector: str, made_by: str, is_onnx: bool) -> bool:
    if detector:
        return detector.lower() != "hog"
    stored = _IDENTITY.fullmatch(made_by)
    return bool(stored[1]) if stored else is_onnx


def _onnx_variants(
    config: ConfigDict, weights: Path
) -> list[tuple[OnnxInput | None, tuple[str, ...]]]:
    """Every preprocessing that `config` allows, default first, with the weight files' digests.

    `resolve` picks the one that reproduces a stored model's identity.
    """
    from nfr_jax.faces.onnx_graph import inspect  # imports onnx, which is optional

    graph = inspect(weights)
    data = tuple(_digest(file) for file in graph.data_files)
    return [
        (onnx_input(config, preset, takes_pixels=takes_pixels, has_size=graph.has_size), data)
        for preset in ([config.preset] if config.preset else ["", *PRESETS])
        for takes_pixels in (graph.takes_pixels, False)  # False matches models from release 0.1.
    ]


def _identity(
    prefix: str, digests: tuple[str, str], onnx: OnnxInput | None, data: tuple[str, ...]
) -> str:
    # Only one layout can run, so stating it changes no embedding.
    shaping = onnx and dataclasses.astuple(dataclasses.replace(onnx, layout=""))
    return prefix + hashlib.sha256(repr((*digests, shaping, *data)).encode()).hexdigest()[:12]


def _digest(path: Path) -> str:
    with reading(path, "a model's weights"):
        return file_digest(path)


def _require(*modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(f"Reading photos needs {module}: in a clone, pip install '.[faces]'")


def _file(name: str, key: str, place: str, mirror: str) -> Path:
    """The file at `place`, or `name` in that folder. If `place` is empty, downloads the file."""
    if name == YUNET:
        url = f"{mirror.rstrip('/') or _YUNET_URL}/{name}"
        advice = f"Set extractor.{key} to a copy of OpenCV Zoo's {name}, or to hog."
    else:
        url = f"{mirror.rstrip('/') or _DLIB_URL}/{name}.bz2"
        advice = f"Unpack {name}.bz2 from dlib.net/files, and name its folder in extractor.{key}."
    if not place:
        return download(url, name, _SHA256[name], advice)
    path = Path(place).expanduser().absolute()
    if not (file := path if path.is_file() else path / name).is_file():
        fault = f"has no {name}" if path.exists() else "does not exist"
        raise InputError(f"{place} {fault}.\n{advice}")
    return file
