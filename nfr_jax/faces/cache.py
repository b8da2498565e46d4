"""A disk cache of outcomes, keyed by image content, with one database per extractor."""

import contextlib
import sqlite3
from collections.abc import Iterator, Mapping

from nfr_jax.common.downloads import cache_folder
from nfr_jax.common.errors import InputError
from nfr_jax.faces.outcome import Outcome

_VERSION = 2  # Raise it when decoding, detection or alignment changes.


class Cache:
    """Outcomes by image digest. Each `put` commits, so a killed run keeps what it had stored."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute(
            "CREATE TABLE IF NOT EXISTS outcomes "
            "(digest BLOB PRIMARY KEY, embedding BLOB, fault TEXT, central INTEGER, "
            "bystanders INTEGER, code TEXT)"
        )

    def get(self, digest: bytes) -> Outcome | None:
        query = "SELECT embedding, fault, central, bystanders, code FROM outcomes WHERE digest = ?"
        row = self._connection.execute(query, (digest,)).fetchone()
        return row and Outcome(*row)

    def put(self, outcomes: Mapping[bytes, Outcome]) -> None:
        rows = [(digest, *outcome) for digest, outcome in outcomes.items()]
        with self._connection:
            self._connection.executemany("REPLACE INTO outcomes VALUES (?, ?, ?, ?, ?, ?)", rows)


@contextlib.contextmanager
def open_cache(identity: str) -> Iterator[Cache]:
    """The cache of the extractor with this identity."""
    path = cache_folder("embeddings") / f"{identity}-v{_VERSION}.sqlite"
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as connection:
            yield Cache(connection)
    except sqlite3.Error as error:
        raise InputError(f"Cannot use the cache {path}: {error}. It is safe to delete.") from None
