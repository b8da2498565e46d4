"""Detects a mask or sunglasses, behind which all faces look alike to a face model.

A bare part of a face has vertical edges: the corners of the eyes, the nostrils, the ends of the
mouth. A part is covered if it lacks them, and the less it has the skin's colour, the more edges it
needs. Everything is relative to the rest of the same face, so that dark skin passes as light does.
"""

from collections.abc import Callable

import numpy as np

# Regions of ArcFace's frame of 112 pixels, as (rows, columns).
_EYES = np.s_[46:58, 30:47], np.s_[46:58, 65:82]
_IRISES = np.s_[48:56, 32:45], np.s_[48:56, 67:80]
_BROW = np.s_[30:38, 46:66], np.s_[38:46, 50:62], np.s_[46:54, 52:60]  # down to the nose's bridge
_CHEEKS_AND_NOSE = np.s_[68:78, 30:44], np.s_[68:78, 68:82], np.s_[68:78, 46:66]
_MOUTH, _JAW, _LOWER = np.s_[72:98, 44:68], np.s_[80:100, 40:72], np.s_[68:100, 36:76]
_GLOW = 12  # grey levels added before a logarithm, so that noise in black does not count


def coverings(chip: np.ndarray, grey: np.ndarray, smoothed: Callable) -> tuple[bool, bool]:
    """Whether an aligned RGB face has a mask, and whether it has sunglasses."""
    light, tints = np.log(grey + _GLOW), np.diff(np.log(chip + np.float32(_GLOW)), axis=2)
    tints = np.dstack([tints, light / 4])  # shadows change the light far more than the hue

    def unlike(parts: tuple, skin: tuple) -> float:
        """The least difference in colour between any of `parts` and any piece of `skin`."""
        first, second = ([np.median(tints[one], (0, 1)) for one in side] for side in (parts, skin))
        return np.linalg.norm(np.array(first)[:, None] - second, axis=2).min()

    edges = np.gradient(smoothed(light, 1.5), axis=1)
    mouth = _size(edges, _MOUTH) / _size(edges, *_EYES)
    mask = mouth < 0.12 + 2 * max(unlike((*_CHEEKS_AND_NOSE, _JAW), _BROW) - 0.13, 0)

    skin = (*_CHEEKS_AND_NOSE, _BROW[0])
    darker = np.median([np.median(light[one]) for one in skin])
    darker -= max(np.quantile(light[eye], 0.8) for eye in _EYES)
    eyes = _size(np.gradient(smoothed(grey, 1), axis=1), *_IRISES)
    eyes /= _size(grey - smoothed(grey, 3), _LOWER)
    needed = 0.08 + 0.2 * max(darker - 0.5, 0) + 0.6 * max(unlike(_EYES, skin) - 0.22, 0)
    return mask or _size(edges, _MOUTH) < 0.008, eyes < needed


def _size(image: np.ndarray, *regions: tuple) -> float:
    """The highest root mean square of any of the regions."""
    return max(float(np.sqrt(np.mean(image[one] ** 2))) for one in regions) + 1e-9
