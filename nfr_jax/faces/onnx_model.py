"""Any ONNX face model that maps one aligned face to one vector."""

from pathlib import Path

import numpy as np

from nfr_jax.common.errors import InputError, brief, reading
from nfr_jax.faces.align import arcface_chip, dlib_chip
from nfr_jax.faces.detector import Face
from nfr_jax.faces.onnx_graph import open_session, without_prelu
from nfr_jax.faces.onnx_input import OnnxInput

_TYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}


class OnnxModel:
    """Aligns, normalises and embeds a face as `settings` say."""

    def __init__(self, weights: Path, settings: OnnxInput, *, rewrite: bool) -> None:
        """With `rewrite`, the graph may be made faster, which changes its rounding."""
        with reading(weights, "an ONNX model"):
            self._session = open_session(without_prelu(weights) if rewrite else weights)
        inputs = self._session.get_inputs()
        images = [node for node in inputs if node.type != "tensor(bool)"]
        if len(images) != 1 or len(images[0].shape) != 4:
            shapes = {node.name: node.shape for node in inputs}
            raise InputError(f"{weights} must take one batch of images; it takes {shapes}.")
        self._input = images[0]
        # A switch such as FaceNet's `phase_train` turns training on, which must stay off.
        switches = (node for node in inputs if node is not self._input)
        self._off = {node.name: np.zeros([1] * len(node.shape), bool) for node in switches}
        self._type = _TYPES.get(self._input.type.removeprefix("tensor(")[:-1], np.float32)
        self._settings = settings
        self._layout, self._size = _geometry(self._input.shape, settings)
        if self._type == np.uint8 and settings.normalisation != "none":
            raise InputError(f"{weights} takes bytes: set extractor.normalisation to 'none'.")

    def __call__(self, face: Face) -> np.ndarray:
        if self._settings.alignment == "arcface":
            chip = arcface_chip(face, self._size)
        else:
            chip = dlib_chip(face, self._size, self._settings.padding)
        pixels = _normalised(chip, self._settings)
        batch = (pixels.transpose(2, 0, 1) if self._layout == "nchw" else pixels)[None]
        feed = self._off | {self._input.name: batch.astype(self._type, "C")}
        try:
            output = self._session.run(None, feed)[0]
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise InputError(f"The ONNX model fails on {batch.shape}: {brief(error)}") from None
        if np.squeeze(output).ndim != 1:
            raise InputError(f"The ONNX model's first output, {np.shape(output)}, is no vector.")
        return np.ravel(output)


def _geometry(shape: list[int | str | None], settings: OnnxInput) -> tuple[str, int]:
    """The layout and side, from the settings or from what the model declares."""
    layout = settings.layout
    if layout == "auto":
        if (shape[1] == 3) == (shape[3] == 3):
            raise InputError(f"The ONNX model takes {shape}: set extractor.layout to nchw or nhwc.")
        layout = "nchw" if shape[1] == 3 else "nhwc"
    size = settings.size or shape[2]
    if not isinstance(size, int):
        raise InputError(f"The ONNX model takes {shape}: set extractor.preset or extractor.size.")
    given = [1, 3, size, size] if layout == "nchw" else [1, size, size, 3]
    if any(isinstance(a, int) and a != b for a, b in zip(shape, given, strict=True)):
        raise InputError(
            f"The ONNX model takes {shape}, but extractor.size and extractor.layout give {given}."
        )
    return layout, size


def _normalised(chip: np.ndarray, settings: OnnxInput) -> np.ndarray:
    pixels = (chip[..., ::-1] if settings.channels == "bgr" else chip).astype(np.float32)
    if settings.normalisation == "image":
        return (pixels - pixels.mean()) / max(pixels.std(), pixels.size**-0.5)
    if settings.normalisation == "none":
        return pixels
    mean, std = (np.tile(values, len(chip)) for values in (settings.mean, settings.std))
    return ((pixels.reshape(len(chip), -1) - mean) / std).reshape(chip.shape)  # by rows, for speed
