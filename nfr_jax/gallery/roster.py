"""The enrolled names, and the slot (row number) of each person's template.

SQLite stores each name twice, in a table and in its index, and normally reads only one. Lookups
here check both, so that damage to one copy can neither hide a person nor invent one.
"""

import collections
import functools
import sqlite3
from collections.abc import Sequence

from nfr_jax.common.text import plain_subject
from nfr_jax.gallery.database import Damage

FEW = 500  # up to this many names, single lookups are faster than reading all names
INDEXED = "people INDEXED BY sqlite_autoindex_people_1"
DISAGREE = "its two lists of names differ"


class Roster:
    """The names of a gallery, as they were at the start of one transaction.

    Args:
        db: the open gallery.
        plain: whether every stored name is known to be normalised by `plain_subject`. Gallery
            format 1 did not normalise names.
    """

    def __init__(self, db: sqlite3.Connection, plain: bool) -> None:
        self._db, self._plain = db, plain

    @functools.cached_property
    def slots(self) -> dict[str, int]:
        """A dict from every name to its slot, sorted by name."""
        slots = dict(self._db.execute(f"SELECT subject, slot FROM {INDEXED} ORDER BY subject"))
        unseen = slots.copy()
        for name, slot in self._db.execute("SELECT subject, slot FROM people NOT INDEXED"):
            if not isinstance(name, str) or unseen.pop(name, None) != slot:
                raise Damage(DISAGREE)
        if unseen:
            raise Damage(DISAGREE)
        return slots

    def count(self) -> int:
        """The number of people in the index, for callers to compare with the table."""
        return self._db.execute(f"SELECT count(subject) FROM {INDEXED}").fetchone()[0]

    def find(self, names: Sequence[str]) -> dict[str, tuple[str, int]]:
        """Maps each of `names` that is enrolled to its stored spelling and its slot.

        An exact match is preferred, so that two stored spellings of one name can both be found.
        """
        if len(names) <= FEW:
            # Bytes on a command line that are not UTF-8 arrive as surrogates, which SQLite refuses.
            names = [name for name in names if name.encode(errors="ignore").decode() == name]
            found = {name: (name, slot) for name in names if (slot := self._indexed(name))}
            missing = [name for name in names if name not in found]
            if not missing:
                return found
            if self._plain and all(plain_subject(name) == name for name in missing):
                marks = ", ".join("?" * len(missing))
                query = f"SELECT 1 FROM people NOT INDEXED WHERE subject IN ({marks})"
                if self._db.execute(query, missing).fetchall():
                    raise Damage(DISAGREE)
                return found
        if not self.slots:
            return {}
        spellings = ((name, [name] if name in self.slots else self.alike(name)) for name in names)
        return {name: (stored[0], self.slots[stored[0]]) for name, stored in spellings if stored}

    def alike(self, name: str) -> list[str]:
        """Every stored name that normalises to the same as `name`, the normalised one first."""
        plain = plain_subject(name)
        return [plain] * (plain in self.slots) + self.odd_spellings.get(plain, [])

    @functools.cached_property
    def odd_spellings(self) -> dict[str, list[str]]:
        """The stored names that are not normalised, keyed by their normalised spelling."""
        odd = collections.defaultdict(list)
        for name in () if self._plain else self.slots:
            if (plain := plain_subject(name)) != name:
                odd[plain].append(name)
        return odd

    def _indexed(self, name: str) -> int | None:
        found = self._db.execute(f"SELECT slot FROM {INDEXED} WHERE subject = ?", (name,))
        for (slot,) in found.fetchall():
            row = self._db.execute("SELECT subject FROM people NOT INDEXED WHERE slot = ?", (slot,))
            if row.fetchall() != [(name,)]:
                raise Damage(DISAGREE)
            return slot
        return None
