"""Files that are whole or absent."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def atomic_write(path: PathLike, *, private: bool = True, new: bool = False) -> Iterator[IO[bytes]]:
    """A binary file that appears at `path` once it is complete.

    Args:
        path: where; missing folders are made.
        private: whether its owner alone may read it.
        new: whether to raise `FileExistsError` rather than replace a file.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, mode = path.with_name(f".{uuid.uuid4().hex}.partial"), 0o600 if private else 0o666
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.link if new else os.replace)(partial, path)
    except OSError as error:
        if error.errno and error.filename in (None, partial, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)
