"""Image files to upright 8-bit RGB."""

import bz2
import io
import warnings

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from nfr_jax.errors import brief
from nfr_jax.faces.outcome import UnusableImage

MAX_SIDE = 2048  # larger photos are shrunk to this
_MAX_UNPACKED = 2**28
_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")


def decode(content: bytes) -> Image.Image:
    """The photo as a viewer shows it, at most `MAX_SIDE` pixels wide and high."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about odd EXIF, or large but legal sizes
            image = _open(content)
            scale = min(1, MAX_SIDE / max(image.size))
            image.draft(None, (int(image.width * scale) or 1, int(image.height * scale) or 1))
            ImageOps.exif_transpose(image, in_place=True)
            image = _as_rgb(image)
    except UnidentifiedImageError:
        raise UnusableImage("is not an image in a known format, such as JPEG or PNG") from None
    except Exception as error:  # Decoders answer damage with a dozen unrelated types.
        raise UnusableImage(f"cannot be decoded: {brief(error).rstrip('.')}") from None
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    return image


def _open(content: bytes) -> Image.Image:
    if content.startswith(b"BZh"):
        content = bz2.BZ2File(io.BytesIO(content)).read(_MAX_UNPACKED)
    Image.init()
    return Image.open(io.BytesIO(content), formats=[f for f in _FORMATS if f in Image.OPEN])


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255, not scale them.
        grey = np.asarray(image, np.float32).clip(0)
        image = Image.fromarray(np.rint(grey * (255 / (grey.max() or 1))).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
