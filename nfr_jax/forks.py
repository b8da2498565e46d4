"""Detects a fork after JAX has started. The child lacks JAX's threads and would hang on them."""

import os
import sys

from nfr_jax.errors import InputError

_forked_after_use = False


def check_not_forked() -> None:
    """Raises `InputError` if this process was forked after JAX had started."""
    if _forked_after_use:
        raise InputError(
            "This process was forked after JAX had started, so it would hang. Fork before the "
            "first use, or start workers with multiprocessing's 'spawn'.",
            "forked",
        )


def _note_fork() -> None:
    global _forked_after_use
    # Read the private state: JAX's public functions would start it, and its private check takes a
    # lock.
    _forked_after_use = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_note_fork)
