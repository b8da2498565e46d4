"""The lock around work that threads cannot share: dlib's scanner, and BLAS's thread limit."""

import os
import threading

LOCK = threading.Lock()

if hasattr(os, "register_at_fork"):  # A child must not inherit it from a thread that it lacks.
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
