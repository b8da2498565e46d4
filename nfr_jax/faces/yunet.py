"""The YuNet detector (Wu, Peng and Yu 2023), which marks the five points of ArcFace's template."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from nfr_jax.common.errors import InputError, reading
from nfr_jax.faces.align import FIVE_POINTS, HALF
from nfr_jax.faces.decode import Photo
from nfr_jax.faces.detector import FULL_SIDE, Box, Face, View, rescaled
from nfr_jax.faces.onnx_graph import open_session

_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{name}_{stride}" for stride in _STRIDES for name in ("cls", "obj", "bbox", "kps")]
_LEAST_SCORE = 0.6
_MOST_OVERLAP = 0.3  # Boxes with a higher intersection over union show the same face.
_NEARLY = 0.1  # Landmarks are averaged over detections within this of the best score.
_FIRST_SIDES = (160, 320)  # The first search is at a third of the photo's side, within these.
_SECOND_SIDE = 640
_LAST_SIDE = 2048
_CLOSE_SIDE = 160  # the size of the close-up used to find landmarks; the face is half as high
_MIDDLE = (_CLOSE_SIDE - 1) * HALF
_CLEAR = 48  # pixels; the scan's landmarks are too coarse to keep for a narrower face
_LEVEL = 7  # degrees; a smaller tilt is left for the alignment to correct
_SHOWN_LEAN = 0.35  # the fraction of a tilt that the landmarks show, measured on rotated LFW photos
_MOST_LEAN = 60  # degrees; beyond this, rotating the photo by 90 degrees is closer
_DOUBT = 0.0005  # subtracted from the score per degree of tilt
_CORRECTIONS = 3
_LEANS = (-30, 30)  # rotations in degrees, tried first on a face with a low score
_DETAIL = 140  # pixels; a smaller face is cropped from the full-resolution photo


class YuNet:
    """A `Detector` of faces in any pose, from about 10 pixels wide."""

    side = 960
    sure, fair, lead = 0.915, 0.8, 0.0
    sees_sideways = True

    def __init__(self, weights: Path) -> None:
        with reading(weights, "the YuNet detector"):
            model = onnx.load(weights)
            if not set(_OUTPUTS) <= {output.name for output in model.graph.output}:
                raise InputError(f"{weights} is not the YuNet detector, in its 2023 form.")
            # The file declares 640 pixels per side, but its layers take any multiple of 32.
            del model.graph.value_info[:]
            for value in (*model.graph.input, *model.graph.output):
                value.type.tensor_type.ClearField("shape")
            self._session = open_session(model.SerializeToString())
        self._input = self._session.get_inputs()[0].name

    def shrink(self, photo: Photo, side: int) -> Image.Image:
        return photo.about(side)

    def scales(self, side: int) -> list[float]:
        first = min(max(side // 3, _FIRST_SIDES[0]), _FIRST_SIDES[1])
        return sorted({min(1, limit / side) for limit in (first, _SECOND_SIDE)})

    def last_scale(self, side: int) -> float:
        return min(1, _LAST_SIDE / side)

    def scan(self, image: Image.Image, scale: float) -> list[Box]:
        found = []
        for box in self._detect(rescaled(image, scale, gap=1)):
            left, top, right, bottom = (edge / scale for edge in box[:4])
            points = tuple(_magnified(box.points, 1 / scale)) if box.width > _CLEAR else ()
            found.append(Box(left, top, right, bottom, box.score, points))
        return found

    def mark(self, image: Image.Image, box: Box, view: View | None) -> Face | None:
        """Keeps the scan's landmarks for a clear, level face, or else detects on a close-up."""
        centre, size = box.centre, max(box.width, box.bottom - box.top)
        if view and size < _DETAIL and max(image.size) >= self.side:
            full = view(FULL_SIDE)
            zoom = max(full.size) / max(image.size)
            image, centre, size = full, centre * zoom, size * zoom
        elif box.points and box.score >= self.sure and abs(_lean(box.points)) < _LEVEL:
            return Face(image, np.array(box.points), FIVE_POINTS, box.score)
        left, top, side = round(centre.real - size), round(centre.imag - size), round(2 * size)
        if not 0 < side <= 4 * max(image.size):
            return None
        close = rescaled(image.crop((left, top, left + side, top + side)), _CLOSE_SIDE / side, 1)
        if not (found := self._levelled(close)):
            return None
        points = _magnified(found.points, side / _CLOSE_SIDE) + complex(left, top)
        return Face(image, points, FIVE_POINTS, found.score)

    def _levelled(self, close: Image.Image) -> Box | None:
        """The central face of a close-up, with landmarks found on a copy rotated to be level."""
        degrees, box = 0.0, self._middle(close, 0)
        if not box or box.score < self.sure:
            for guess in _LEANS:
                if (other := self._middle(close, guess)) and (not box or other.score > box.score):
                    degrees, box = guess, other
        for _ in range(_CORRECTIONS):
            if not box or abs(lean := _lean(box.points)) < _LEVEL:
                break
            if abs(degrees + lean) > _MOST_LEAN:
                break
            if not (other := self._middle(close, degrees + lean)):
                break
            degrees, box = degrees + lean, other
        if not box:
            return None
        points = (np.array(box.points) - _MIDDLE) * np.exp(1j * np.radians(degrees)) + _MIDDLE
        # A sideways face can score well at a steep tilt. Penalise that, so that the photo rotated
        # by 90 degrees wins.
        doubt = _DOUBT * (abs(degrees) + 2 * abs(_lean(box.points))) if degrees else 0
        return box._replace(score=box.score - doubt, points=tuple(points))

    def _middle(self, close: Image.Image, degrees: float) -> Box | None:
        boxes = self._detect(close.rotate(degrees, Image.Resampling.BILINEAR))
        return next((box for box in boxes if box.holds(_MIDDLE)), None)

    def _detect(self, image: Image.Image) -> list[Box]:
        """A box with five landmarks for each face, highest score first."""
        height, width = (-(-side // 32) * 32 for side in (image.height, image.width))
        batch = np.zeros((1, 3, height, width), np.float32)
        batch[0, ::-1, : image.height, : image.width] = np.asarray(image).transpose(2, 0, 1)  # BGR
        outputs = self._session.run(_OUTPUTS, {self._input: batch})
        # One row per cell of each stride's grid. Positions are in cells, from the cell's corner.
        kind, presence, boxes, marks = (np.hstack(outputs[part::4])[0] for part in range(4))
        scores = np.sqrt(kind * presence)[:, 0]
        cells = np.flatnonzero(scores >= _LEAST_SCORE)
        cells = cells[np.argsort(-scores[cells])]
        corners, strides = (part[cells, None] for part in _grid(height, width))
        centres = boxes[cells, :2].view(np.complex64) * strides + corners
        halves = np.exp(boxes[cells, 2:]).view(np.complex64) * strides / 2
        edges = np.hstack([centres - halves, centres + halves]).view(float)
        points = marks[cells].view(np.complex64) * strides + corners
        scores, found = scores[cells], []
        for rows in _clusters(edges):
            # Several cells detect each face. Averaging the best gives more accurate landmarks.
            mean = points[rows[scores[rows] > scores[rows[0]] - _NEARLY]].mean(0)
            score = float(scores[rows[0]])
            found.append(Box(*edges[rows[0]].tolist())._replace(score=score, points=tuple(mean)))
        return found


def _lean(points: tuple[complex, ...]) -> float:
    """A face's clockwise tilt in degrees, scaled up because YuNet's landmarks understate it."""
    turn = np.vdot(FIVE_POINTS - FIVE_POINTS.mean(), points)
    return float(np.clip(np.angle(turn, deg=True) / _SHOWN_LEAN, -30, 30))


def _magnified(points: tuple[complex, ...], scale: float) -> np.ndarray:
    return (np.array(points) + HALF) * scale - HALF


@functools.lru_cache(maxsize=8)
def _grid(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The corner and the stride of each cell, in the order of YuNet's outputs."""
    grids = [np.add.outer(1j * np.arange(0, height, s), np.arange(0, width, s)) for s in _STRIDES]
    return np.concatenate(grids, axis=None), np.repeat(_STRIDES, [grid.size for grid in grids])


def _clusters(edges: np.ndarray) -> Iterator[np.ndarray]:
    """Non-maximum suppression: yields each remaining box's index, then those that overlap it."""
    areas = (edges[:, 2:] - edges[:, :2]).prod(1)
    rows = np.arange(len(edges))
    while len(rows):
        first, rows = rows[0], rows[1:]
        start = np.maximum(edges[rows, :2], edges[first, :2])
        shared = (np.minimum(edges[rows, 2:], edges[first, 2:]) - start).clip(0).prod(1)
        same = shared > _MOST_OVERLAP * (areas[rows] + areas[first] - shared)
        yield np.append(first, rows[same])
        rows = rows[~same]
