"""Linear algebra that the attacks share."""

import dataclasses

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.utils.extmath import randomized_svd

MAX_AXES = 256
NOISE_GAP = 3  # a fall in variance from one axis to the next that marks the end of the signal


def principal_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` axes of centred `rows` as columns, and their variances, largest first."""
    if rows.shape[1] <= 4 * count:
        exact = rows.astype(np.float64)
        energy, axes = np.linalg.eigh(exact.T @ exact)
        energy, axes = energy[::-1][:count], axes[:, ::-1][:, :count]
    else:
        _, singular, axes = randomized_svd(rows, count, n_iter=2, random_state=0)
        energy, axes = singular**2, axes.T
    real = max(1, int(np.sum(energy > 1e-7 * energy[0])))
    return axes[:, :real].astype(np.float32), np.maximum(energy[:real] / len(rows), 1e-30)


def signal_rank(variances: np.ndarray, most: int) -> int:
    """How many axes to keep: those before a sharp fall past most of the variance, or `most`."""
    falls = (variances[:-1] / variances[1:])[:most]
    falls[np.cumsum(variances)[: len(falls)] < 0.7 * variances.sum()] = 0
    falls[:8] = 0  # a few dominant axes are not the whole signal
    return int(falls.argmax()) + 1 if falls.size and falls.max() > NOISE_GAP else most


def squared_distances(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Of every pair, from one Gram matrix."""
    out = rows @ columns.T
    out *= -2
    out += np.einsum("ij,ij->i", rows, rows)[:, None]
    out += np.einsum("ij,ij->i", columns, columns)
    return np.maximum(out, 0, out=out)


@dataclasses.dataclass(frozen=True, eq=False)
class Ridge:
    """A linear map with an intercept."""

    weights: np.ndarray
    intercept: np.ndarray

    @classmethod
    def fit(cls, inputs: np.ndarray, targets: np.ndarray) -> "Ridge":
        """Ridge regression, with its strength chosen by leave-one-out error."""
        strengths = (inputs.var(0).sum() + 1e-12) * np.geomspace(1e-5, 1e1, 4)
        fitted = RidgeCV(strengths).fit(inputs.astype(np.float64), targets)
        return cls(fitted.coef_.T.astype(np.float32), fitted.intercept_.astype(np.float32))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weights + self.intercept
