"""Finds the main face in a photo, at any size and in any of the four orientations."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from nfr_jax.faces.decode import Photo
from nfr_jax.faces.detector import FULL_SIDE, Box, Detector, Face, View, rescaled
from nfr_jax.faces.outcome import UnusableImage

_TURNS = (Image.Transpose.ROTATE_270, Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_180)
_TURNED_SIDE = 800  # pixels; limits the time spent searching rotated photos that show no face
_CAUTION = 0.01  # added to `sure`, which YuNet narrowly reaches on one upside-down face in 300
_CROP_SIDE = 320  # A tight crop is shrunk to this before it is padded.
_PADDED_HEIGHTS = (176, 224)
_FACE_ASPECT = 0.75  # a face's width divided by its height


class Sighting(NamedTuple):
    """The faces found in one orientation of a photo."""

    face: Face  # the main face, with its landmarks
    boxes: list[Box]
    seen: int  # the number of faces, including any found only at a higher magnification
    centre: complex
    side: float  # the size of the rescaled image in which they were found


def find_face(
    photo: Photo, detector: Detector, thorough: bool = False, closer: bool = False
) -> tuple[Face, bool, int]:
    """The main face, whether it contains the photo's centre, and the number of other faces.

    With `thorough`, the other orientations are tried even if the face's score is slightly above
    `detector.sure`. With `closer`, other faces are also sought at the next higher magnification.
    """
    view = functools.cache(functools.partial(detector.shrink, photo))
    search = _Search(detector, closer)
    best = search(view, math.inf)
    if not best or best.face.score < detector.sure + _CAUTION * thorough:
        limit = max(_TURNED_SIDE, best.side if best else 0)
        needed = max(detector.fair, best.face.score + detector.lead if best else 0)
        turns: tuple[Image.Transpose, ...] = _TURNS
        if best and not (thorough or detector.sees_sideways):
            turns, limit = _TURNS[-1:], best.side  # it is either upright or upside down
        for turn in turns:
            turned = search(functools.partial(_turned, view, turn), limit)
            if turned and turned.face.score > needed:
                best, needed = turned, turned.face.score
                if needed >= detector.sure:
                    break
    if not best:
        raise UnusableImage("shows no face that the detector finds", "no_face")
    return best.face, choose(best.boxes, best.centre).holds(best.centre), best.seen - 1


def choose(boxes: list[Box], centre: complex) -> Box:
    """The main face: the one that contains the centre, or else the only large one.

    A face is large if it is at least half as wide as the widest. Raises `UnusableImage` unless
    there is exactly one candidate and it is large.
    """
    widest = max(box.width for box in boxes)
    large = [box for box in boxes if 2 * box.width >= widest]
    main = [box for box in boxes if box.holds(centre)] or large
    if len(main) != 1 or main[0] not in large:
        fault = f"shows {len(boxes)} faces and no clear main one; crop it to one"
        raise UnusableImage(fault, "several_faces")
    return main[0]


@dataclasses.dataclass(frozen=True)
class _Search:
    detector: Detector
    closer: bool

    def __call__(self, view: View, limit: float) -> Sighting | None:
        """Looks for an ordinary face, a tight crop, then a small face, up to `limit` pixels."""
        detector = self.detector
        image = view(detector.side)
        side = max(image.size)
        scales = [scale for scale in detector.scales(side) if round(scale * side) <= limit]
        found = self._sight(image, view, scales, 0)
        if found and (found.face.score >= detector.fair or not _fills(found.boxes[0], image)):
            return found
        for padded in _padded(image):
            sizes = [height / padded.height for height in _PADDED_HEIGHTS]
            if crop := self._sight(padded, None, sizes, detector.fair):
                if not found:
                    return crop
                # Take only the padded copy's score: stored models expect the original landmarks.
                return found._replace(face=dataclasses.replace(found.face, score=crop.face.score))
        if found or limit <= _TURNED_SIDE:
            return found
        image = view(FULL_SIDE)
        scale = detector.last_scale(max(image.size))
        if not round(scales[-1] * side) < round(scale * max(image.size)) <= limit:
            return None
        return self._sight(image, None, [scale], detector.fair)

    def _sight(
        self, image: Image.Image, view: View | None, scales: list[float], least: float
    ) -> Sighting | None:
        """Tries each scale until a face contains the centre, else takes the one with most faces."""
        centre = complex(image.width // 2, image.height // 2)
        boxes: list[Box] = []
        side, remaining = 0, iter(scales)
        for scale in remaining:
            found = [box for box in self.detector.scan(image, scale) if box.score >= least]
            central = any(box.holds(centre) for box in found)
            if central or len(found) > len(boxes):
                boxes, side = found, round(scale * max(image.size))
            if central:
                break
        if not boxes:
            return None
        main, count = max(boxes, key=lambda box: (box.holds(centre), box.width)), len(boxes)
        unsure = main.score < self.detector.sure
        if (unsure or self.closer) and (closer := next(remaining, 0)):
            found = self.detector.scan(image, closer)
            count = max(count, len(found))
            if unsure:  # The score may be low only because the face was small.
                scores = [box.score for box in (main, *found) if box.holds(centre)]
                main = main._replace(score=max(scores), points=())
        face = self.detector.mark(image, main, view)
        return Sighting(face, boxes, count, centre, side) if face else None


def _fills(box: Box, image: Image.Image) -> bool:
    return 2 * box.width > max(image.size)


def _turned(view: View, turn: Image.Transpose, side: int) -> Image.Image:
    return view(side).transpose(turn)


def _padded(image: Image.Image) -> Iterator[Image.Image]:
    """Copies of a tight crop with its edge pixels repeated, since detectors need a margin."""
    if max(image.size) > 2 * min(image.size):
        return
    small = rescaled(image, min(1, _CROP_SIDE / max(image.size)), gap=2)
    shapes = [small]
    if image.width == image.height:  # FaceNet's crops are a face's box, stretched to a square.
        shapes.append(small.resize((math.ceil(small.width * _FACE_ASPECT), small.height)))
    margin = (max(small.size) // 3,) * 2
    for shape in shapes:
        yield Image.fromarray(np.pad(np.asarray(shape), (margin, margin, (0, 0)), "edge"))
