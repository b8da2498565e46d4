"""A search, two verbs, the simulation and the study against earlier releases, from the Git history.

These take about an hour, so they run only when named. The study needs NFR_LFW, the path of
lfw_dlib128.npz.
"""

import collections
import contextlib
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import Result, faces, timed
from nfr_jax.data.files.embeddings import write_embeddings

RELEASES = {"release 0.1.0": "efb60f6", "release 0.2.0": "106c975"}
HERE = Path(__file__).parents[1]
MOST_LOST = 0.5  # points of balanced accuracy
SEARCH = """
from benchmarks.measure import model, seconds, symbols
index, probes = model().index(symbols(100_000, 3)), symbols(512, 3)
print(seconds(lambda: index.search(probes, 10), 15))
"""


@contextlib.contextmanager
def released(peer):
    """A folder with the release's code."""
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "release.tar")
        subprocess.run(
            ["git", "archive", f"--output={archive}", RELEASES[peer]], cwd=HERE, check=True
        )
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")
        # The releases fail with a later scikit-learn, so each gets its own.
        install = "install", "-q", "--no-deps", f"--target={folder}", "scikit-learn<1.10"
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
        yield Path(folder)


def run_in(tree, folder, *args):
    """The seconds that a command takes in `folder`, with the code in `tree`."""
    command = [sys.executable, tree / "launch.py", *args]
    where = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(tree)}}
    return timed(lambda: subprocess.run(command, check=True, capture_output=True, **where))[0]


def launch(tree, config, *flags):
    """The seconds that a config takes with the code in `tree`, and its results."""
    with tempfile.TemporaryDirectory() as workdir:
        elapsed = run_in(tree, tree, f"--config=configs/{config}", *flags, f"--workdir={workdir}")
        return elapsed, json.loads(Path(workdir, "results.json").read_text())


def simulation(old, identities, share):
    flag = f"--config.simulation.identities={identities}"
    launch(HERE, "simulate.py", "--config.simulation.identities=2000")  # Numba compiles once
    launch(old, "simulate.py", "--config.simulation.identities=2000")
    ours, theirs = (launch(tree, "simulate.py", flag)[0] for tree in (HERE, old))
    return Result(f"simulate {identities:,} people", ours, "release 0.2.0", theirs, 1 / share)


def search(old):
    """Turn by turn, since a shared machine's speed drifts by more than the gain that is sought."""

    def seconds(tree):
        command, path = [sys.executable, "-c", SEARCH], {"PYTHONPATH": str(tree)}
        return float(subprocess.check_output(command, cwd=tree, env=os.environ | path))

    ours, theirs = np.median([[seconds(HERE), seconds(old)] for _ in range(7)], axis=0).tolist()
    return Result("search 512 in 100,000", ours, "release 0.2.0", theirs, 1.125)


def verbs(old):
    """`fit` on few people, and an audit of that model, by each tree's command line."""
    with tempfile.TemporaryDirectory() as folder:
        files = {"public": faces(5000, seed=2), "train": faces(60, 3), "test": faces(1500, 2, 3)}
        for name, people in files.items():
            write_embeddings(Path(folder, f"{name}.npz"), people)
        model = "--model=model.npz"
        fit = "fit", "--input=train.npz", "--population=public.npz", model, "--replace"
        audit = "audit", "--input=test.npz", model  # both audit the release's model
        for case, args in {"fit on 60 people": fit, "audit a model on 3,000 rows": audit}.items():
            ours, theirs = (run_in(tree, folder, *args) for tree in (HERE, old))
            yield Result(case, ours, "release 0.2.0", theirs, 2)


def changes(ours, theirs):
    """Each attacker's gain in points on each attribute, as a mean over all rows and folds."""
    gains, rows = collections.defaultdict(list), {row["label"]: row for row in ours["rows"]}
    for old in theirs["rows"]:
        for kind in ("attacks", "positive_attacks"):
            for attribute, attackers in (old.get(kind) or {}).items():
                for name, folds in attackers.items():
                    new = rows[old["label"]][kind][attribute][name]
                    gains[name, attribute].append(100 * (np.mean(new) - np.mean(folds)))
    return {key: float(np.mean(values)) for key, values in gains.items()}


def study(ours, theirs):
    """From the two trees' `launch` of the lfw config."""
    yield Result("--config=lfw, tuned in every fold", ours[0], "release 0.1.0", theirs[0], 2.5)
    (name, attribute), gain = min(changes(ours[1], theirs[1]).items(), key=lambda item: item[1])
    case, note = "an attacker's worst loss in that study", f"{name} on {attribute}"
    yield Result(case, max(-gain, 0.01), "the limit", MOST_LOST, 1, note, "points")


def run():
    with released("release 0.2.0") as old:
        yield search(old)
        yield from verbs(old)
        yield simulation(old, 1_000_000, 0.6)
        yield simulation(old, 10_000_000, 2 / 3)
    if path := os.environ.get("NFR_LFW"):
        flags = f"--config.data.path={Path(path).resolve()}", "--config.attack.tune_each_fold=True"
        with released("release 0.1.0") as old:
            yield from study(*(launch(tree, "lfw.py", *flags) for tree in (HERE, old)))
