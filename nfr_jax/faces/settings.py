"""The `extractor` section, checked and resolved to files."""

import dataclasses
import hashlib
import importlib.util
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.downloads import download, file_digest
from nfr_jax.errors import InputError, unknown

NETWORK = "dlib_face_recognition_resnet_model_v1.dat"
LANDMARKS = "shape_predictor_5_face_landmarks.dat"
_SHA256 = {
    NETWORK: "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
    LANDMARKS: "c4b1e9804792707d3a405c2c16a80a20269e6675021f64a41d30fffafbc41888",
}
_CHOICES = {
    "layout": ("auto", "nchw", "nhwc"),
    "channels": ("rgb", "bgr"),
    "normalisation": ("fixed", "image", "none"),
    "alignment": ("arcface", "dlib"),
}
_MAX_SIZE = 1024


def extractor_config() -> ConfigDict:
    """How an image becomes an embedding."""
    return ConfigDict(
        {
            "weights": "",  # a folder with dlib's two files, or an .onnx file; empty downloads
            "landmarks": "",  # dlib's 5-point file or its folder, if not beside the weights
            "url": "https://github.com/davisking/dlib-models/raw/master",  # dlib's .dat.bz2 files
            "workers": 0,  # processes; 0 is one a core
            # The rest is for ONNX models. The defaults suit ArcFace.
            "size": 0,  # the input's side in pixels; 0 asks the model
            "layout": "auto",  # nchw or nhwc; auto asks the model
            "channels": "rgb",  # or bgr
            "normalisation": "fixed",  # by mean and std; "image" uses each crop's own; or "none"
            "mean": (127.5,),  # one value, or one a channel, on pixels of 0 to 255
            "std": (127.5,),
            "alignment": "arcface",  # or dlib
            "padding": 0.25,  # the margin of the dlib alignment, as a share of the face
        }
    )


@dataclasses.dataclass(frozen=True)
class OnnxSettings:
    """How a face is handed to an ONNX model. `extractor_config` explains each field."""

    size: int
    layout: str
    channels: str
    normalisation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    alignment: str
    padding: float

    @property
    def is_raw(self) -> bool:
        return self.normalisation == "none"


@dataclasses.dataclass(frozen=True)
class Extractor:
    """All that a worker process needs to build the face model."""

    identity: str  # equal wherever the same weights run with the same settings
    weights: Path
    landmarks: Path
    onnx: OnnxSettings | None


def resolve(config: ConfigDict) -> Extractor:
    """Checks the settings and finds the weights, downloading dlib's if no path names them."""
    weights = Path(config.weights).expanduser().absolute()
    if config.weights and not weights.exists():
        raise InputError(f"extractor.weights is {config.weights}, which does not exist.")
    is_onnx = weights.suffix.lower() == ".onnx"
    _require("dlib", *["onnxruntime"] * is_onnx)
    onnx = _onnx_settings(config) if is_onnx else None
    beside = str(weights.parent if weights.is_file() else weights) if config.weights else ""
    if not is_onnx:
        weights = _dlib_file(NETWORK, "weights", config.weights, config.url)
    elif not Path(beside, LANDMARKS).is_file():
        beside = ""
    landmarks = _dlib_file(LANDMARKS, "landmarks", config.landmarks or beside, config.url)
    # Only one layout can run, so stating it changes no embedding.
    shaping = onnx and dataclasses.astuple(dataclasses.replace(onnx, layout=""))
    parts = repr((file_digest(weights), file_digest(landmarks), shaping))
    identity = f"{'onnx' if is_onnx else 'dlib'}-{hashlib.sha256(parts.encode()).hexdigest()[:12]}"
    return Extractor(identity, weights, landmarks, onnx)


def _require(*modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(f"Reading photos needs {module}: in a clone, pip install '.[faces]'")


def _dlib_file(name: str, key: str, place: str, url: str) -> Path:
    advice = f"Unpack {name}.bz2 from dlib.net/files, and name its folder in extractor.{key}."
    if not place:
        return download(f"{url.rstrip('/')}/{name}.bz2", name, _SHA256[name], advice)
    path = Path(place).expanduser().absolute()
    if not (file := path if path.is_file() else path / name).is_file():
        raise InputError(f"{place} has no {name}.\n{advice}")
    return file


def _onnx_settings(config: ConfigDict) -> OnnxSettings:
    choices = {key: config[key].lower() for key in _CHOICES}
    for key, value in choices.items():
        if value not in _CHOICES[key]:
            raise unknown(f"extractor.{key}", value, _CHOICES[key])
    if not 0 <= config.size <= _MAX_SIZE or not 0 <= config.padding <= 2:
        raise InputError(f"extractor.size must be 0 to {_MAX_SIZE}, and extractor.padding 0 to 2.")
    try:
        mean, std = (np.broadcast_to(np.array(config[key], float), 3) for key in ("mean", "std"))
    except ValueError:
        raise InputError("extractor.mean and extractor.std take one number or three.") from None
    if not (std > 0).all():
        raise InputError(f"extractor.std must be positive, not {config.std}.")
    return OnnxSettings(
        size=config.size,
        mean=tuple(mean.tolist()),
        std=tuple(std.tolist()),
        padding=float(config.padding),
        **choices,
    )
