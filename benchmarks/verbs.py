"""The verbs that `commands` leaves out, each on a small and a large input."""

import contextlib
import shutil
import sys
import tempfile

from benchmarks.commands import BARE, NFR, call, jax_start, within_limits
from benchmarks.measure import Result, faces, timed
from nfr_jax.data.files.embeddings import write_embeddings

COPY = "import shutil, os, sys; shutil.copy(*sys.argv[1:]); os.sync()"


def seconds_of(*args):
    return timed(call(*NFR, *args))[0]


def run():
    start = jax_start()

    def verb(case, *args):
        return Result(case, seconds_of(*args), BARE, start)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for count in (4000, 80_000):
            write_embeddings("public.npz", faces(count, seed=2))
            files = "--input=public.npz", "--output=statistics.npz"
            yield verb(f"population of {count:,}", "population", *files)
        for people in (60, 9000):
            write_embeddings("train.npz", faces(people, 3))
            files = "--input=train.npz", "--population=statistics.npz", f"--model={people}.model"
            yield verb(f"fit on {people:,} people", "fit", *files)
        model = "--model=9000.model"
        for people in (500, 25_000):
            write_embeddings("test.npz", faces(people, 4, seed=3))
            plan = "plan", model, "--input=test.npz"
            yield from within_limits(f"plan on {4 * people:,} rows", *plan, most_seconds=20)
        for people in (150, 1500):
            write_embeddings("test.npz", faces(people, 2, seed=3))
            audit = "audit", "--input=test.npz", f"--workdir=audit{people}"
            yield verb(f"audit of a model on {2 * people:,} rows", *audit, model)
        yield verb("report", "report", "--input=audit1500", "--workdir=report")
        for count in (700, 300_000):
            write_embeddings("all.npz", faces(count, seed=1))
            gallery = f"--gallery={count}.db"
            call(*NFR, "enroll", model, gallery, "--input=all.npz")()
            copy = timed(call(sys.executable, "-c", COPY, f"{count}.db", "copy"))[0]
            backup = seconds_of("backup", gallery, f"--output={count}.backup")
            yield Result(f"backup of {count:,}", backup, "a flushed file copy", copy)
            shutil.copy("9000.model", "old.model")
            rotate = "rotate", "--model=old.model", gallery, f"--output=new{count}.model"
            yield Result(f"rotate {count:,}", seconds_of(*rotate), "a flushed file copy", copy)
