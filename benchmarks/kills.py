"""Kills writers at random moments, and checks that nothing is lost: python -m benchmarks.kills [N]

The kills are shared between enrolment, rotation and the sealing of a format 1 gallery. Writers are
forked, and store random bytes as templates, so that none has to start JAX.
"""

import contextlib
import os
import random
import shutil
import signal
import sqlite3
import sys
import tempfile
import time
import traceback
import zlib
from pathlib import Path

import nfr_jax
from nfr_jax.gallery.sealing import ModelKey
from nfr_jax.gallery.store import Store

FIRST = Path(__file__).parents[1] / "tests/formats/1"
PEOPLE = 3000  # more than SQLite's cache holds, so that a transaction reaches the file early


def write_first_format(path, templates):
    """A format 1 gallery of the model `FIRST / "nfr_eq.model"`, with `templates` by subject."""
    shutil.copyfile(FIRST / "gallery.db", path)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.executescript("DELETE FROM people; DELETE FROM templates; DELETE FROM vacant")
        for slot, (subject, template) in enumerate(templates.items(), 1):
            checksum = zlib.crc32(subject.encode() + template).to_bytes(4)
            db.execute("INSERT INTO people VALUES (?, ?)", (slot, subject))
            db.execute("INSERT INTO templates VALUES (?, ?)", (slot, template + checksum))


def everybody(store):
    """Every template by subject."""
    with store.scan() as (_, batches):
        return {name: template for batch in batches for name, template in zip(*batch, strict=True)}


def contents(path, model):
    """The same, or None if the gallery is another model's."""
    try:
        return everybody(Store(path, ModelKey.of(model)))
    except nfr_jax.InputError as error:
        if error.code != "wrong_model":
            raise
    return None


def finished(work, seconds=None):
    """Runs `work` in a child that is killed after `seconds`, and says whether it was quicker."""
    if not (child := os.fork()):
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if seconds is not None:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status > 0:
        raise SystemExit("A writer failed.")
    return status == 0


def run(folder, kills):
    """Yields each kind of write, its kills, those that left a journal, and the losses."""
    model = nfr_jax.load(FIRST / "nfr_eq.model")
    path, rotated = folder / "gallery", folder / "rotated"
    before = {f"person {n}": os.urandom(1024) for n in range(PEOPLE)}
    change = {f"person {n}": os.urandom(1024) for n in range(PEOPLE // 2, 2 * PEOPLE)}
    write_first_format(folder / "clear", before)
    Store(folder / "sealed", ModelKey.of(model)).put([before])

    def enrol():
        Store(path, ModelKey.of(model)).put([change], "replace")

    def rotate():
        nfr_jax.Gallery(path, model).rotate(rotated)

    def enrolled(done):
        return contents(path, model) in ([before | change] if done else [before, before | change])

    def has_one_key(done):
        new = contents(path, nfr_jax.load(rotated)) if rotated.exists() else None
        whole = (contents(path, model), new) in [(None, before), (before, None)][: 2 - done]
        rotate()  # the same call finishes the work
        return whole and contents(path, nfr_jax.load(rotated)) == before

    def migrated(done):
        with contextlib.suppress(nfr_jax.InputError):  # the file is still unsealed
            done = bool(rotated.exists() and contents(path, nfr_jax.load(rotated)))
        if not done:
            rotate()
        data = path.read_bytes()
        return has_one_key(True) and not any(t in data for t in list(before.values())[::100])

    cases = {
        "enrol": ("sealed", enrol, enrolled),
        "rotate": ("sealed", rotate, has_one_key),
        "migrate": ("clear", rotate, migrated),
    }
    for number, (name, (start, work, check)) in enumerate(cases.items()):
        killed = journals = losses = 0
        longest = None
        while killed < len(range(number, kills, len(cases))):
            shutil.copyfile(folder / start, path)
            rotated.unlink(missing_ok=True)
            began = time.perf_counter()
            done = finished(work, longest and random.uniform(0, longest))
            longest = longest or 1.2 * (time.perf_counter() - began)
            killed += not done
            journals += not done and Path(f"{path}-journal").exists()
            losses += not check(done)
            Path(f"{path}-journal").unlink(missing_ok=True)  # so that it is not counted twice
        yield name, killed, journals, losses


def main(kills=400):
    with tempfile.TemporaryDirectory() as folder:
        rows = list(run(Path(folder), int(kills)))
    for row in rows:
        print("{}: {} kills, {} inside a transaction, {} lost something".format(*row))
    return int(any(losses for *_, losses in rows))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
