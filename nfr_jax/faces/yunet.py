"""The YuNet detector (Wu, Peng and Yu 2023), which marks the five points of ArcFace's template."""

from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from nfr_jax.errors import InputError, reading
from nfr_jax.faces.align import FIVE_POINTS
from nfr_jax.faces.decode import Photo
from nfr_jax.faces.detector import FULL_SIDE, Box, Face, View, rescaled
from nfr_jax.faces.onnx_graph import open_session

_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{name}_{stride}" for stride in _STRIDES for name in ("cls", "obj", "bbox", "kps")]
_LEAST_SCORE = 0.6
_MOST_OVERLAP = 0.3  # Boxes that share more of their union show one face.
_SEARCH_SIDES = (256, 640)
_LAST_SIDE = 2048
_CLOSE_SIDE = 192  # of the close-up in which a face is marked; the face is half as high
_DETAIL = 140  # A face of fewer pixels is cut from the full photo.


class YuNet:
    """A `Detector` of faces in any pose, from about 10 pixels wide."""

    side = 960
    sure, fair, lead = 0.915, 0.8, 0.0

    def __init__(self, weights: Path) -> None:
        with reading(weights, "the YuNet detector"):
            model = onnx.load(weights)
            if not set(_OUTPUTS) <= {output.name for output in model.graph.output}:
                raise InputError(f"{weights} is not the YuNet detector, in its 2023 form.")
            # The file declares 640 pixels a side, but its layers take any multiple of 32.
            del model.graph.value_info[:]
            for value in (*model.graph.input, *model.graph.output):
                value.type.tensor_type.ClearField("shape")
            self._session = open_session(model.SerializeToString())
        self._input = self._session.get_inputs()[0].name

    def shrink(self, photo: Photo, side: int) -> Image.Image:
        return photo.about(side)

    def scales(self, side: int) -> list[float]:
        return sorted({min(1, limit / side) for limit in _SEARCH_SIDES})

    def last_scale(self, side: int) -> float:
        return min(1, _LAST_SIDE / side)

    def scan(self, image: Image.Image, scale: float) -> list[Box]:
        found = self.detect(rescaled(image, scale, gap=1))
        return [Box(*(edge / scale for edge in box[:4]), score=box.score) for box, _ in found]

    def mark(self, image: Image.Image, box: Box, view: View | None) -> Face | None:
        """Looks again at a close-up, so that points and scores do not depend on the framing."""
        centre, size = box.centre, max(box.width, box.bottom - box.top)
        if view and size < _DETAIL and max(image.size) >= self.side:
            full = view(FULL_SIDE)
            zoom = max(full.size) / max(image.size)
            image, centre, size = full, centre * zoom, size * zoom
        left, top, side = round(centre.real - size), round(centre.imag - size), round(2 * size)
        if not 0 < side <= 4 * max(image.size):
            return None
        close = rescaled(image.crop((left, top, left + side, top + side)), _CLOSE_SIDE / side, 1)
        for found, points in self.detect(close):
            if found.holds(complex(_CLOSE_SIDE, _CLOSE_SIDE) / 2):
                points = (points + 0.5 + 0.5j) * side / _CLOSE_SIDE + complex(left - 0.5, top - 0.5)
                return Face(image, points, FIVE_POINTS, found.score)
        return None

    def detect(self, image: Image.Image) -> list[tuple[Box, np.ndarray]]:
        """Each face with its five points, the surest first."""
        height, width = (-(-side // 32) * 32 for side in (image.height, image.width))
        batch = np.zeros((1, 3, height, width), np.float32)
        batch[0, ::-1, : image.height, : image.width] = np.asarray(image).transpose(2, 0, 1)  # BGR
        outputs = self._session.run(_OUTPUTS, {self._input: batch})
        candidates = []
        for level, stride in enumerate(_STRIDES):
            kind, presence, boxes, marks = (part[0] for part in outputs[4 * level : 4 * level + 4])
            scores = np.sqrt(kind * presence)[:, 0]
            for cell in np.flatnonzero(scores >= _LEAST_SCORE):
                row, column = divmod(int(cell), width // stride)
                origin = complex(column, row)
                centre = (origin + complex(*boxes[cell, :2])) * stride
                half = complex(*np.exp(boxes[cell, 2:])) * stride / 2
                first, last = centre - half, centre + half
                box = Box(first.real, first.imag, last.real, last.imag, float(scores[cell]))
                candidates.append((box, (marks[cell].view(np.complex64) + origin) * stride))
        kept: list[tuple[Box, np.ndarray]] = []
        for box, points in sorted(candidates, key=lambda candidate: -candidate[0].score):
            if all(_overlap(box, other) <= _MOST_OVERLAP for other, _ in kept):
                kept.append((box, points))
        return kept


def _overlap(a: Box, b: Box) -> float:
    """The area that two boxes share, over the area that they cover."""
    across = min(a.right, b.right) - max(a.left, b.left)
    down = min(a.bottom, b.bottom) - max(a.top, b.top)
    shared = max(across, 0) * max(down, 0)
    return shared / (
        sum((box.right - box.left) * (box.bottom - box.top) for box in (a, b)) - shared
    )
