"""Rejects faces whose image quality is too poor to tell people apart.

A face model maps all such faces to one region, where strangers match. Quality is measured on the
aligned face's pixels, so it works with any face model. benchmarks/poor_photos.py tests the limits.
"""

import numpy as np
from PIL import Image

from nfr_jax.faces.align import FRAME, arcface_chip, frame_pixels
from nfr_jax.faces.covering import coverings
from nfr_jax.faces.detector import Face

_INNER = np.s_[38:100, 28:84]  # of ArcFace's frame: from the brows to below the mouth
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_GRAIN_IN_CURVATURE = 0.09  # how much pixel noise of size 1 adds to the fine curvature


def fault_of(face: Face, least_score: float) -> str:
    """The first fault that the inner face has, as in "shows a face that is too small", or "".

    Brightness only chooses the wording. It never causes a rejection, so that dark skin passes.
    """
    chip = arcface_chip(face, FRAME)
    grey = np.asarray(Image.fromarray(chip).convert("L"), np.float32)
    fine, coarse = _smoothed(grey, 1), _smoothed(grey, 3)
    contrast, burnt = np.sqrt(_power(fine - coarse)), grey >= 250
    flat = (grey == np.roll(grey, -1, 0)) & (grey == np.roll(grey, -1, 1)) & ~burnt
    grain = _typical(_curvature(_curvature(grey, (0, 1)), (1, 0)))
    near, far = (
        np.array([_power(_curvature(image, step)) for step in _DIRECTIONS])
        for image in (fine, coarse)
    )
    # Motion blur also flattens the coarse curvature along its direction, so divide by the geometric
    # mean of that direction's value and the average of all directions.
    sharpness = (near - (_GRAIN_IN_CURVATURE * grain) ** 2) / np.sqrt(far * far.mean())
    mask, sunglasses = coverings(chip, grey, _smoothed)
    checks = (
        (frame_pixels(face) < 40, "is too small"),
        (_share(burnt) > 0.3, "is overexposed"),
        (contrast < 3.5, "is too dark" if grey[_INNER].mean() < 64 else "has too little contrast"),
        (_typical(grey - fine) / contrast > 0.42, "is too noisy"),
        (_share(flat) > 0.07, "is too blocky, from compression or enlargement"),
        (sharpness.min() < 2.25**2, "is too blurred"),
        (mask, "is covered by a mask, or by something else over its nose and mouth"),
        (sunglasses, "has its eyes hidden, as by sunglasses"),
        (face.score < least_score, "is too unclear for the detector"),
    )
    return next((f"shows a face that {fault}" for failed, fault in checks if failed), "")


def _smoothed(image: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur, inexact near the edges. Importing SciPy's would take longer."""
    kernel = np.exp(-0.5 * (np.arange(-(reach := round(3 * sigma)), reach + 1) / sigma) ** 2)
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
    """The fraction of the inner face in `mask`: the lower of its left and right halves.

    In a side view, one half is background.
    """
    return min(float(half.mean()) for half in np.hsplit(mask[_INNER], 2))
