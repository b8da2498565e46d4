"""The peak memory of a study at Adience's size, with as many threads as 32 cores would start."""

import contextlib
import sys
import tempfile

import numpy as np

from benchmarks.commands import within_limits
from benchmarks.measure import faces
from nfr_jax.data.files.embeddings import write_embeddings

ROWS, PEOPLE = 19_370, 2284
MANY_CORES = (
    "import os, sys; os.sched_getaffinity = lambda _: range(32); "
    "from nfr_jax.cli.main import main; sys.exit(main())"
)


def run():
    data = faces(PEOPLE, 9).take(np.arange(ROWS))
    for labels in data.attributes.values():
        labels[::997] = ""  # as in Adience, not every row has a label
    # The paper's protocol gives attackers the most rows, and L = 8192 the longest templates.
    keys = {"protocol": "paper", "data.path": "faces.npz", "attack.trials": 2}
    keys |= {"methods": "nfr_eq", "options.nfr_eq.length": 8192, "attack.positives": False}
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_embeddings("faces.npz", data)
        program = [sys.executable, "-c", MANY_CORES]
        yield from within_limits(f"study of {ROWS:,} rows", "--config=lfw", *flags, program=program)
