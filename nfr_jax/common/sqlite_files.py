"""Opens files that may be galleries in use.

Only SQLite may open one: a process loses its locks on a file when it closes any other handle to it.
"""

import contextlib
import os
import sqlite3
import urllib.parse
from pathlib import Path, PurePath

APPLICATION_ID = int.from_bytes(b"NFRg")


def uri(path: PurePath) -> str:
    """The SQLite URI of an absolute path.

    `Path.as_uri` gives `file://server/share` for a network path, which SQLite refuses.
    """
    text = urllib.parse.quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{text}" if text.startswith("/") else f"file:///{text}"


def connect(path: Path, mode: str, wait: float = 0) -> contextlib.closing[sqlite3.Connection]:
    """A connection that rolls back any open transaction when it is closed."""
    address = f"{uri(path.absolute())}?{mode}"
    return contextlib.closing(
        sqlite3.connect(address, timeout=wait, isolation_level=None, uri=True)
    )


def is_gallery(path: Path) -> bool:
    """Whether the file is a gallery, or a database too damaged to tell. It waits for no lock."""
    if not path.is_file():
        return False
    try:
        with connect(path, "mode=ro&immutable=1") as db:
            return db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
    except sqlite3.Error as error:  # one in the middle of a write may look damaged too
        return error.sqlite_errorname == "SQLITE_CORRUPT"
