"""Keeps the memory of threaded work independent of the number of cores."""

import contextlib
import ctypes
import sys
import threading
from collections.abc import Iterator


def return_free_memory() -> None:
    """Gives freed memory back to the system. glibc would keep up to gigabytes of it for reuse."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


class MemoryBudget:
    """Lets threads run together only while their reserved memory totals at most `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self._limit, self._used, self._changed = limit, 0, threading.Condition()

    @contextlib.contextmanager
    def reserved(self, size: int) -> Iterator[None]:
        """Waits for `size` bytes and holds them. Work larger than the limit runs alone."""
        with self._changed:
            self._changed.wait_for(lambda: not self._used or self._used + size <= self._limit)
            self._used += size
        try:
            if 2 * size > self._limit:
                return_free_memory()
            yield
        finally:
            with self._changed:
                self._used -= size
                self._changed.notify_all()
