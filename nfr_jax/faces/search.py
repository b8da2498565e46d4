"""Finds the one face that a photo is of, whatever its size and whichever way up it is."""

import functools
import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from nfr_jax.faces.decode import Photo
from nfr_jax.faces.detector import FULL_SIDE, Box, Detector, Face, View, rescaled
from nfr_jax.faces.outcome import UnusableImage

_TURNS = (Image.Transpose.ROTATE_270, Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_180)
_TURNED_SIDE = 800  # Turned photos are searched up to this side, which bounds a vain search.
_CROP_SIDE = 320  # A tight crop is shrunk to this before it is padded.
_PADDED_SIDE = 224


class Sighting(NamedTuple):
    """The faces in a photo that is held one way up."""

    face: Face  # of the likeliest box
    boxes: list[Box]
    centre: complex
    side: float  # of the copy in which they were found


def find_face(photo: Photo, detector: Detector) -> tuple[Face, bool, int]:
    """The main face, whether it holds the photo's centre, and the count of other faces."""
    view = functools.cache(functools.partial(detector.shrink, photo))
    best = _search(view, detector, math.inf)
    if not best or best.face.score < detector.sure:
        limit = max(_TURNED_SIDE, best.side if best else 0)
        needed = max(detector.fair, best.face.score + detector.lead if best else 0)
        for turn in _TURNS:
            turned = _search(functools.partial(_turned, view, turn), detector, limit)
            if turned and turned.face.score > needed:
                best, needed = turned, turned.face.score
                if needed >= detector.sure:
                    break
    if not best:
        raise UnusableImage("shows no face that the detector finds", "no_face")
    return best.face, choose(best.boxes, best.centre).holds(best.centre), len(best.boxes) - 1


def choose(boxes: list[Box], centre: complex) -> Box:
    """The face that holds the centre, or the only one. One under half the widest never wins."""
    widest = max(box.width for box in boxes)
    large = [box for box in boxes if 2 * box.width >= widest]
    main = [box for box in boxes if box.holds(centre)] or large
    if len(main) != 1 or main[0] not in large:
        fault = f"shows {len(boxes)} faces and no clear main one; crop it to one"
        raise UnusableImage(fault, "several_faces")
    return main[0]


def _search(view: View, detector: Detector, limit: float) -> Sighting | None:
    """Looks for an ordinary face, then a tight crop, then a small face, up to `limit` pixels."""
    image = view(detector.side)
    side = max(image.size)
    scales = [scale for scale in detector.scales(side) if round(scale * side) <= limit]
    if found := _sight(image, view, detector, scales, 0):
        return found
    padded = _padded(image)
    if found := _sight(padded, None, detector, [_PADDED_SIDE / max(padded.size)], detector.fair):
        return found
    if limit <= _TURNED_SIDE:
        return None
    image = view(FULL_SIDE)
    scale = detector.last_scale(max(image.size))
    if not round(scales[-1] * side) < round(scale * max(image.size)) <= limit:
        return None
    return _sight(image, None, detector, [scale], detector.fair)


def _sight(
    image: Image.Image, view: View | None, detector: Detector, scales: list[float], least: float
) -> Sighting | None:
    """Magnifies until a face holds the centre. Failing that, the most faces seen count."""
    centre = complex(image.width // 2, image.height // 2)
    boxes: list[Box] = []
    side = 0
    for scale in scales:
        found = [box for box in detector.scan(image, scale) if box.score >= least]
        central = any(box.holds(centre) for box in found)
        if central or len(found) > len(boxes):
            boxes, side = found, round(scale * max(image.size))
        if central:
            break
    if not boxes:
        return None
    face = detector.mark(image, max(boxes, key=lambda box: (box.holds(centre), box.width)), view)
    return face and Sighting(face, boxes, centre, side)


def _turned(view: View, turn: Image.Transpose, side: int) -> Image.Image:
    return view(side).transpose(turn)


def _padded(image: Image.Image) -> Image.Image:
    """With its edges repeated outwards, since detectors need to see around a face."""
    small = rescaled(image, min(1, _CROP_SIDE / max(image.size)), gap=2)
    margin = max(small.size) // 3
    return Image.fromarray(np.pad(small, ((margin, margin), (margin, margin), (0, 0)), "edge"))
