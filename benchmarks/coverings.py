"""Masks and sunglasses, drawn on a photo at its five landmarks."""

import numpy as np
from PIL import Image, ImageDraw

from nfr_jax.faces.align import FIVE_POINTS

# Outlines, as x + iy in ArcFace's frame of 112 pixels.
SURGICAL = np.array([14 + 62j, 56 + 58j, 98 + 62j, 92 + 100j, 72 + 120j, 40 + 120j, 20 + 100j])
PEAKED = np.array([16 + 76j, 56 + 56j, 96 + 76j, 88 + 104j, 56 + 122j, 24 + 104j])
LOW = np.array([18 + 72j, 56 + 68j, 94 + 72j, 86 + 106j, 56 + 120j, 26 + 106j])
CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 24))
CUP = 56 + 90j + 30 * CIRCLE
SQUARE = np.array([-15 - 9j, 15 - 9j, 14 + 11j, -14 + 11j])


def lenses(outline):
    return [eye + outline for eye in FIVE_POINTS[:2]] + [np.array([48, 64, 64 + 2j, 48 + 2j]) + 47j]


OVAL = lenses(16 * CIRCLE.real + 11j * CIRCLE.imag)
# Each covering's outlines, its colour, its opacity, and the depth of its stripes in grey levels.
# A colour of None is that of the person's own skin.
COVERINGS = {
    "mask, blue, pleated": ([SURGICAL], (150, 190, 225), 1, 12),
    "mask, white, peaked": ([PEAKED], (235, 235, 235), 1, 0),
    "mask, black": ([SURGICAL], (25, 25, 28), 1, 0),
    "mask, red, striped": ([PEAKED], (170, 40, 50), 1, 40),
    "mask, green, round": ([CUP], (90, 150, 120), 1, 0),
    "mask, grey, low": ([LOW], (130, 130, 135), 1, 5),
    "mask, the skin's colour": ([SURGICAL], None, 1, 0),
    "sunglasses, black, oval": (OVAL, (22, 22, 24), 1, 0),
    "sunglasses, brown, square": (lenses(SQUARE), (70, 45, 25), 0.9, 0),
    "sunglasses, mirrored, round": (lenses(13 * CIRCLE), (80, 140, 210), 1, 8),
    "sunglasses, green, tinted": (OVAL, (20, 50, 35), 0.75, 0),
}


def covered(image, points, name):
    """`image` with the named covering. `points` are its eyes, nose and mouth corners, as x + iy."""
    outlines, colour, opacity, depth = COVERINGS[name]
    line, pixels = np.polyfit(FIVE_POINTS, points, 1), np.asarray(image, float)
    stencil = Image.new("L", (3 * image.width, 3 * image.height))  # larger, for soft edges
    for outline in outlines:
        corners = [(3 * point.real, 3 * point.imag) for point in np.polyval(line, outline)]
        ImageDraw.Draw(stencil).polygon(corners, round(255 * opacity))
    bridge = np.polyval(line, 56 + 58j)
    colour = colour or pixels[round(bridge.imag), round(bridge.real)]
    stripes = depth * np.sin(np.arange(image.height) / abs(line[0]) * 0.7)[:, None, None]
    grain = np.random.default_rng(int(pixels.sum())).normal(0, 3, pixels.shape)
    cloth = Image.fromarray((colour + stripes + grain).clip(0, 255).astype(np.uint8))
    return Image.composite(cloth, image, stencil.reduce(3))
