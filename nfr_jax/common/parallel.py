"""Threads for work that releases the interpreter lock."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_map[T, R](
    function: Callable[[T], R], items: Sequence[T], grain: int = 1, most_threads: int | None = None
) -> list[R]:
    """`list(map(function, items))`, on up to one thread per core.

    It starts at most one thread per `grain` items, since a thread does not pay off for less work.
    """
    if (threads := min(len(items) // grain, cores(), most_threads or len(items))) <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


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
