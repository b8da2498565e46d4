"""dlib's HOG detector and 5-point landmarks.

Stored models depend on every size and rounding here: a change would move their embeddings.
"""

from pathlib import Path

import dlib
import numpy as np
from PIL import Image

from nfr_jax.common.errors import InputError, reading
from nfr_jax.faces.align import EYES_AND_NOSE
from nfr_jax.faces.decode import Photo
from nfr_jax.faces.detector import FULL_SIDE, LOCK, Box, Face, View, rescaled

_SEARCH_SIDES = (400, 800, 1600)  # A large face is found soonest in a small copy.
_SMALLEST_SIDE = 160


class Hog:
    """A `Detector` of faces that look roughly at the camera, from about 80 pixels wide."""

    side = 2048
    sees_sideways = False
    sure, fair, lead = 1.0, 0.2, 0.15

    def __init__(self, landmarks: Path) -> None:
        self._scanner = dlib.get_frontal_face_detector()
        with reading(landmarks, "dlib's landmark model"):
            self._predict = dlib.shape_predictor(str(landmarks))
        blank = np.zeros((8, 8), np.uint8)
        if self._predict(blank, dlib.rectangle(0, 0, 7, 7)).num_parts != 5:
            raise InputError(f"{landmarks} is not dlib's 5-point landmark model.")

    def shrink(self, photo: Photo, side: int) -> Image.Image:
        return photo.within(side)

    def scales(self, side: int) -> list[float]:
        own = max(side, _SMALLEST_SIDE)
        limits = (own, 2 * own, 2 * own)
        return sorted({min(pair) / side for pair in zip(_SEARCH_SIDES, limits, strict=True)})

    def last_scale(self, side: int) -> float:
        return min(2, FULL_SIDE / side)

    def scan(self, image: Image.Image, scale: float) -> list[Box]:
        pixels = np.asarray(rescaled(image, scale))
        with LOCK:
            found, scores, _ = self._scanner.run(pixels, 0)
        rectangles = (dlib.scale_rect(rectangle, 1 / scale) for rectangle in found)
        return [
            Box(r.left(), r.top(), r.right(), r.bottom(), score)
            for r, score in zip(rectangles, scores, strict=True)
        ]

    def mark(self, image: Image.Image, box: Box, view: View | None) -> Face:
        shape = self._predict(np.asarray(image), dlib.rectangle(*box[:4]))
        # Two corners of each eye, then the base of the nose.
        corners = np.array([complex(point.x, point.y) for point in shape.parts()])
        points = np.array([corners[:2].mean(), corners[2:4].mean(), corners[4]])
        return Face(image, points, EYES_AND_NOSE, box.score, shape)
