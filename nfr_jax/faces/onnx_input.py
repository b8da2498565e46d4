"""Preprocessing settings for ONNX face models: the presets, and the keys that override them."""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError, unknown

_CHOICES = {
    "layout": ("auto", "nchw", "nhwc"),
    "channels": ("rgb", "bgr"),
    "normalisation": ("fixed", "image", "none"),
    "alignment": ("arcface", "dlib"),
}
_MAX_SIZE = 1024
_ARCFACE = {
    "size": 112,
    "layout": "auto",
    "channels": "rgb",
    "normalisation": "fixed",
    "mean": (127.5,),
    "std": (127.5,),
    "alignment": "arcface",
}
_FACENET = _ARCFACE | {"size": 160, "alignment": "dlib"}
PRESETS: dict[str, dict[str, Any]] = {
    "arcface": _ARCFACE,
    "sface": _ARCFACE | {"normalisation": "none"},
    "adaface": _ARCFACE | {"channels": "bgr"},
    "facenet": _FACENET | {"std": (128,)},
    "facenet2017": _FACENET | {"normalisation": "image"},
}


@dataclasses.dataclass(frozen=True)
class OnnxInput:
    """Preprocessing settings, explained in `extractor_config`.

    Do not reorder the fields: their order is hashed into an extractor's identity.
    """

    size: int
    layout: str
    channels: str
    normalisation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    alignment: str
    padding: float


def onnx_input(config: ConfigDict, preset: str, *, takes_pixels: bool, has_size: bool) -> OnnxInput:
    """Resolves the settings. `config` overrides what the graph says, which overrides the preset.

    `takes_pixels` and `has_size` are as in `onnx_graph.Graph`.
    """
    if preset and preset.lower() not in PRESETS:
        raise unknown("extractor.preset", preset, PRESETS)
    values = dict(PRESETS[preset.lower() or "arcface"])
    if has_size or not preset:
        values["size"] = 0
    if config.mean or config.std:
        values["normalisation"] = "fixed"
    elif takes_pixels:
        values["normalisation"] = "none"
    values |= {key: config[key] for key in values if config[key]}
    choices = {key: values[key].lower() for key in _CHOICES}
    for key, value in choices.items():
        if value not in _CHOICES[key]:
            raise unknown(f"extractor.{key}", value, _CHOICES[key])
    if not 0 <= config.size <= _MAX_SIZE or not 0 <= config.padding <= 2:
        raise InputError(f"extractor.size must be 0 to {_MAX_SIZE}, and extractor.padding 0 to 2.")
    try:
        mean, std = (np.broadcast_to(np.array(values[key], float), 3) for key in ("mean", "std"))
    except ValueError:
        raise InputError("extractor.mean and extractor.std take one number or three.") from None
    if not (std > 0).all():
        raise InputError(f"extractor.std must be positive, not {config.std}.")
    return OnnxInput(
        size=values["size"],
        mean=tuple(mean.tolist()),
        std=tuple(std.tolist()),
        padding=float(config.padding),
        **choices,
    )
