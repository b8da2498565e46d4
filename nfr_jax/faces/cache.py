"""A disk cache of outcomes, keyed by image content, with one database per extractor."""

import contextlib
import sqlite3
from collections.abc import Iterator

from nfr_jax.common.downloads import cache_folder
from nfr_jax.common.errors import InputError
from nfr_jax.faces.outcome import Outcome

_VERSION = 3  # Raise it when decoding, detection, alignment or a quality check changes.
GET = f"SELECT {', '.join(Outcome._fields)} FROM outcomes WHERE digest = ?"
PUT = f"REPLACE INTO outcomes VALUES (?{', ?' * len(Outcome._fields)})"


@contextlib.contextmanager
def open_cache(identity: str) -> Iterator[sqlite3.Connection]:
    """The cache of the extractor with this identity."""
    path = cache_folder("embeddings") / f"{identity}-v{_VERSION}.sqlite"
    columns = ", ".join(Outcome._fields)
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as db:
            db.execute(f"CREATE TABLE IF NOT EXISTS outcomes (digest PRIMARY KEY, {columns})")
            yield db
    except sqlite3.Error as error:
        raise InputError(f"Cannot use the cache {path}: {error}. It is safe to delete.") from None
