"""Refuses a face too poor to tell people apart.

A face model maps all such faces to one region, where strangers match. The measures are of the
aligned face's pixels, so any face model can use them. benchmarks/poor_photos.py tests the limits.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image

from nfr_jax.faces.align import FRAME, arcface_chip, frame_pixels
from nfr_jax.faces.detector import Face
from nfr_jax.faces.outcome import UnusableImage

_INNER = np.s_[38:100, 28:84]  # of ArcFace's frame: from the brows to below the mouth
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_GRAIN_IN_CURVATURE = 0.09  # what noise of unit grain adds to the fine curvature


class Measures(NamedTuple):
    """Grey levels are 0 to 255, and lengths are in ArcFace's frame unless said otherwise."""

    size: float  # the frame's side, in the photo's own pixels
    brightness: float
    contrast: float  # the spread of the features 1 to 3 pixels across
    white: float  # the share of pixels that are burnt out
    flat: float  # the share of pixels, not burnt out, that equal their neighbours
    noise: float  # the typical detail finer than a pixel, over `contrast`
    sharpness: float  # fine over coarse curvature, less noise, in the most blurred direction


def check_quality(face: Face, least_score: float) -> None:
    """Raises `UnusableImage` with the first fault that the face has."""
    found = measure(face)
    faint = "is too dark" if found.brightness < 64 else "has too little contrast"
    checks = (
        (found.size < 40, "is too small"),
        (found.white > 0.3, "is overexposed"),
        (found.contrast < 3.5, faint),
        (found.noise > 0.42, "is too noisy"),
        (found.flat > 0.07, "is too blocky, from compression or enlargement"),
        (found.sharpness < 2.25, "is too blurred"),
        (face.score < least_score, "is too unclear for the detector"),
    )
    for failed, fault in checks:
        if failed:
            raise UnusableImage(f"shows a face that {fault}", "poor_quality")


def measure(face: Face) -> Measures:
    """Of the inner face in grey. `brightness` only words a fault: dark skin is none."""
    grey = np.asarray(Image.fromarray(arcface_chip(face, FRAME)).convert("L"), np.float32)
    fine, coarse = _smoothed(grey, 1), _smoothed(grey, 3)
    contrast = np.sqrt(_power(fine - coarse))
    grain = _typical(_curvature(_curvature(grey, (0, 1)), (1, 0)))
    near, far = (
        np.array([_power(_curvature(image, step)) for step in _DIRECTIONS])
        for image in (fine, coarse)
    )
    # Motion flattens the coarse curvature along its path too, so the other directions count half.
    ratios = (near - (_GRAIN_IN_CURVATURE * grain) ** 2) / np.sqrt(far * far.mean())
    burnt = grey >= 250
    return Measures(
        size=frame_pixels(face),
        brightness=grey[_INNER].mean(),
        contrast=contrast,
        white=_share(burnt),
        flat=_share((grey == np.roll(grey, -1, 0)) & (grey == np.roll(grey, -1, 1)) & ~burnt),
        noise=_typical(grey - fine) / contrast,
        sharpness=np.sqrt(max(ratios.min(), 0)),
    )


def _smoothed(image: np.ndarray, sigma: int) -> np.ndarray:
    """A Gaussian blur that is right away from the edges. SciPy's takes longer to import."""
    kernel = np.exp(-0.5 * (np.arange(-3 * sigma, 3 * sigma + 1) / sigma) ** 2)
    for _ in range(2):
        image = np.convolve(image.ravel(), kernel / kernel.sum(), "same").reshape(image.shape).T
    return image


def _curvature(image: np.ndarray, step: tuple[int, int]) -> np.ndarray:
    """The second derivative along `step`."""
    ahead, behind = (np.roll(image, sign * np.array(step), (0, 1)) for sign in (1, -1))
    return (ahead + behind - 2 * image) / (step[0] ** 2 + step[1] ** 2)


def _power(image: np.ndarray) -> float:
    return float(np.square(image[_INNER]).mean()) + 1e-6


def _typical(image: np.ndarray) -> float:
    return float(np.median(np.abs(image[_INNER])))


def _share(mask: np.ndarray) -> float:
    """In the better half of the face, since the other half of a profile is background."""
    return min(float(half.mean()) for half in np.hsplit(mask[_INNER], 2))
