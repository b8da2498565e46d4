"""The gallery file under kills, damage and tampering. Templates here are random bytes."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import unicodedata
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
import pytest
from galleries import on_disk, refused
from hypothesis import given
from hypothesis import strategies as st

import nfr_jax
from benchmarks.kills import FIRST, everybody, write_first_format
from nfr_jax import InputError
from nfr_jax.common import sqlite_files
from nfr_jax.gallery import database
from nfr_jax.gallery.sealing import ModelKey
from nfr_jax.gallery.store import Store

ROOT = Path(__file__).parents[1]
KEY = ModelKey(b"secret")
OLD_MODEL = nfr_jax.load(FIRST / "nfr_eq.model")
OLD_KEY = ModelKey.of(OLD_MODEL)
# Enrols numbered batches, and prints each number once it is acknowledged.
WRITER = """
import os, sys
from pathlib import Path
from nfr_jax.gallery.sealing import ModelKey
from nfr_jax.gallery.store import Store
store, name, size = Store(Path(sys.argv[1]), ModelKey(b"secret")), sys.argv[2], int(sys.argv[3])
for batch in range(int(sys.argv[4])):
    store.put([{f"{name}/{batch}/{n}": os.urandom(1024) for n in range(size)}])
    print(batch, flush=True)
"""
# Dies with part of a transaction in the file: our own, or that of another program.
KILLED = """
import os, sqlite3, sys
from pathlib import Path
from nfr_jax.gallery.sealing import ModelKey
from nfr_jax.gallery.store import Store
def batches():
    yield {str(n): bytes(1024) for n in range(4000)}
    os.kill(os.getpid(), 9)
if sys.argv[2] == "ours":
    Store(Path(sys.argv[1]), ModelKey(b"secret")).put(batches(), "replace")
db = sqlite3.connect(sys.argv[1])
db.execute("PRAGMA cache_size = 1")
db.execute("UPDATE templates SET template = zeroblob(length(template))")
list(batches())
"""


def python(*args, **settings):
    command = [sys.executable, *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT, **settings)


def kill_a_writer(path, whose="ours"):
    with python("-c", KILLED, path, whose) as process:
        assert process.wait() == -signal.SIGKILL
    assert Path(f"{path}-journal").read_bytes()[0]  # one that SQLite would replay


def made_up(names, size=1024):
    return {str(name): os.urandom(size) for name in names}


def filled(path, templates, key=KEY):
    store = Store(path, key)
    store.put([templates], "replace")
    return store


def sql(path, statement, *values):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, values).fetchall()


def records(path):
    return dict(sql(path, "SELECT subject, template FROM people JOIN templates USING (slot)"))


def any_left(olds, folder):
    content = on_disk(folder)
    return any(old[at:][:16] in content for old in olds for at in (0, len(old) // 2, -20))


@given(
    steps=st.lists(
        st.tuples(
            st.sampled_from(["put", "remove", "rekey"]), st.integers(0, 60), st.integers(1, 40)
        ),
        max_size=6,
    ),
    size=st.sampled_from([128, 1024, 32_768]),
)
def test_old_bytes_leave_the_file_and_current_ones_stay(tmp_path_factory, steps, size):
    path = tmp_path_factory.mktemp("slots") / "g"
    store = filled(path, current := made_up(range(50), size))
    ever = set()
    for step, first, count in steps:
        ever.update(records(path).values())
        names = [str(n) for n in range(first, first + count)]
        if step == "put":
            current |= (new := made_up(names, size))
            filled(path, new)
        elif step == "rekey":
            store.rekey(KEY)
        for name in current.keys() & names[: 6 * (step == "remove")]:
            store.remove(name)
            del current[name]
    assert everybody(store) == current
    assert not any_left([*ever - set(records(path).values()), *current.values()], path.parent)


def test_a_changed_moved_or_planted_record_is_refused(tmp_path):
    store = filled(path := tmp_path / "g", people := made_up("abcde"))
    filled(tmp_path / "other", people)
    own, others = records(path), records(tmp_path / "other")
    forged = [own["e"], others["b"], own["c"][:-1] + bytes([own["c"][-1] ^ 1]), people["d"]]
    for slot, (name, record) in enumerate(zip("abcd", forged, strict=True), 1):
        sql(path, "UPDATE templates SET template = ? WHERE slot = ?", record, slot)
        with refused("damaged", f"record of '{name}'"):
            store.get(name)
    assert store.get("e") == ("e", people["e"])
    assert store.sample(5) == {"e": people["e"]}
    for call in (lambda: everybody(store), lambda: store.rekey(KEY)):
        with refused("damaged"):
            call()
    for name in "abcd":
        Store(path).remove(name)
    assert everybody(store) == {"e": people["e"]}


def test_only_rotation_opens_a_gallery_of_format_1_and_it_loses_nothing(tmp_path):
    write_first_format(path := tmp_path / "g", people := made_up(range(900)))
    store, clear, size = Store(path, OLD_KEY), list(people.values()), path.stat().st_size
    Store(path).remove("7")
    del people["7"]
    before = path.read_bytes()
    for call in (
        lambda: store.put([made_up("a")]),
        lambda: store.get("8"),
        lambda: everybody(store),
    ):
        with refused("unsealed", "nfr rotate"):
            call()
    assert path.read_bytes() == before
    store.rekey(OLD_KEY)
    assert everybody(store) == people
    assert not any_left([*clear, OLD_KEY.fingerprint.encode()], tmp_path)
    assert sql(path, "PRAGMA user_version") == [(2,)]
    assert path.stat().st_size < 1.2 * size


def test_a_rotated_model_takes_no_clear_gallery(tmp_path):
    write_first_format(path := tmp_path / "g", people := made_up("ab"))
    gallery = nfr_jax.Gallery(path, OLD_MODEL)
    gallery.rotate(tmp_path / "new")
    store = Store(path, ModelKey.of(nfr_jax.load(tmp_path / "new")))
    assert everybody(store) == people
    assert gallery.subjects() == ["a", "b"]
    write_first_format(path, made_up(["intruder"]))
    with refused("unsealed"):
        everybody(store)
    with refused("wrong_model"):
        gallery.rotate(tmp_path / "newer")


def test_every_name_of_format_1_can_be_reached(tmp_path):
    jose, zoe = (unicodedata.normalize("NFD", name) for name in ("José", "Zoë"))
    people = made_up(["José", jose, "José ", zoe, " ", "a\u00a0b"])
    write_first_format(path := tmp_path / "g", people)
    store = Store(path, OLD_KEY)
    store.rekey(OLD_KEY)
    assert store.put([(new := made_up(["Zoë"]))], "replace") == (0, ["Zoë"])
    people[zoe] = new["Zoë"]
    assert [store.get(name) for name in people] == list(people.items())
    assert store.get("Zoë") == (zoe, people[zoe])
    assert Store(path).remove(jose) == ["José", "José "]
    for name in ("José", "José", "Zoë", " ", "a b"):
        Store(path).remove(name)
    assert store.subjects() == []


def test_a_newer_gallery_is_refused(tmp_path):
    store = filled(tmp_path / "g", made_up("a"))
    sql(store.path, f"PRAGMA user_version = {database.FORMAT_VERSION + 1}")
    with refused("newer_format"):
        store.subjects()


@pytest.mark.parametrize("damage", ["cut", "empty", "text", "index"])
def test_a_damaged_gallery_is_refused_and_left_alone(damage, tmp_path):
    store = filled(path := tmp_path / "g", made_up(["alice", "bob"]))
    whole = path.read_bytes()
    content = {"cut": whole[:40_000], "empty": b"", "text": b"a,b\n" * 99}.get(
        damage, b"alicf".join(whole.rsplit(b"alice", 1))
    )
    path.write_bytes(content)
    for call in (
        store.subjects,
        lambda: store.remove("alice"),
        lambda: store.backup(tmp_path / "b"),
    ):
        with refused("damaged", f"{path} is"):
            call()
    assert on_disk(tmp_path) == content


@pytest.mark.parametrize("version", [1, 2])
def test_a_flipped_bit_is_refused_or_changes_no_answer(version, tmp_path, monkeypatch):
    """Set NFR_TEST_FLIPS for a longer sweep."""
    monkeypatch.setattr(database, "SETTINGS", (*database.SETTINGS, "synchronous = OFF"))
    path, people = tmp_path / "g", made_up((f"{n:02}" + "x" * 400 for n in range(45)), 400)
    write_first_format(path, people) if version == 1 else filled(path, people, OLD_KEY)
    store, (gone, first, *_, last) = Store(path, OLD_KEY), people
    Store(path).remove(gone)
    del people[gone]
    whole = path.read_bytes()
    # Where the structure is: all but the zeros, the templates, and the padding of the names.
    plain = whole.replace(b"x" * 398, bytes(398))
    for record in records(path).values():
        plain = plain.replace(record[2:], bytes(len(record) - 2))
    places = np.flatnonzero(np.convolve(np.frombuffer(plain, np.uint8), [1, 1], "same"))
    count = int(os.environ.get("NFR_TEST_FLIPS", 250))
    bits = np.random.default_rng(0).permutation((8 * places[:, None] + np.arange(8)).ravel())

    def added():
        store.put([dict.fromkeys("ab", people[first])])
        return everybody(store)

    def removed():
        path.write_bytes(damaged)
        Store(path).remove(last)
        return everybody(store)

    questions = [
        (Store(path).subjects, sorted(people)),
        (lambda: everybody(store), people),
        (lambda: store.get(first), (first, people[first])),
        (lambda: store.known([gone, *people]), set(people)),
        (added, people | dict.fromkeys("ab", people[first])),
        (removed, {name: people[name] for name in list(people)[:-1]}),
    ]

    def migrated():
        store.rekey(OLD_KEY)
        return everybody(store)

    if version == 1:
        questions[1:] = [(migrated, people)]
    refusals = 0
    for bit in bits[:count].tolist():
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        for ask, right in questions:
            try:
                assert ask() == right, bit
            except InputError as error:
                assert error.code in (
                    "damaged",
                    "wrong_model",
                    "newer_format",
                    "storage",
                    "unsealed",
                ), bit
                refusals += 1
    assert 0.1 < refusals / len(bits[:count]) / len(questions) < 0.9


def test_a_dead_writers_journal_is_replayed_into_its_own_gallery(tmp_path):
    store = filled(path := tmp_path / "g", people := made_up(range(300)))
    before = path.read_bytes()
    kill_a_writer(path)
    assert path.read_bytes() != before
    assert everybody(store) == people


def test_another_programs_journal_is_left_to_that_program(tmp_path):
    store = filled(path := tmp_path / "g", people := made_up(range(300)))
    kill_a_writer(path, "another program's")
    before = on_disk(tmp_path)
    with refused("foreign_journal"):
        store.subjects()
    assert on_disk(tmp_path) == before
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("SELECT * FROM gallery")
    assert everybody(store) == people


@pytest.mark.parametrize("successor", ["new", "older", "same", "sibling", "other", "format 1"])
def test_a_dead_writers_journal_stays_out_of_the_next_file(successor, tmp_path):
    path, people = tmp_path / "g", {"older": made_up(range(5)), "other": made_up("xy")}
    store = filled(path, people["older"])
    store.backup(tmp_path / "older")
    filled(path, change := made_up("12a"))
    store.backup(tmp_path / "same")
    people["same"] = people["older"] | change
    filled(Path(shutil.copy(path, tmp_path / "sibling")), change := made_up("3b"))
    people["sibling"] = people["same"] | change
    filled(tmp_path / "other", people["other"])
    write_first_format(tmp_path / "format 1", people.setdefault("format 1", made_up("pq")))
    kill_a_writer(path)
    if successor == "new":
        path.unlink()
        filled(path, people.setdefault("new", made_up("n")))
    else:
        shutil.copyfile(tmp_path / successor, path)
    if successor not in ("new", "same"):  # replaying into the same version does no harm
        with refused("foreign_journal"):
            Store(path).subjects()
        Path(f"{path}-journal").unlink()
    if successor == "format 1":
        Store(path, OLD_KEY).rekey(KEY)
    assert everybody(store) == people[successor]
    assert not Path(f"{path}-journal").exists()


def test_kills_lose_nothing():
    with python("-m", "benchmarks.kills", 6) as process:
        lines = process.stdout.read().splitlines()
    assert (process.returncode, len(lines)) == (0, 3)
    assert all(": 2 kills" in line and line.endswith(" 0 lost something") for line in lines)


def test_a_full_disk_loses_nothing(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))"
    writer = python("-c", limit + WRITER, tmp_path / "g", "a", 200, 99, stderr=subprocess.PIPE)
    out, errors = writer.communicate()
    assert "Nothing was changed" in errors
    assert len(Store(tmp_path / "g").subjects()) == 200 * len(out.split()) > 0


def test_two_writers_and_a_backup_at_once_lose_nothing(tmp_path):
    store = Store(tmp_path / "g", KEY)
    writers = [python("-c", WRITER, store.path, name, 50, 20) for name in "ab"]
    for number in range(3):
        writers[0].stdout.readline()
        count = store.backup(copy := tmp_path / f"copy {number}")
        assert len(everybody(Store(copy, KEY))) == count > 50 * number
        assert count % 50 == 0
    for writer in writers:
        writer.communicate()
        assert writer.returncode == 0
    assert len(everybody(store)) == 2000


@pytest.mark.parametrize("mistake", ["backup", "save", "rotate", "load", "read", "plain open"])
def test_a_refused_call_on_a_gallery_in_use_keeps_other_processes_out(mistake, tmp_path):
    store, other = (filled(tmp_path / name, made_up("a"), OLD_KEY) for name in ("g.npz", "h"))
    calls = {
        "backup": other.backup,
        "save": OLD_MODEL.save,
        "rotate": nfr_jax.Gallery(other.path, OLD_MODEL).rotate,
        "load": nfr_jax.load,
        "read": nfr_jax.read_embeddings,
    }
    intruder = (
        "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    )
    with database.transaction(store.path, write=True):
        if mistake in calls:
            with pytest.raises(InputError):
                calls[mistake](store.path)
        else:  # shows that this test can fail
            store.path.read_bytes()
        with python("-c", intruder, store.path, stderr=subprocess.PIPE) as process:
            assert ("is locked" in process.communicate()[1]) == (mistake in calls)


def test_no_hard_links_are_needed(tmp_path, monkeypatch):
    def link(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)
    assert filled(tmp_path / "g", made_up("a")).backup(tmp_path / "copy") == 1


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\server\share\a b.db"), "file:////server/share/a%20b.db"),
        (PureWindowsPath(r"C:\x\g.db"), "file:///C:/x/g.db"),
        (PurePosixPath("/x/a?b#%.db"), "file:///x/a%3Fb%23%25.db"),
    ],
)
def test_a_path_becomes_a_uri_with_no_host(path, uri):
    assert sqlite_files.uri(path) == uri
