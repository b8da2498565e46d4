"""Finds the one face that a photo is of, and its five landmarks."""

import dataclasses
from pathlib import Path

import dlib
import numpy as np
from PIL import Image

from nfr_jax.data.faces.outcome import UnusableImage
from nfr_jax.data.reading import reading
from nfr_jax.errors import InputError

_SEARCH_SIDE = 800  # The first search is at most this large, the second twice that.
_SMALLEST_SIDE = 160


@dataclasses.dataclass(frozen=True)
class Face:
    """A face in its photo."""

    image: Image.Image
    landmarks: dlib.full_object_detection  # two corners of each eye, then the base of the nose
    central: bool


class Detector:
    """dlib's HOG detector and 5-point landmarks."""

    def __init__(self, landmarks: Path) -> None:
        self._search = dlib.get_frontal_face_detector()
        with reading(landmarks, "dlib's landmark model"):
            self._predict = dlib.shape_predictor(str(landmarks))
        blank = np.zeros((8, 8), np.uint8)
        if self._predict(blank, dlib.rectangle(0, 0, 7, 7)).num_parts != 5:
            raise InputError(f"{landmarks} is not dlib's 5-point landmark model.")

    def __call__(self, image: Image.Image) -> Face:
        centre = dlib.point(image.width // 2, image.height // 2)
        side = max(image.size)
        scale = min(max(side, _SMALLEST_SIDE), _SEARCH_SIDE) / side
        boxes = self._boxes(image, scale)
        if not any(box.contains(centre) for box in boxes):  # It may be too small to see.
            boxes = max(boxes, self._boxes(image, 2 * scale), key=lambda b: _merit(b, centre))
        box = choose(boxes, centre)
        return Face(image, self._predict(np.asarray(image), box), box.contains(centre))

    def _boxes(self, image: Image.Image, scale: float) -> list[dlib.rectangle]:
        size = (round(image.width * scale) or 1, round(image.height * scale) or 1)
        found = self._search(np.asarray(image.resize(size, Image.Resampling.BILINEAR)), 0)
        return [dlib.scale_rect(box, 1 / scale) for box in found]


def choose(boxes: list[dlib.rectangle], centre: dlib.point) -> dlib.rectangle:
    """The only face, or else the one that holds the centre and is not dwarfed by another."""
    if not boxes:
        raise UnusableImage("shows no face that the detector finds")
    if len(boxes) == 1:
        return boxes[0]
    central = [box for box in boxes if box.contains(centre)]
    if len(central) != 1 or 2 * central[0].width() < max(box.width() for box in boxes):
        raise UnusableImage(f"shows {len(boxes)} faces and no clear main one; crop it to one")
    return central[0]


def _merit(boxes: list[dlib.rectangle], centre: dlib.point) -> tuple[bool, int]:
    return any(box.contains(centre) for box in boxes), len(boxes)
