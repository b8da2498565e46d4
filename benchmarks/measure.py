"""Timing, and the form of a result."""

import dataclasses
import json
import time
from pathlib import Path

import numpy as np

import nfr_jax
from nfr_jax.data import generated

LENGTH = 4096
RUNS = Path(__file__).parents[1] / "runs/docs"
# By face model: LFW, the population, and any other labelled faces.
FILES = {
    "edgeface": ("lfw_edgeface512.npz", "fairface_edgeface512.npz"),
    "arcface": ("lfw_arcface128.npz", "utkface_arcface128.npz"),
    "dlib": ("lfw_dlib128.npz", "fairface_dlib128.npz", "utkface_dlib128.npz"),
}
HEADER = ["case", "ours", "peer", "theirs", "ratio", "target", "note"]


@dataclasses.dataclass(frozen=True)
class Result:
    """One cost of ours beside a peer's, in the same unit. `target` is the least ratio wanted."""

    case: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None
    note: str = ""
    unit: str = "s"

    @property
    def ratio(self):
        return self.theirs / self.ours

    @property
    def missed(self):
        return self.target is not None and self.ratio < self.target

    @property
    def cells(self):
        """A row of a table under `HEADER`."""
        target = "" if self.target is None else f"{self.target:g}{' (missed)' * self.missed}"
        ours, theirs = (f"{cost:.4g} {self.unit}" for cost in (self.ours, self.theirs))
        return [self.case, ours, self.peer, theirs, f"{self.ratio:.2f}", target, self.note]


def save_rows(name, rows):
    """Keeps a run's rows, which are dicts, for `benchmarks.tables`."""
    (RUNS / name).mkdir(parents=True, exist_ok=True)
    (RUNS / name / "results.json").write_text(json.dumps({"rows": list(rows)}))


def load_rows(name):
    return json.loads((RUNS / name / "results.json").read_text())["rows"]


def save(name, results):
    save_rows(f"benchmarks/{name}", map(vars, results))


def load(name):
    return [Result(**fields) for fields in load_rows(f"benchmarks/{name}")]


def timed(function):
    """The seconds of one call, and its value."""
    start = time.perf_counter()
    value = function()
    return time.perf_counter() - start, value


def seconds(function, repeats=5):
    """The median of several calls, after one that warms up."""
    time.sleep(0.2)  # the peer's threads spin for a while after their work
    function()
    return float(np.median([timed(function)[0] for _ in range(repeats)]))


def faces(people, images=1, seed=0):
    """128-d faces, always from one population."""
    population = generated.made_up(np.random.default_rng(0), 128, 0.75)
    return population.sample(np.random.default_rng([1, seed]), people, images)


def model(bins=3):
    """`nfr_eq` at the paper's length."""
    train = faces(500, 4)
    return nfr_jax.fit(train.embeddings, train.subjects, "nfr_eq", 0, bins=bins, length=LENGTH)


def symbols(count, bins, seed=0):
    """Random templates."""
    return np.random.default_rng([count, seed]).integers(bins, size=(count, LENGTH), dtype=np.uint8)
