"""Linear algebra that the attacks share. It runs on JAX's device."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.common.batching import TILE, padded
from nfr_jax.common.parallel import spans
from nfr_jax.core.templates import Array

MAX_AXES = 256
NOISE_GAP = 3  # where variance falls by this factor between axes, the later axes are noise
RIDGE_STRENGTHS = np.geomspace(1e-5, 1e1, 4)  # times the inputs' total variance

_product = functools.partial(jnp.matmul, precision="highest")  # the default may keep 10 bits


@functools.partial(jax.jit, static_argnums=1)
def _spectrum(rows: Array, count: int) -> tuple[jax.Array, jax.Array]:
    if rows.shape[1] <= 4 * count:
        energy, axes = jnp.linalg.eigh(_product(rows.T, rows))
    else:  # first find the leading subspace by randomised power iteration (Halko et al. 2011)
        span = jax.random.normal(jax.random.key(0), (rows.shape[1], count + 16))
        for _ in range(3):
            span = jnp.linalg.qr(_product(_product(rows, span).T, rows).T)[0]
        narrow = _product(rows, span)
        energy, axes = jnp.linalg.eigh(_product(narrow.T, narrow))
        axes = _product(span, axes)
    return energy[::-1][:count], axes[:, ::-1][:, :count]


def principal_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` axes of centred `rows` as columns, and their variances, largest first."""
    energy, axes = jax.device_get(_spectrum(padded(rows), count))
    real = max(1, int(np.sum(energy > 5e-7 * energy[0])))  # the rest is float32's rounding
    return axes[:, :real], np.maximum(energy[:real] / len(rows), 1e-30)


def signal_rank(variances: np.ndarray, most: int) -> int:
    """How many axes to keep: those before the sharpest fall in variance, or else `most`.

    A fall counts only if it exceeds `NOISE_GAP` and the axes before it hold 70% of the variance.
    """
    falls = (variances[:-1] / variances[1:])[:most]
    falls[np.cumsum(variances)[: len(falls)] < 0.7 * variances.sum()] = 0
    falls[:8] = 0  # a few dominant axes are not the whole signal
    return int(falls.argmax()) + 1 if falls.size and falls.max() > NOISE_GAP else most


@jax.jit
def _squared_distances(rows: Array, columns: Array) -> jax.Array:
    lengths = jnp.sum(rows**2, 1)[:, None] + jnp.sum(columns**2, 1)
    return jnp.maximum(lengths - 2 * _product(rows, columns.T), 0)


def squared_distances(rows: np.ndarray, known: int) -> np.ndarray:
    """(rows, known): the squared Euclidean distance from each row to each of the first `known`.

    Only half of the symmetric part is computed.
    """
    out, tiles = np.empty((len(rows), known), np.float32), spans(len(rows), TILE // 2)
    placed = [jnp.asarray(padded(rows[tile], columns=32)) for tile in tiles]
    for i, lower in enumerate(tiles):
        for j, upper in enumerate(tiles[: min(i + 1, -(-known // (TILE // 2)))]):
            found = np.asarray(_squared_distances(placed[i], placed[j]))
            for target, values in ((out[lower, upper], found), (out[upper, lower], found.T)):
                target[:] = values[: target.shape[0], : target.shape[1]]
    return out


@jax.jit
def _ridge(inputs: Array, targets: Array, count: int) -> jax.Array:
    """Ridge weights at the best strength. Rows are centred, and those after `count` are padding."""
    energy, axes = jnp.linalg.eigh(_product(inputs.T, inputs))
    energy, turned = jnp.maximum(energy, 0), _product(inputs, axes)
    cross = _product(turned.T, targets)

    def fit(strength: jax.Array) -> tuple[jax.Array, jax.Array]:
        gains = 1 / (energy + strength)
        leverage = _product(turned**2, gains) + 1 / count
        errors = targets - _product(turned, gains[:, None] * cross)
        # A row's error when left out of the fit is its error in the fit over 1 - leverage.
        return jnp.sum((errors / jnp.maximum(1 - leverage, 1e-6)[:, None]) ** 2), gains

    errors, gains = jax.lax.map(fit, (energy.sum() / count + 1e-12) * RIDGE_STRENGTHS)
    return _product(axes, gains[jnp.argmin(errors)][:, None] * cross)


def ridge_estimates(inputs: np.ndarray, targets: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Ridge regression's targets for `new` inputs. Leave-one-out error chooses its strength."""
    mean, offset = inputs.mean(0), targets.mean(0)
    centred = padded(inputs - mean, columns=32), padded(targets - offset)
    return (new - mean) @ np.asarray(_ridge(*centred, len(inputs)))[: len(mean)] + offset
