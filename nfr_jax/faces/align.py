"""Cuts a face out of its photo, upright and at the place where a network expects it."""

import dlib
import numpy as np
from PIL import Image

from nfr_jax.faces.detect import Face

# Points are x + iy in ArcFace's frame of 112 pixels: its two eye centres, then the base of the
# nose, two thirds of the way from the eyes to its mouth line. dlib marks no mouth or nose tip.
_ARCFACE = np.array([73.53 + 51.50j, 38.29 + 51.70j, 56.03 + 78.7j])
_ARCFACE_SIDE = 112


def dlib_chip(face: Face, size: int, padding: float) -> np.ndarray:
    """The (size, size, 3) crop that dlib's own network was trained on."""
    return dlib.get_face_chip(np.asarray(face.image), face.landmarks, size, padding)


def arcface_chip(face: Face, size: int) -> np.ndarray:
    """The (size, size, 3) crop of ArcFace, SFace and their kin."""
    corners = np.array([complex(point.x, point.y) for point in face.landmarks.parts()])
    points = np.array([corners[:2].mean(), corners[2:4].mean(), corners[4]])
    # A similarity is a line in complex numbers. Pillow puts pixel centres at halves.
    half = 0.5 + 0.5j
    gain, shift = np.polyfit(points + half, (_ARCFACE + half) * size / _ARCFACE_SIDE, 1)
    shrink = max(1, int(1 / abs(gain)))  # Sampling a large face directly would alias.
    step, origin = 1 / gain / shrink, -shift / gain / shrink
    matrix = (step.real, -step.imag, origin.real, step.imag, step.real, origin.imag)
    small = face.image.reduce(shrink)
    chip = small.transform((size, size), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    return np.asarray(chip)
