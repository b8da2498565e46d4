"""Streams the whole crowd past the probes in rounds, and saves the totals after each round."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from tqdm import tqdm

from nfr_jax.data.files.npz import read_arrays, write_arrays
from nfr_jax.experiments import provenance
from nfr_jax.experiments.simulation.blocks import Step
from nfr_jax.experiments.simulation.crowd import BATCH
from nfr_jax.experiments.simulation.processes import gathered

# People per step, on a CPU and on an accelerator. Either takes about a second.
STEP_PEOPLE = 1 << 16, 1 << 24
ROUND_STEPS = 16  # of each process, after which all add up their totals


def stream(
    step: Step, shape: tuple[int, int, int], sizes: list[int], for_theory: int, saved: Path | None
) -> dict[str, np.ndarray]:
    """The totals over `sizes[-1]` people, which are the same on every process.

    Args:
        step: compares some people with the probes.
        shape: the numbers of cohorts, of distances and of probes.
        sizes: the rising sizes of gallery to report.
        for_theory: how many people are compared as positive templates too.
        saved: a file to resume from and to save to, if any. It is deleted at the end.

    Returns:
        `negative` (cohorts, L + 1) and `positive` (L + 1,): the pairs at each NHD × L.
        `rivals` (sizes, probes): each probe's best NHD × L in a gallery of each size.
    """
    totals = {
        "done": np.zeros(1, np.int64),
        "negative": np.zeros(shape[:2], np.int64),
        "positive": np.zeros(shape[1], np.int64),
        "rivals": np.zeros((len(sizes), shape[2]), np.int32),
    }
    saved, processes = saved if jax.process_index() == 0 else None, jax.process_count()
    if saved and saved.exists():
        totals = read_arrays(saved)
    totals = {name: gathered(array)[0] for name, array in totals.items()}
    each, done = STEP_PEOPLE[jax.default_backend() != "cpu"], int(totals["done"][0])
    cuts = {0, *sizes, min(for_theory, sizes[-1]), *range(0, sizes[-1], BATCH)}
    words = {"desc": provenance.device(), "unit": " people", "unit_scale": True, "smoothing": 0.1}
    with tqdm(total=sizes[-1], initial=done, disable=jax.process_index() > 0, **words) as progress:
        for people in _pieces(done, cuts, ROUND_STEPS * each * processes):
            negative, positive = (np.zeros_like(totals[name]) for name in ("negative", "positive"))
            highest, share = np.zeros(shape[2], np.int32), -(-len(people) // processes)
            own = people[share * jax.process_index() :][:share]
            for start in range(0, len(own), each):
                first, *others = step(some := own[start:][:each], 1 + (people.start < for_theory))
                negative += first.counts
                positive += sum(other.counts.sum(0) for other in others)
                highest = np.maximum(highest, first.highest)
                progress.update(min(len(some) * processes, people.stop - progress.n))
            totals["negative"] += gathered(negative).sum(0)
            totals["positive"] += gathered(positive).sum(0)
            larger = totals["rivals"][np.searchsorted(sizes, people.stop) :]
            np.maximum(larger, gathered(highest).max(0), out=larger)
            totals["done"][:] = people.stop
            if saved and each <= people.stop < sizes[-1]:
                write_arrays(saved, totals)
    if saved:
        saved.unlink(missing_ok=True)
    return totals


def _pieces(done: int, cuts: set[int], most: int) -> Iterator[range]:
    """The numbers from `done` to the last cut, in ranges of at most `most` that cross no cut."""
    for low, high in itertools.pairwise(sorted(cuts)):
        for start in range(max(low, done), high, most):
            yield range(start, min(start + most, high))
