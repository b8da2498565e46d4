"""The gallery file: one encrypted negative template per person.

SQLite moves records between pages when some are deleted, and can leave copies behind even with
`secure_delete`. So templates sit in slots of one size that are only appended or overwritten in
place, and a removed person's slot is zeroed and used again.
"""

import bisect
import contextlib
import dataclasses
import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from nfr_jax.common.atomic import atomic_path, check_output
from nfr_jax.common.errors import InputError
from nfr_jax.gallery import database
from nfr_jax.gallery.database import Damage
from nfr_jax.gallery.roster import DISAGREE, Roster

if TYPE_CHECKING:  # `list` and `remove` start faster without the cipher
    from nfr_jax.gallery.sealing import ModelKey, Seal

RECORDS = "SELECT subject, template FROM people NOT INDEXED LEFT JOIN templates USING (slot)"
OVERWRITE = "UPDATE templates SET template = ? WHERE slot = ?"
SCANNED_PEOPLE = 32  # people per batch; small enough to stay in the CPU cache
RESEALED_SLOTS = 256  # slots re-encrypted per batch

Batch = tuple[Sequence[str], list[bytes]]  # subjects, and their templates


@dataclasses.dataclass
class _Open:
    """An open transaction. `seal` decrypts the records, and is None without a model."""

    db: sqlite3.Connection
    roster: Roster
    seal: Any
    plain: bool

    def templates(self, subjects: Sequence[str], records: Sequence[bytes]) -> list[bytes]:
        templates = list(map(self.seal.open, subjects, records))
        if not all(templates):
            subject = subjects[[*map(bool, templates)].index(False)]
            raise Damage(f"the record of {subject!r} was changed or moved")
        return templates


@dataclasses.dataclass(frozen=True)
class Store:
    """Reads and writes templates by subject. Each call is one transaction.

    Attributes:
        path: the file.
        key: the key of the model that made the file. Listing and removing people need no key.
    """

    path: Path
    key: "ModelKey | None" = None

    def subjects(self) -> list[str]:
        """The sorted names of all enrolled people."""
        with self._transaction() as file:
            return list(file.roster.slots)

    def known(self, subjects: Sequence[str]) -> set[str]:
        """Those of `subjects` who are enrolled."""
        with self._transaction() as file:
            return set(file.roster.find(subjects))

    def get(self, subject: str) -> tuple[str, bytes]:
        """One person's name as it is stored, and their template."""
        with self._transaction() as file:
            name, slot = self._find(file, subject)
            query = "SELECT (SELECT template FROM templates WHERE slot = ?)"
            return name, file.templates([name], file.db.execute(query, (slot,)).fetchone())[0]

    def sample(self, count: int) -> dict[str, bytes]:
        """Up to `count` people's templates: the latest, and others from all over the file.

        Those that fail to decrypt are left out, so that one damaged record locks out one person.
        """
        with self._transaction() as file:
            (last,) = file.db.execute("SELECT coalesce(max(slot), 0) FROM people").fetchone()
            spread = range(last, 0, -max(2 * last // count, 1))[: count // 2]
            query = f"{RECORDS} WHERE slot IN ({', '.join(map(str, spread))})"
            others = dict(file.db.execute(query))
            records: dict[str, bytes] = {}
            for subject, record in file.db.execute(f"{RECORDS} ORDER BY slot DESC LIMIT {count}"):
                if len(records) + len(others) == count:
                    break
                records[subject] = others.pop(subject, record)
            opened = {name: file.seal.open(name, one) for name, one in (records | others).items()}
            return {name: template for name, template in opened.items() if template}

    def check_key(self) -> None:
        """Raises unless `rekey` could open the file."""
        with self._transaction(rotating=True):
            pass

    def revision(self) -> str:
        """A string that changes with every write."""
        with self._transaction() as file:
            return database.revision(file.db)

    @contextlib.contextmanager
    def scan(self) -> Iterator[tuple[int, Iterator[Batch]]]:
        """The number of people, and everybody in batches of `SCANNED_PEOPLE`."""
        with self._transaction() as file:
            count = file.roster.count()

            def batches() -> Iterator[Batch]:
                cursor, seen, total = file.db.execute(RECORDS), set[str](), 0
                while (rows := cursor.fetchmany(SCANNED_PEOPLE)) and total + len(rows) <= count:
                    subjects, records = zip(*rows, strict=True)
                    yield subjects, file.templates(subjects, records)
                    seen.update(subjects)
                    total += len(rows)
                if rows or len(seen) != count:
                    raise Damage(DISAGREE)

            yield count, batches()

    def put(
        self,
        batches: Iterable[Mapping[str, bytes]],
        known: Literal["refuse", "replace", "skip"] = "refuse",
    ) -> tuple[int, list[str]]:
        """Stores batches of templates by subject, all or none.

        Args:
            batches: dicts from a name, normalised by `plain_subject`, to its packed template.
            known: what to do with a person who is already enrolled.

        Returns:
            The number of people added, and the names that were already enrolled.
        """
        assert self.key is not None
        database.create(self.path, _header(self.key.new_seal(), plain=True))
        added, met = 0, list[str]()
        with self._transaction(write=True) as file:
            db = file.db
            (last,) = db.execute("SELECT coalesce(max(slot), 0) FROM templates").fetchone()
            vacant = [slot for (slot,) in db.execute("SELECT slot FROM vacant ORDER BY slot")]
            if not all(0 < slot <= last for slot in vacant):
                raise Damage("a vacant slot lies outside it")
            unused = itertools.chain(vacant, itertools.count(last + 1))
            for batch in batches:
                found = file.roster.find(list(batch))
                if found and known == "refuse":
                    raise InputError(
                        f"{min(found)!r} is already enrolled, so nobody was added. Ask to replace "
                        "known people (--replace), or to skip them (--skip-existing).",
                        "already_enrolled",
                    )
                new = [name for name in batch if name not in found]
                slots = list(itertools.islice(unused, len(new)))
                database.insert(db, "people", slots, new)
                records = file.seal.close(new, map(batch.__getitem__, new))
                reused = bisect.bisect(slots, last)
                db.executemany(OVERWRITE, zip(records[:reused], slots[:reused], strict=True))
                database.insert(db, "templates", slots[reused:], records[reused:])
                if found and known == "replace":
                    stored, places = zip(*found.values(), strict=True)
                    records = file.seal.close(stored, map(batch.__getitem__, found))
                    db.executemany(OVERWRITE, zip(records, places, strict=True))
                added += len(new)
                met += found
            db.execute("DELETE FROM vacant WHERE slot < ?", (next(unused),))
        return added, met

    def remove(self, subject: str) -> list[str]:
        """Erases a person and their template, and returns the name's other stored spellings."""
        with self._transaction(write=True) as file:
            name, slot = self._find(file, subject)
            others = [] if file.plain else [n for n in file.roster.alike(name) if n != name]
            erase = "UPDATE templates SET template = zeroblob(length(template)) WHERE slot = ?"
            file.db.execute(erase, (slot,))
            file.db.execute("DELETE FROM people WHERE slot = ?", (slot,))
            file.db.execute("INSERT INTO vacant VALUES (?)", (slot,))
        return others

    def rekey(self, key: "ModelKey") -> None:
        """Re-encrypts every template, so that only `key` opens the file."""
        with self._transaction(write=True, rotating=True) as file:
            _reseal(file, key.new_seal())

    def backup(self, output: Path) -> int:
        """Writes a consistent copy of the gallery, and returns the number of people in it."""
        check_output(output, self.path)
        with atomic_path(output) as partial:
            with self._transaction() as file, contextlib.closing(sqlite3.connect(partial)) as copy:
                copy.execute("PRAGMA journal_mode = OFF")  # a temporary file needs no journal
                file.db.backup(copy)
            try:  # check the copy after the transaction, so that writers need not wait
                with database.transaction(partial) as db:
                    database.check_pages(db)
                    return Roster(db, plain=False).count()
            except InputError as error:
                message = str(error).replace(str(partial), str(self.path))
                raise InputError(message, error.code) from None

    @contextlib.contextmanager
    def _transaction(self, write: bool = False, rotating: bool = False) -> Iterator[_Open]:
        """Opens a transaction, and checks that `self.key`, if any, opens the gallery.

        Anybody could have written a file of format 1, so a key opens one only for `rotating`.
        """
        with database.transaction(self.path, write) as db:
            version = database.version(db)
            salt, check, plain = _read_header(db, version)
            if self.key and version == 1 and not rotating:
                raise InputError(
                    f"{self.path} is not sealed, so anybody could have written it. If it is your "
                    "own from release 0.1.0, seal it with `nfr rotate`.",
                    "unsealed",
                )
            seal = self.key and self.key.reader(version, salt, check)
            if self.key and not seal:
                raise InputError(
                    f"{self.path} was made with another model than this one, or has another key "
                    "since a rotation.",
                    "wrong_model",
                )
            yield _Open(db, Roster(db, plain), seal, plain)

    def _find(self, file: _Open, subject: str) -> tuple[str, int]:
        if not (found := file.roster.find([subject])):
            raise InputError(f"{subject!r} is not enrolled in {self.path}.", "not_enrolled")
        return found[subject]


def _header(seal: "Seal", plain: bool) -> str:
    return json.dumps({"salt": seal.salt, "check": seal.check, "plain_names": plain})


def _read_header(db: sqlite3.Connection, version: int) -> tuple[str, str, bool]:
    try:
        ((text,),) = db.execute("SELECT model FROM gallery").fetchall()
        if version == 1:
            return "", text, False
        header = json.loads(text)
        return str(header["salt"]), header["check"], header["plain_names"] is True
    except (KeyError, TypeError, ValueError):
        raise Damage("its header cannot be read") from None


def _reseal(file: _Open, seal: "Seal") -> None:
    """Re-encrypts all records with `seal`, moving them to a new table.

    Old rows are deleted batch by batch, so that SQLite zeroes their pages and reuses them.
    """
    db = file.db
    database.check_pages(db)
    db.execute("ALTER TABLE templates RENAME TO old")
    db.execute(database.TABLES["templates"])
    (size,) = db.execute("SELECT coalesce((SELECT length(template) FROM old), 0)").fetchone()
    blank, moved = bytes(size + seal.overhead - file.seal.overhead), 0
    query = "SELECT slot, subject, template FROM old LEFT JOIN people USING (slot) ORDER BY slot"
    while rows := db.execute(f"{query} LIMIT {RESEALED_SLOTS}").fetchall():
        db.execute("DELETE FROM old WHERE slot <= ?", (rows[-1][0],))
        records = {name: record for _, name, record in rows if name is not None}
        clear = file.templates(list(records), list(records.values()))
        sealed = dict(zip(records, seal.close(list(records), clear), strict=True))
        slots, names, _ = zip(*rows, strict=True)
        database.insert(db, "templates", slots, [sealed.get(name, blank) for name in names])
        moved += len(sealed)
    if moved != file.roster.count():
        raise Damage("somebody has no record")
    db.execute("DROP TABLE old")
    plain = not file.roster.odd_spellings
    db.execute("UPDATE gallery SET model = ?", (_header(seal, plain),))
    db.execute(f"PRAGMA user_version = {database.FORMAT_VERSION}")
