"""Packs templates into bit planes, where plane i holds bit i of every symbol.

That takes two bits per symbol at k = 3 or 4, and never more than four.
"""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import spans, thread_map
from nfr_jax.core.templates import share_of

VECTOR_BYTES = 64  # planes are padded and aligned to one 512-bit vector
BATCH_SYMBOLS = 1 << 20  # symbols handled at once, which stay in cache


@dataclasses.dataclass(frozen=True)
class Layout:
    """A template's length L and number of bins k, which fix how it is packed."""

    length: int
    bins: int

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of one packed template: (planes, bytes per plane)."""
        vectors = -(-self.length // (8 * VECTOR_BYTES))
        return int(self.bins - 1).bit_length(), vectors * VECTOR_BYTES

    def empty(self, count: int) -> np.ndarray:
        """A zeroed array for `count` packed templates, aligned to `VECTOR_BYTES`."""
        size = count * math.prod(self.shape)
        buffer = np.zeros(size + VECTOR_BYTES, np.uint8)
        start = -buffer.ctypes.data % VECTOR_BYTES
        return buffer[start : start + size].reshape(count, *self.shape)

    def check(self, templates: ArrayLike) -> np.ndarray:
        """Validates `templates` and returns them as (n, L) uint8. A single one becomes (1, L)."""
        rows = np.atleast_2d(np.asarray(templates))
        if rows.ndim != 2 or rows.shape[1] != self.length:
            raise InputError(f"Templates must have {self.length} symbols, not shape {rows.shape}.")
        if rows.dtype.kind not in "iu":
            raise InputError(f"Templates hold whole numbers, not {rows.dtype}.")
        if rows.size and (rows.max() >= self.bins or (rows.dtype.kind == "i" and rows.min() < 0)):
            raise InputError(f"Template symbols must be from 0 to {self.bins - 1}.")
        return rows.astype(np.uint8, copy=False)

    def pack(self, templates: np.ndarray) -> np.ndarray:
        """Checked templates as (n, *shape) uint8, least significant bit first."""
        packed = self.empty(len(templates))

        def fill(rows: slice) -> None:
            for plane in range(self.shape[0]):
                bits = np.packbits(templates[rows] & (1 << plane), axis=-1, bitorder="little")
                packed[rows, plane, : bits.shape[-1]] = bits

        thread_map(fill, spans(len(templates), max(1, BATCH_SYMBOLS // self.length)), grain=8)
        return packed

    def nhd(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Equation 1 for every pair of a few packed templates, with no kernel to compile."""
        unlike = first.view(np.uint64)[:, None] ^ second.view(np.uint64)
        return share_of(np.bitwise_count(np.bitwise_or.reduce(unlike, 2)).sum(2), self.length)

    def unpack(self, packed: Any) -> Any:
        """The templates that `pack` was given. It takes NumPy's arrays, or JAX's."""
        xp = packed.__array_namespace__()
        bits = xp.unpackbits(packed, axis=-1, count=self.length, bitorder="little")
        return sum(bits[:, plane] << plane for plane in range(self.shape[0]))
