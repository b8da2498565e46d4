"""What a face detector gives, and what the search asks of one."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from nfr_jax.faces.decode import Photo

FULL_SIDE = 4096  # No photo is looked at more closely than this.

View = Callable[[int], Image.Image]  # a photo, shrunk to about this side if it is larger


class Box(NamedTuple):
    """The outermost pixels of a face, and the detector's confidence in it."""

    left: float
    top: float
    right: float
    bottom: float
    score: float = 0.0
    points: tuple[complex, ...] = ()  # its landmarks, if they came with it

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
    """A face in its photo. Points are x + iy."""

    image: Image.Image
    points: np.ndarray
    template: np.ndarray  # where `points` belong in ArcFace's frame of 112 pixels
    score: float
    shape: Any = None  # dlib's own form of the landmarks, if it found them


class Detector(Protocol):
    """Scores are on the detector's own scale."""

    side: int  # of the view that is searched first
    sure: float  # A face with this score is upright.
    fair: float  # the least score of a face that is found only by turning, padding or zooming
    lead: float  # by which a turned photo must beat the photo as it is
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
        """The landmarks of a face, if it is one. `view` may hold more detail than `image`."""


def rescaled(image: Image.Image, scale: float, gap: float | None = None) -> Image.Image:
    """`image` magnified by `scale`. `gap` is Pillow's `reducing_gap`."""
    size = (round(image.width * scale) or 1, round(image.height * scale) or 1)
    return image.resize(size, Image.Resampling.BILINEAR, reducing_gap=gap)
