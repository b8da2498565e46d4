"""An enlargement that needs no training."""

import numpy as np


def stacked_rotations(rng: np.random.Generator, width: int, length: int) -> np.ndarray:
    """(width, length): uniformly random orthogonal matrices side by side, cut to `length`."""
    axes, triangles = np.linalg.qr(rng.standard_normal((-(-length // width), width, width)))
    signs = np.sign(np.diagonal(triangles, axis1=1, axis2=2))  # QR alone is not uniform
    return np.hstack(axes * signs[:, None])[:, :length].astype(np.float32)
