"""Threads for work that releases the interpreter lock."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor

_worker = threading.local()  # `stop` is set when the outermost `thread_map` has failed


def cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def check_stopped() -> None:
    """Ends this thread's work if its `thread_map` has failed. Only the main thread gets Ctrl-C."""
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise CancelledError


def thread_map[T, R](
    function: Callable[[T], R], items: Sequence[T], grain: int = 1, most_threads: int | None = None
) -> list[R]:
    """`list(map(function, items))`, on up to one thread per core.

    It starts at most one thread per `grain` items, since a thread does not pay off for less work.
    After an error or a Ctrl-C no further item starts, here or in any `thread_map` that it runs.
    """

    def call(item: T) -> R:
        check_stopped()
        return function(item)

    if (threads := min(len(items) // grain, cores(), most_threads or len(items))) <= 1:
        return list(map(call, items))
    outer = getattr(_worker, "stop", None)
    stop = outer or threading.Event()
    with ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "stop", stop)) as pool:
        try:
            return list(pool.map(call, items))
        finally:
            if not outer:
                stop.set()


def spans(count: int, size: int) -> list[slice]:
    """Cuts `range(count)` into slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def prefetched[T](items: Iterator[T]) -> Iterator[T]:
    """The same items, of which a thread computes the next while the caller uses this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
