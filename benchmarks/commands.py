"""The command line, from start-up to a gallery of a million people."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Result, faces, seconds, timed
from nfr_jax.data.files.embeddings import write_embeddings

NFR = [sys.executable, str(Path(__file__).parents[1] / "launch.py")]
# A child starts with its parent's peak memory, so a small process in between measures it.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
BARE = "a script that starts JAX"
KILOBYTE = 1 if sys.platform == "darwin" else 1024


def call(*command):
    return lambda: subprocess.run(command, check=True, capture_output=True).stdout


def within_limits(case, *args, most_seconds=None, program=NFR):
    elapsed, peak = timed(call(sys.executable, "-c", PEAK, *program, *args))
    yield Result(case, int(peak) * KILOBYTE / 1e9, "the limit", 4, 1, f"{elapsed:.1f} s", "GB")
    if most_seconds:
        yield Result(case, elapsed, "the limit", most_seconds, 1)


def jax_start():
    return seconds(call(sys.executable, "-c", "import jax.numpy as n; n.ones(2) + 1"))


def run():
    jax = jax_start()
    yield Result("nfr --help", seconds(call(*NFR, "--help")), BARE, jax, 2)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_embeddings("train.npz", faces(1000, 4))
        write_embeddings("public.npz", faces(5000, seed=2))
        fit = ["fit", "--input=train.npz", "--population=public.npz", "--model=m"]
        yield from within_limits("fit on 1,000 people", *fit, "--config.method=nfr_learned")
        verifying = {}
        for count in (1000, 1_000_000):
            people, files = faces(count, seed=1), ["--model=m", f"--gallery={count}.db"]
            write_embeddings("all.npz", people)
            write_embeddings("one.npz", people.take([7]))
            enroll, identify = ["enroll", "--input=all.npz"], ["identify", "--input=one.npz"]
            yield from within_limits(f"enroll {count:,}", *enroll, *files, most_seconds=20)
            yield from within_limits(f"identify in {count:,}", *identify, *files, most_seconds=7)
            verifying[count] = seconds(
                call(*NFR, "verify", *files, "--input=one.npz", "--subject=7")
            )
        small, large = verifying.values()
        yield Result("verify in 1,000", small, BARE, jax)
        yield Result("verify in 1,000,000", large, "verify in 1,000", small, 0.9)
        yield Result("list 1,000", seconds(call(*NFR, "list", "--gallery=1000.db")), BARE, jax, 2)
