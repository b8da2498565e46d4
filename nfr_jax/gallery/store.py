"""The gallery file: one SQLite database, with one packed negative template a person.

SQLite moves records between pages when some are deleted, and can leave copies behind even with
`secure_delete`. So templates sit in slots of one size that are only appended or overwritten in
place, and a removed person's slot is zeroed and used again.
"""

import contextlib
import dataclasses
import itertools
import sqlite3
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from nfr_jax.atomic import atomic_write
from nfr_jax.errors import InputError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"NFRg")
WAIT_SECONDS = 300  # for another writer
CHECKSUM_BYTES = 4

SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE gallery (model TEXT NOT NULL, revision TEXT NOT NULL);
CREATE TABLE people (slot INTEGER PRIMARY KEY, subject TEXT NOT NULL UNIQUE);
CREATE TABLE templates (slot INTEGER PRIMARY KEY, template BLOB NOT NULL);
CREATE TABLE vacant (slot INTEGER PRIMARY KEY);
"""
RECORDS = "SELECT subject, template FROM people LEFT JOIN templates USING (slot)"

Record = tuple[str, bytes]


def _checksum(subject: str, template: bytes) -> bytes:
    return zlib.crc32(template, zlib.crc32(subject.encode())).to_bytes(CHECKSUM_BYTES)


@dataclasses.dataclass(frozen=True)
class Store:
    """Bytes by subject. Each call is one transaction.

    Attributes:
        path: the file.
        model: the fingerprint of the model that must have made it, or None for any.
    """

    path: Path
    model: str | None = None

    def subjects(self) -> list[str]:
        """Everybody enrolled, sorted."""
        with self._transaction() as db:
            return [subject for (subject,) in db.execute("SELECT subject FROM people ORDER BY 1")]

    def get(self, subject: str) -> bytes:
        """One person's template, without reading any other."""
        with self._transaction() as db:
            record = db.execute(f"{RECORDS} WHERE subject = ?", (subject,)).fetchone()
        if record is None:
            raise self._not_enrolled(subject)
        return self._checked(record)[1]

    @contextlib.contextmanager
    def scan(self) -> Iterator[tuple[str, int, Iterator[Record]]]:
        """A text that changes with every write, the most records there can be, and the records."""
        with self._transaction() as db:
            (revision,) = db.execute("SELECT revision FROM gallery").fetchone()
            yield revision, self._last_slot(db), map(self._checked, db.execute(RECORDS))

    def put(self, batches: Iterable[Sequence[Record]], replace: bool) -> int:
        """Stores all records or none, and returns how many replaced an older one."""
        if not self.path.exists():
            self._create()
        replaced = 0
        with self._transaction(write=True) as db:
            last = self._last_slot(db)
            vacant = [slot for (slot,) in db.execute("SELECT slot FROM vacant ORDER BY slot")]
            unused = itertools.chain(vacant, itertools.count(last + 1))
            for batch in batches:
                people, templates = [], []
                for subject, template in batch:
                    slot = self._slot(db, subject) if last else None
                    if slot is None:
                        slot = next(unused)
                        people.append((slot, subject))
                    elif not replace:
                        raise InputError(
                            f"{subject!r} is already enrolled, so nobody was added. "
                            "Ask to replace the old template (--replace)."
                        )
                    templates.append((slot, template + _checksum(subject, template)))
                replaced += len(templates) - len(people)
                db.executemany("INSERT INTO people VALUES (?, ?)", people)
                db.executemany(
                    "INSERT INTO templates VALUES (?, ?) "
                    "ON CONFLICT (slot) DO UPDATE SET template = excluded.template",
                    templates,
                )
            db.execute("DELETE FROM vacant WHERE slot < ?", (next(unused),))
        return replaced

    def remove(self, subject: str) -> None:
        """Erases a person and their template."""
        with self._transaction(write=True) as db:
            if (slot := self._slot(db, subject)) is None:
                raise self._not_enrolled(subject)
            erase = "UPDATE templates SET template = zeroblob(length(template)) WHERE slot = ?"
            db.execute(erase, (slot,))
            db.execute("DELETE FROM people WHERE slot = ?", (slot,))
            db.execute("INSERT INTO vacant VALUES (?)", (slot,))

    def _create(self) -> None:
        """An empty gallery appears whole, and never over one that another writer just made."""
        with contextlib.closing(sqlite3.connect(":memory:")) as db:
            db.executescript(SCHEMA)
            db.execute("INSERT INTO gallery VALUES (?, '')", (self.model,))
            db.commit()
            with contextlib.suppress(FileExistsError), atomic_write(self.path, new=True) as file:
                file.write(db.serialize())

    @contextlib.contextmanager
    def _transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise InputError(f"There is no gallery at {self.path}. Enrol somebody to make one.")
        uri = f"{self.path.absolute().as_uri()}?mode=rw"
        try:
            connection = sqlite3.connect(uri, WAIT_SECONDS, isolation_level=None, uri=True)
            with contextlib.closing(connection) as db:  # closing rolls back
                # The rollback journal holds old bytes only until the commit deletes it.
                for pragma in ("secure_delete = ON", "synchronous = EXTRA", "temp_store = MEMORY"):
                    db.execute(f"PRAGMA {pragma}")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                self._check_header(db)
                yield db
                if write:
                    db.execute("UPDATE gallery SET revision = ?", (uuid.uuid4().hex,))
                db.execute("COMMIT")
        except sqlite3.Error as error:
            broken = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
            if getattr(error, "sqlite_errorname", broken[0]).startswith(broken):
                raise InputError(f"{self.path} is damaged or not a gallery: {error}.") from None
            raise InputError(f"Cannot use {self.path}: {error}. Nothing was changed.") from None

    def _check_header(self, db: sqlite3.Connection) -> None:
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if application == APPLICATION_ID and version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has gallery format {version}, newer than this release's "
                f"{FORMAT_VERSION}. Upgrade nfr-jax."
            )
        ours = application == APPLICATION_ID
        if not ours or not (header := db.execute("SELECT model FROM gallery").fetchone()):
            raise InputError(f"{self.path} is damaged or not a gallery.")
        if self.model not in (None, header[0]):
            raise InputError(
                f"{self.path} was made with another model ({header[0][:12]}) "
                f"than this one ({self.model:.12})."
            )

    def _checked(self, record: Record) -> Record:
        subject, stored = record
        if isinstance(subject, str) and isinstance(stored, bytes):
            template = stored[:-CHECKSUM_BYTES]
            if stored[-CHECKSUM_BYTES:] == _checksum(subject, template):
                return subject, template
        raise InputError(f"{self.path} is damaged: the record of {subject!r} fails its checksum.")

    def _last_slot(self, db: sqlite3.Connection) -> int:
        return db.execute("SELECT coalesce(max(slot), 0) FROM templates").fetchone()[0]

    def _slot(self, db: sqlite3.Connection, subject: str) -> int | None:
        found = db.execute("SELECT slot FROM people WHERE subject = ?", (subject,)).fetchone()
        return found and found[0]

    def _not_enrolled(self, subject: str) -> InputError:
        return InputError(f"{subject!r} is not enrolled in {self.path}.")
