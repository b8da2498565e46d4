"""Fits a support vector machine by sequential minimal optimisation (Fan, Chen and Lin 2005).

libsvm takes the same steps, but copies the kernel twice and handles one row at a time. These loops
have no branches, so the processor handles many rows at once.
"""

import numpy as np

from nfr_jax.common.native import compiled

MOST_STEPS = 1000  # per row
FLAT = np.float32(1e-6)  # the least curvature, for a pair of equal rows


@compiled
def _highest(values: np.ndarray) -> int:
    """`values.argmax()` for float32, by comparing integers, which Numba does many at a time."""
    bits, best, place = values.view(np.int32), np.int32(-(2**31)), np.int32(0)
    for row in range(len(bits)):  # flipping a negative number's bits puts it in order
        best = max(best, np.int32(bits[row] ^ (bits[row] >> 31 & 0x7FFFFFFF)))
    best = np.int32(best ^ (best >> 31 & 0x7FFFFFFF))
    for row in range(len(bits)):
        place = max(place, np.int32(row if bits[row] == best else 0))
    return int(place)


@compiled
def solve(
    kernel: np.ndarray, targets: np.ndarray, bounds: np.ndarray, tube: float, tolerance: float
) -> tuple[np.ndarray, float]:
    """The weights w and the bias b of the machine `kernel @ w + b`.

    w minimises `w @ kernel @ w / 2 - targets @ w + tube * abs(w).sum()`, and sums to zero.

    Args:
        kernel: (n, n) float32, with ones on its diagonal.
        targets: (n,) values, or -1 and 1 for two classes.
        bounds: (n, 2), the lowest and the highest weight of each row.
        tube: the largest error that costs nothing.
        tolerance: it stops when no two rows ask for biases that differ by more than this.
    """
    count = len(targets)
    weights, errors = np.zeros(count), targets.astype(np.float32)
    # errors + rises is the gain from raising a weight, and errors + falls the loss from a fall.
    rises = np.where(bounds[:, 1] > 0, -tube, -np.inf).astype(np.float32)
    falls = np.where(bounds[:, 0] < 0, tube, np.inf).astype(np.float32)
    gains, gaps = errors + rises, np.empty(count, np.float32)
    for _ in range(MOST_STEPS * count):
        up = _highest(gains)
        top, near = gains[up], kernel[up]
        for row in range(count):
            gaps[row] = top - errors[row] - falls[row]
            gains[row] = gaps[row] * abs(gaps[row]) / max(np.float32(1) - near[row], FLAT)
        down = _highest(gains)  # the partner with which a step gains most
        if not gaps[down] > tolerance and not gaps[_highest(gaps)] > tolerance:
            break
        ceiling = 0.0 if weights[up] < 0 else bounds[up, 1]  # the tube's cost bends at zero
        floor = 0.0 if weights[down] > 0 else bounds[down, 0]
        step = gaps[down] / (2 * max(1 - near[down], FLAT))
        step = min(step, ceiling - weights[up], weights[down] - floor)
        for row, change, limit in ((up, step, ceiling), (down, -step, floor)):
            weight = limit if change == limit - weights[row] else weights[row] + change
            weights[row] = weight
            rises[row] = -np.inf if weight >= bounds[row, 1] else tube if weight < 0 else -tube
            falls[row] = np.inf if weight <= bounds[row, 0] else -tube if weight > 0 else tube
        far, size = kernel[down], np.float32(step)
        for row in range(count):
            errors[row] -= size * (near[row] - far[row])
            gains[row] = errors[row] + rises[row]
    return weights, ((errors + rises).max() + (errors + falls).min()) / 2
