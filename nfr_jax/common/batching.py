"""Runs JAX functions on NumPy arrays, outside any JAX transformation.

JAX compiles a function again for each input shape, so inputs are padded to a few fixed sizes.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.extend.core
import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import spans, thread_map

TILE = 1024
# The rounding of a matrix product depends on its shape, and can move a value across a bin edge.
# So values that will be binned are always computed this many rows at a time.
BLOCK_ROWS = 64

_first_process = functools.cache(os.getpid)  # a forked child inherits its parent's answer
with jax.core.eval_context():
    _UNTRACED = jax.extend.core.get_opaque_trace_state()


def tracing() -> bool:
    """Whether the caller is inside `jit`, `vmap`, `grad` or another transformation."""
    return jax.extend.core.get_opaque_trace_state() != _UNTRACED


def padded_count(count: int, step: int = 256) -> int:
    """`count` rounded up to a power of two (at least 8), or above `step` to a multiple of it."""
    return max(8, 1 << (count - 1).bit_length()) if count <= step else -(-count // step) * step


def padded(rows: np.ndarray, count: int = 0, fill: Any = 0, columns: int = 1) -> np.ndarray:
    """`rows` filled up to `count` rows, or to `padded_count`, and to a multiple of `columns`."""
    if _first_process() != os.getpid():  # every plain call passes here on its way to JAX
        raise InputError(
            "This process was forked after JAX had started, so it would hang. Fork before the "
            "first use, or start workers with multiprocessing's 'spawn'.",
            "forked",
        )
    shape = [count or padded_count(len(rows)), *rows.shape[1:]]
    shape[-1] = -(-shape[-1] // columns) * columns
    out = np.full(shape, fill, rows.dtype)
    out[tuple(map(slice, rows.shape))] = rows
    return out


def joined(part: Callable[[slice], Any], count: int, size: int) -> np.ndarray:
    """An array of `count` rows, of which `part` computes `size` at a time, on every core."""
    first, *rest = spans(count, size) or [slice(0, 0)]
    head = np.asarray(part(first))
    if not rest:
        return np.require(head, requirements=["C", "W"])
    out = np.empty((count, *head.shape[1:]), head.dtype)
    out[first] = head
    thread_map(lambda rows: np.copyto(out[rows], part(rows)), rest, grain=3)
    return out


def by_rows(function: Callable, rows: np.ndarray, size: int = BLOCK_ROWS) -> np.ndarray:
    """Applies a row-wise `function` to at most `size` rows at a time.

    At the default size every call has one shape, so a row's result is the same in any batch.
    """

    def part(span: slice) -> np.ndarray:
        some, count = rows[span], size if size == BLOCK_ROWS else 0
        fill = some[-1] if len(some) else 1  # zeros may be invalid input
        return np.asarray(function(padded(some, count, fill)))[: len(some)]

    return joined(part, len(rows), size)


def by_tiles(function: Callable, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The float32 matrix of `function`, which scores every pair of rows, one tile at a time."""
    out = np.empty((len(first), len(second)), np.float32)
    for rows in spans(len(first), TILE):
        for columns in spans(len(second), TILE):
            sides, tile = (first[rows], second[columns]), out[rows, columns]
            found = function(*(padded(side, fill=side[-1]) for side in sides))
            tile[:] = np.asarray(found)[: tile.shape[0], : tile.shape[1]]
    return out
