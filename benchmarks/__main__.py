"""Prints each case's ratio to its peer, and exits 1 if one misses its target."""

import importlib
import os
import sys

from tabulate import tabulate

from nfr_jax.experiments.provenance import device
from nfr_jax.parallel import cores

NAMES = (
    "matching",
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


def main(names):
    if unknown := set(names) - set(NAMES):
        sys.exit(f"No benchmark called {min(unknown)}. Choose from: {', '.join(NAMES)}.")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU
    rows, missed = [], False
    for name in names:
        for result in importlib.import_module(f"benchmarks.{name}").run():
            short = result.target is not None and result.ratio < result.target
            target = "" if result.target is None else f"{result.target:g}{' MISSED' * short}"
            ours, theirs = (f"{cost:.4g} {result.unit}" for cost in (result.ours, result.theirs))
            rows.append(
                [result.case, ours, result.peer, theirs, f"{result.ratio:.2f}", target, result.note]
            )
            print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
            missed |= short
    print(f"Synthetic data but for the photos, {cores()} cores, {device()}.\n")
    print(
        tabulate(
            rows,
            ["Case", "Ours", "Peer", "Theirs", "Ratio", "Target", "Note"],
            "github",
            disable_numparse=True,
        )
    )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or NAMES))
