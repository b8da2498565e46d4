"""A lock for what is not thread-safe: dlib's face detector, and setting BLAS's thread limit."""

import os
import threading

LOCK = threading.Lock()

if hasattr(os, "register_at_fork"):  # Else a child could inherit it locked, and hang.
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
