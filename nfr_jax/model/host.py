"""Runs a model's JAX functions on NumPy arrays, outside any JAX transformation.

JAX compiles a function again for each input shape, so inputs are padded to a few fixed sizes.
"""

from collections.abc import Callable

import jax
import jax.extend.core
import numpy as np

from nfr_jax.core.templates import Array
from nfr_jax.forks import check_not_forked
from nfr_jax.parallel import spans, thread_map

TILE = 1024
# The rounding of a matrix product depends on its shape, and can move a value across a bin edge.
# So values that will be binned are always computed this many rows at a time.
BLOCK_ROWS = 64

with jax.core.eval_context():
    _UNTRACED = jax.extend.core.get_opaque_trace_state()


def tracing() -> bool:
    """Whether the caller is inside `jit`, `vmap`, `grad` or another transformation."""
    return jax.extend.core.get_opaque_trace_state() != _UNTRACED


def padded_count(count: int) -> int:
    """`count` rounded up to a power of two (at least 8), or above `TILE` to a multiple of it."""
    return max(8, 1 << (count - 1).bit_length()) if count <= TILE else -(-count // TILE) * TILE


def by_rows(function: Callable[[np.ndarray], Array], rows: np.ndarray) -> np.ndarray:
    """Applies a row-wise `function` to all `rows` in one padded call."""
    return np.asarray(function(_padded(rows, padded_count(len(rows)))))[: len(rows)].copy()


def by_blocks(
    function: Callable[[np.ndarray], Array],
    rows: np.ndarray,
    out: np.ndarray,
    size: int = BLOCK_ROWS,
) -> None:
    """Applies a row-wise `function` to `size` rows at a time, and writes the results to `out`.

    Every call has the same shape, so a row's result is bit for bit the same in any batch.
    """

    def fill(span: slice) -> None:
        out[span] = np.asarray(function(_padded(rows[span], size)))[: span.stop - span.start]

    thread_map(fill, spans(len(rows), size), grain=4)


def by_tiles(
    function: Callable[[np.ndarray, np.ndarray], Array], first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """The float32 matrix of `function`, which scores every pair of rows, one tile at a time."""
    out = np.empty((len(first), len(second)), np.float32)
    for rows in spans(len(first), TILE):
        for columns in spans(len(second), TILE):
            sides, tile = (first[rows], second[columns]), out[rows, columns]
            found = function(*(_padded(side, padded_count(len(side))) for side in sides))
            tile[:] = np.asarray(found)[: tile.shape[0], : tile.shape[1]]
    return out


def _padded(rows: np.ndarray, count: int) -> np.ndarray:
    """`rows` padded to `count` with copies of the last row, since zeros may be invalid input."""
    check_not_forked()  # every untraced call passes here before it reaches JAX
    if len(rows) == count:
        return rows
    padded = np.empty((count, *rows.shape[1:]), rows.dtype)
    padded[: len(rows)], padded[len(rows) :] = rows, rows[-1] if len(rows) else 1
    return padded
