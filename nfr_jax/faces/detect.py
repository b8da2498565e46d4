"""Finds the one face that a photo is of, and its five landmarks."""

import dataclasses
from pathlib import Path

import dlib
import numpy as np
from PIL import Image

from nfr_jax.errors import InputError, reading
from nfr_jax.faces.outcome import UnusableImage

_SEARCH_SIDES = (400, 800, 1600)  # A large face is found soonest in a small copy.
_SMALLEST_SIDE = 160


@dataclasses.dataclass(frozen=True)
class Face:
    """A face in its photo."""

    image: Image.Image
    landmarks: dlib.full_object_detection  # two corners of each eye, then the base of the nose
    central: bool
    bystanders: int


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
        boxes: list[dlib.rectangle] = []
        for scale in _scales(max(image.size)):
            found = self._boxes(image, scale)
            if any(box.contains(centre) for box in found):
                boxes = found
                break
            boxes = max(boxes, found, key=len)
        box = choose(boxes, centre)
        return Face(
            image, self._predict(np.asarray(image), box), box.contains(centre), len(boxes) - 1
        )

    def _boxes(self, image: Image.Image, scale: float) -> list[dlib.rectangle]:
        size = (round(image.width * scale) or 1, round(image.height * scale) or 1)
        found = self._search(np.asarray(image.resize(size, Image.Resampling.BILINEAR)), 0)
        return [dlib.scale_rect(box, 1 / scale) for box in found]


def choose(boxes: list[dlib.rectangle], centre: dlib.point) -> dlib.rectangle:
    """The face that holds the centre, or the only one. One under half the widest never wins."""
    if not boxes:
        raise UnusableImage("shows no face that the detector finds", "no_face")
    widest = max(box.width() for box in boxes)
    large = [box for box in boxes if 2 * box.width() >= widest]
    main = [box for box in boxes if box.contains(centre)] or large
    if len(main) != 1 or main[0] not in large:
        raise UnusableImage(
            f"shows {len(boxes)} faces and no clear main one; crop it to one", "several_faces"
        )
    return main[0]


def _scales(side: int) -> list[float]:
    """The magnifications to search at, smallest first and up to twice the photo's own size."""
    own = max(side, _SMALLEST_SIDE)
    limits = (own, 2 * own, 2 * own)
    return sorted({min(pair) / side for pair in zip(_SEARCH_SIDES, limits, strict=True)})
