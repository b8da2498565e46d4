"""Aligns a face: crops it upright, with its landmarks where the network expects them."""

import numpy as np
from PIL import Image

from nfr_jax.faces.detector import Face

# Points are complex numbers x + iy in ArcFace's 112-pixel crop: the eyes, the tip of the nose and
# the corners of the mouth.
FRAME = 112
FIVE_POINTS = np.array([38.2946, 73.5318, 56.0252, 41.5493, 70.7299]) + 1j * np.array(
    [51.6963, 51.5014, 71.7366, 92.3655, 92.2041]
)
# dlib has no mouth landmarks. It marks the base of the nose, two thirds of the way from the eyes to
# the mouth.
EYES_AND_NOSE = np.array([73.53 + 51.50j, 38.29 + 51.70j, 56.03 + 78.7j])
_IN_DLIBS_SQUARE = np.array([0.7528 + 0.2212j, 0.2273 + 0.2214j, 0.4901 + 0.6278j])
HALF = 0.5 + 0.5j  # Pillow puts pixel centres at half-integer coordinates.


def arcface_chip(face: Face, size: int) -> np.ndarray:
    """The (size, size, 3) aligned crop that ArcFace, SFace and similar models take."""
    return _chip(face, (face.template + HALF) * size / FRAME, size)


def dlib_chip(face: Face, size: int, padding: float) -> np.ndarray:
    """The (size, size, 3) crop that dlib's own network was trained on."""
    if face.shape is not None:
        import dlib  # optional, and already loaded if it marked the face

        return dlib.get_face_chip(np.asarray(face.image), face.shape, size, padding)
    square = np.polyval(np.polyfit(EYES_AND_NOSE, _IN_DLIBS_SQUARE, 1), face.template)
    return _chip(face, (square + padding * (1 + 1j)) * size / (1 + 2 * padding) + HALF, size)


def frame_pixels(face: Face) -> float:
    """The side of ArcFace's crop in the photo's own pixels."""
    return FRAME / abs(np.polyfit(face.points, face.template, 1)[0])


def _chip(face: Face, targets: np.ndarray, size: int) -> np.ndarray:
    # A similarity transform is z -> gain * z + shift in complex numbers, so fit a line.
    gain, shift = np.polyfit(face.points + HALF, targets, 1)
    shrink = max(1, int(1 / abs(gain)))  # Sampling a large face directly would alias.
    step, origin = 1 / gain / shrink, -shift / gain / shrink
    matrix = (step.real, -step.imag, origin.real, step.imag, step.real, origin.imag)
    small = face.image.reduce(shrink) if shrink > 1 else face.image
    chip = small.transform((size, size), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    return np.asarray(chip)
