"""Compiles loops with Numba, once, and keeps them on disk where that can be written."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable) -> Any:
    """`function` as machine code that lets other threads run."""
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # no folder is writable, as for a service account
        return numba.njit(nogil=True)(function)
