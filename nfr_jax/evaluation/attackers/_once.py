"""Caches work that all tuning trials on one task share."""

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

from nfr_jax.evaluation.attacker import Task

T = TypeVar("T")


def once_per_task(function: Callable[[Task], T]) -> Callable[[Task], T]:
    """Remembers `function`'s value for as long as its task lives."""
    known: weakref.WeakKeyDictionary[Task, T] = weakref.WeakKeyDictionary()

    @functools.wraps(function)
    def remembered(task: Task) -> T:
        if task not in known:
            known[task] = function(task)
        return known[task]

    return remembered
