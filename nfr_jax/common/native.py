"""Compiles loops with Numba, once, and keeps them on disk where that can be written."""

from collections.abc import Callable
from typing import Any

import numba

# Without Python's check for a division by zero, a loop that divides can still be vectorised.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def compiled(function: Callable) -> Any:
    """`function` as machine code that lets other threads run."""
    try:
        return numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # no folder is writable, as for a service account
        return numba.njit(**OPTIONS)(function)
