"""Prints each case's ratio to its peer, and exits 1 if one misses its target."""

import importlib
import os
import sys

from tabulate import tabulate

from benchmarks.measure import HEADER, save
from nfr_jax.common.parallel import cores
from nfr_jax.experiments.provenance import device

NAMES = (
    "matching",
    "patterns",
    "enrolment",
    "training",
    "attacks",
    "evaluation",
    "reading",
    "photos",
    "commands",
    "verbs",
    "gpu",
)
SLOW = ("release", "memory")  # these run only when named


def main(names):
    if unknown := set(names) - {*NAMES, *SLOW}:
        sys.exit(f"No benchmark called {min(unknown)}. Choose from: {', '.join(NAMES + SLOW)}.")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU
    everything = []
    for name in names:
        results = []
        for result in importlib.import_module(f"benchmarks.{name}").run():
            print(*result.cells, sep=" | ", file=sys.stderr, flush=True)
            results.append(result)
        save(name, results)
        everything += results
    print(f"Synthetic data but for the photos and LFW, {cores()} cores, {device()}.\n")
    print(tabulate([one.cells for one in everything], HEADER, "github", disable_numparse=True))
    return int(any(result.missed for result in everything))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or NAMES))
