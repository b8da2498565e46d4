"""Decodes image files to 8-bit RGB, at no higher resolution than is needed."""

import bz2
import io
import re

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from nfr_jax.common.errors import brief
from nfr_jax.faces.outcome import UnusableImage

_MAX_UNPACKED = 2**28
_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF", "HEIF")
_HEIF_BRAND = re.compile(b"he[iv][cxms]|m[is]f1")

Image.init()


class Photo:
    """An image file's bytes or a Pillow image, decoded on demand and rotated by its EXIF tag."""

    def __init__(self, source: bytes | Image.Image) -> None:
        self._source = source
        self._whole: Image.Image | None = None

    def within(self, side: int) -> Image.Image:
        """The image, shrunk if necessary to at most `side` pixels wide and high."""
        image = self._at_least(side)
        if max(image.size) > side:
            image = image.copy()
            image.thumbnail((side, side))
        return image

    def about(self, side: int) -> Image.Image:
        """The image, shrunk by an integer factor to under 2 * `side`. Faster than `within`."""
        image = self._at_least(side)
        return image.reduce(factor) if (factor := max(image.size) // side) > 1 else image

    def _at_least(self, side: int) -> Image.Image:
        if self._whole is not None:
            return self._whole
        try:
            if isinstance(self._source, bytes):
                image, shrunk = _open(self._source, side)
                ImageOps.exif_transpose(image, in_place=True)
            else:
                image, shrunk = ImageOps.exif_transpose(self._source), False
            image = _as_rgb(image)
        except UnusableImage:
            raise
        except UnidentifiedImageError:
            raise UnusableImage("is not an image in a known format, such as JPEG or PNG") from None
        except Exception as error:  # Decoders raise many unrelated types on damaged files.
            raise UnusableImage(f"cannot be decoded: {brief(error).rstrip('.')}") from None
        if not min(image.size):
            raise UnusableImage("has no pixels")
        if not shrunk:
            self._whole = image
        return image


def _open(content: bytes, side: int) -> tuple[Image.Image, bool]:
    """The image, and whether it was shrunk: JPEG can skip detail that `side` does not need."""
    if content.startswith(b"BZh"):
        content = bz2.BZ2File(io.BytesIO(content)).read(_MAX_UNPACKED)
    if content[4:8] == b"ftyp" and b"avi" not in content[8:64] and _HEIF_BRAND.match(content, 8):
        _allow_heif()
    image = Image.open(io.BytesIO(content), formats=[f for f in _FORMATS if f in Image.OPEN])
    size, scale = image.size, min(1, side / max(image.size))
    if image.format != "HEIF":  # Its draft is a thumbnail, which may predate an edit.
        image.draft(None, (int(image.width * scale) or 1, int(image.height * scale) or 1))
    return image, image.size != size


def _allow_heif() -> None:
    try:
        import pillow_heif  # an extra of its own, since its wheels bundle GPL code
    except ImportError:
        raise UnusableImage("is HEIC, which needs an extra: pip install '.[heic]'") from None
    pillow_heif.register_heif_opener()


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255, not scale them.
        grey = np.asarray(image, np.float32).clip(0)
        image = Image.fromarray(np.rint(grey * (255 / (grey.max() or 1))).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
