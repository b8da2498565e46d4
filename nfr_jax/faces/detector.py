"""The interface that `search` needs from a face detector, and the types that it returns."""

import dataclasses
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from nfr_jax.faces.decode import Photo

FULL_SIDE = 4096  # pixels; the highest resolution at which a photo is used

# For what is not thread-safe: dlib's face detector, and setting BLAS's thread limit.
LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):  # Else a child could inherit it locked, and hang.
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )

View = Callable[[int], Image.Image]  # given a side, returns the photo shrunk to about that size


class Box(NamedTuple):
    """A face's bounding box, with inclusive edges, and the detector's confidence in it."""

    left: float
    top: float
    right: float
    bottom: float
    score: float = 0.0
    points: tuple[complex, ...] = ()  # its landmarks, if the detector gave them with the box

    @property
    def width(self) -> float:
        return self.right - self.left + 1

    @property
    def centre(self) -> complex:
        return complex(self.left + self.right, self.top + self.bottom) / 2

    def holds(self, point: complex) -> bool:
        return self.left <= point.real <= self.right and self.top <= point.imag <= self.bottom


@dataclasses.dataclass(frozen=True)
class Face:
    """A face and its landmarks in an image. Points are complex numbers x + iy."""

    image: Image.Image
    points: np.ndarray
    template: np.ndarray  # where `points` belong in ArcFace's frame of 112 pixels
    score: float
    shape: Any = None  # dlib's own form of the landmarks, if it found them


class Detector(Protocol):
    """A face detector. The score limits below are on the detector's own scale."""

    side: int  # the size in pixels of the first view to search
    sure: float  # a face with at least this score is taken to be upright
    fair: float  # the lowest score accepted after rotating, padding or zooming the photo
    lead: float  # the margin by which a rotated photo must outscore the original
    sees_sideways: bool  # whether it may find a face that lies on its side

    def shrink(self, photo: Photo, side: int) -> Image.Image:
        """The photo at about `side` pixels."""

    def scales(self, side: int) -> list[float]:
        """The magnifications at which to search a view of this side, smallest first."""

    def last_scale(self, side: int) -> float:
        """The magnification at which to search the full view for a small face."""

    def scan(self, image: Image.Image, scale: float) -> list[Box]:
        """The faces seen at one magnification, in the pixels of `image`."""

    def mark(self, image: Image.Image, box: Box, view: View | None) -> Face | None:
        """Finds the landmarks in `box`, or None if it is no face. `view` may have more detail."""


def rescaled(image: Image.Image, scale: float, gap: float | None = None) -> Image.Image:
    """`image` magnified by `scale`. `gap` is Pillow's `reducing_gap`."""
    size = (round(image.width * scale) or 1, round(image.height * scale) or 1)
    return image.resize(size, Image.Resampling.BILINEAR, reducing_gap=gap)
