"""The SQLite side of a gallery file: its tables, its transactions and its journal.

A killed writer leaves a rollback journal of old pages. SQLite copies those into whichever file next
has the gallery's name, which would corrupt a restored backup. So each write starts by changing
the gallery's revision. That puts the old revision in the journal, and the new one ends in the
journal's random nonce. A file that has neither revision is refused until the journal is gone.
"""

import contextlib
import itertools
import os
import sqlite3
import threading
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from nfr_jax.common.errors import InputError, brief
from nfr_jax.common.parallel import spans
from nfr_jax.common.sqlite_files import APPLICATION_ID, connect

FORMAT_VERSION = 2
WAIT_SECONDS = 300  # how long to wait for another writer
PAGE_BYTES = 32768  # records of 4 KB would leave a quarter of a 16 KB page empty
INSERTED_ROWS = 1024

# Gallery formats 1 and 2 both have these tables.
TABLES = {
    "gallery": "CREATE TABLE gallery (model TEXT NOT NULL, revision TEXT NOT NULL)",
    "people": "CREATE TABLE people (slot INTEGER PRIMARY KEY, subject TEXT NOT NULL UNIQUE)",
    "templates": "CREATE TABLE templates (slot INTEGER PRIMARY KEY, template BLOB NOT NULL)",
    "vacant": "CREATE TABLE vacant (slot INTEGER PRIMARY KEY)",
}
SETTINGS = (
    f"page_size = {PAGE_BYTES}",  # affects only a new file
    "secure_delete = ON",
    "synchronous = EXTRA",
    "temp_store = MEMORY",
    "cell_size_check = ON",
)
DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR", "SQLITE_CONSTRAINT", "SQLITE_MISMATCH")
# Making the file opens and closes it, which would release the lock of a thread that was quicker.
_CREATING = threading.Lock()


class Damage(sqlite3.DatabaseError):
    """The file's contents are invalid. `transaction` turns this into an `InputError`."""


def exists(path: Path) -> bool:
    """Whether `path` is a non-empty file. A gallery's file is empty while it is being created."""
    return path.is_file() and path.stat().st_size > 0


def create(path: Path, model: str) -> None:
    """Creates an empty gallery with the header `model`, unless `path` already holds a database."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _CREATING, contextlib.suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
    with _connection(path) as db:  # SQLite itself deletes the journal of an empty file
        if db.execute("PRAGMA page_count").fetchone()[0]:
            return
        with contextlib.suppress(OSError):  # some file systems have no modes
            path.chmod(0o600)
        db.execute("BEGIN IMMEDIATE")
        if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
            for table in TABLES.values():
                db.execute(table)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            db.execute("INSERT INTO gallery VALUES (?, '')", (model,))
        db.execute("COMMIT")


@contextlib.contextmanager
def transaction(path: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Checks the gallery's format and yields a connection, which commits only on success."""
    with _connection(path) as db:
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        _check_form(db, path)
        if write:
            _new_revision(db, path)
        yield db
        db.execute("COMMIT")


def version(db: sqlite3.Connection) -> int:
    """The gallery's format version."""
    return db.execute("PRAGMA user_version").fetchone()[0]


def revision(db: sqlite3.Connection) -> str:
    """A string that changes with every write."""
    return str(db.execute("SELECT max(revision) FROM gallery").fetchone()[0])


def check_pages(db: sqlite3.Connection) -> None:
    """Runs SQLite's integrity check on the whole file, and raises `Damage` if it fails."""
    if db.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
        raise Damage("it fails SQLite's integrity check")


def insert(db: sqlite3.Connection, table: str, slots: Sequence[int], values: Sequence) -> None:
    """Inserts (slot, value) rows, many per statement so that the GIL is released for longer."""
    for rows in spans(len(slots), INSERTED_ROWS):
        marks = ", ".join(["(?, ?)"] * (rows.stop - rows.start))
        cells = itertools.chain.from_iterable(zip(slots[rows], values[rows], strict=True))
        db.execute(f"INSERT OR FAIL INTO {table} VALUES {marks}", list(cells))


@contextlib.contextmanager
def _connection(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.is_file():
        raise InputError(
            f"There is no gallery at {path}. Enrol somebody to make one.", "no_gallery"
        )
    try:
        _check_journal(path)
        with connect(path, "mode=rw", WAIT_SECONDS) as db:
            for setting in SETTINGS:
                db.execute(f"PRAGMA {setting}")
            yield db
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote the damage
        if getattr(error, "sqlite_errorname", DAMAGE[0]).startswith(DAMAGE):
            raise InputError(
                f"{path} is damaged or not a gallery: {brief(error)}.", "damaged"
            ) from None
        raise InputError(f"Cannot use {path}: {error}. Nothing was changed.", "storage") from None


def _check_form(db: sqlite3.Connection, path: Path) -> None:
    if not db.execute("PRAGMA page_count").fetchone()[0]:
        raise Damage("it is empty")
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise Damage("it lacks a gallery's mark")
    if version(db) > FORMAT_VERSION:
        raise InputError(
            f"{path} has gallery format {version(db)}, newer than this release's "
            f"{FORMAT_VERSION}. Upgrade nfr-jax.",
            "newer_format",
        )
    rows = db.execute("SELECT name, sql, rootpage FROM sqlite_master WHERE rootpage").fetchall()
    names, statements, roots = ({row[column] for row in rows} for column in range(3))
    whole = statements >= set(TABLES.values()) and "sqlite_autoindex_people_1" in names
    if version(db) < 1 or not whole or len(roots) < len(rows):
        raise Damage("its tables are not a gallery's")


def _journal(path: Path) -> Path:
    return Path(f"{path.resolve()}-journal")


def _new_revision(db: sqlite3.Connection, path: Path) -> None:
    fresh = uuid.uuid4().hex
    db.execute("UPDATE gallery SET revision = ?", (fresh,))
    with contextlib.suppress(FileNotFoundError), _journal(path).open("rb") as journal:
        db.execute("UPDATE gallery SET revision = ?", (f"{fresh}:{journal.read(16)[12:].hex()}",))


def _check_journal(path: Path) -> None:
    """Refuses a killed writer's journal that was not written for this version of the file."""
    name = _journal(path)
    # On any error, leave the journal to SQLite.
    with contextlib.suppress(OSError, sqlite3.Error, UnicodeDecodeError), name.open("rb") as file:
        if not _would_be_replayed(path):
            return
        with connect(path, "mode=ro&immutable=1") as db:
            start, mark = file.read(1 << 18), revision(db)
        ours = mark.encode() in start or mark.endswith(f":{start[12:16].hex()}")
        if not ours and os.path.samestat(os.fstat(file.fileno()), name.stat()):  # still there
            raise InputError(
                f"{name} may belong to another file. If you replaced the gallery, delete it.\n"
                "If another program was writing, let that program open the gallery first.",
                "foreign_journal",
            )


def _would_be_replayed(path: Path) -> bool:
    with connect(path, "mode=ro") as db:
        try:
            version(db)
        except sqlite3.OperationalError as error:
            return error.sqlite_errorname == "SQLITE_READONLY_ROLLBACK"
    return False
