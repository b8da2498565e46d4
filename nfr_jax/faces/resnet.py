"""dlib's 128-d face ResNet, run as matrix products.

dlib's wheels are built without BLAS and take several times as long for the same numbers.
"""

import io
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nfr_jax.common.errors import reading

SIZE = 150
PADDING = 0.25
_MEAN = np.array([122.782, 117.001, 104.298], np.float32)
_BLOCKS = (32, 32, 32, 64, 64, 64, 64, 128, 128, 128, 256, 256, 256, 256)  # their widths
_HALVING = (3, 7, 10, 13)  # the blocks that halve the image
# A layer's tag, as dlib writes a string. Its parameters follow it.
_LAYER = re.compile(rb"\x01(?:\x05con_\d|\x07affine_|\x08affine_\d|\x04fc_\d)")


class _Convolution(NamedTuple):
    kernel: np.ndarray  # (side * side * channels, filters), with the batch norm folded in
    bias: np.ndarray
    side: int

    def __call__(self, image: np.ndarray, stride: int) -> np.ndarray:
        if stride == 1:
            image = _placed(image, np.add(image.shape, (2, 2, 0)), margin=1)
        patches = _windows(image, self.side, stride)
        output = patches.reshape(-1, len(self.kernel)) @ self.kernel
        output += self.bias
        return output.reshape(*patches.shape[:2], -1)


class ResNet:
    """Maps an aligned (150, 150, 3) uint8 face to its embedding."""

    def __init__(self, weights: Path) -> None:
        with reading(weights, "dlib's face recognition model"):
            *tensors, head = _tensors(weights.read_bytes())
            self._head = head.reshape(_BLOCKS[-1], 128).copy()
            widths = [3, 32, *np.repeat(_BLOCKS, 2)]
            layers = zip(tensors[::2], tensors[1::2], widths[:-1], widths[1:], strict=True)
            self._stem, *self._layers = (_fold(*layer) for layer in layers)

    def __call__(self, chip: np.ndarray) -> np.ndarray:
        image = np.maximum(self._stem((chip - _MEAN) / 256, stride=2), 0)
        image = _windows(image, 3, 2).max((2, 3))
        for block in range(len(_BLOCKS)):
            first, second = self._layers[2 * block : 2 * block + 2]
            stride = 2 if block in _HALVING else 1
            change = second(np.maximum(first(image, stride), 0), 1)
            if stride == 2:  # dlib pads the two branches with zeros until their shapes agree.
                image = _windows(image, 2, 2).mean((2, 3))
                shape = np.maximum(image.shape, change.shape)
                image, change = _placed(image, shape), _placed(change, shape)
            image = np.maximum(image + change, 0)
        return image.mean((0, 1)) @ self._head


def _windows(image: np.ndarray, side: int, stride: int) -> np.ndarray:
    """A view of shape (rows, columns, side, side, channels)."""
    return sliding_window_view(image, (side, side, image.shape[2]))[::stride, ::stride, 0]


def _placed(image: np.ndarray, shape: np.ndarray, margin: int = 0) -> np.ndarray:
    rows, columns, channels = image.shape
    canvas = np.zeros(shape, np.float32)
    canvas[margin : margin + rows, margin : margin + columns, :channels] = image
    return canvas


def _fold(convolution: np.ndarray, affine: np.ndarray, channels: int, filters: int) -> _Convolution:
    scale, shift = affine.reshape(2, filters)
    kernel, bias = convolution[:-filters], convolution[-filters:]
    side = math.isqrt(kernel.size // (filters * channels))
    kernel = kernel.reshape(filters, channels, side, side).transpose(2, 3, 1, 0)
    return _Convolution(kernel.reshape(-1, filters) * scale, bias * scale + shift, side)


def _tensors(content: bytes) -> list[np.ndarray]:
    """The parameters of each layer, from input to output."""
    stream, tensors = io.BytesIO(content), []
    while layer := _LAYER.search(content, stream.tell()):
        stream.seek(layer.end())
        # The shape follows a version number and, in the dense layer, two sizes.
        shape = [_integer(stream) for _ in range(7 if b"fc_" in layer[0] else 5)][-4:]
        tensors.append(np.frombuffer(stream.read(4 * math.prod(shape)), "<f4"))
    if len(tensors) != 4 * len(_BLOCKS) + 3:
        raise ValueError("it holds another network, or only part of one")
    return tensors


def _integer(stream: io.BytesIO) -> int:
    """dlib writes a byte count, then that many bytes."""
    return int.from_bytes(stream.read(stream.read(1)[0]), "little")
