"""Simulates a gallery of millions of generated people, compared block by block with fixed probes.

Any number of processes gives the same result, and memory does not grow with the gallery.
"""

import collections
import dataclasses
import itertools
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from nfr_jax import metrics, planner
from nfr_jax.common.errors import InputError
from nfr_jax.core.templates import share_of
from nfr_jax.data import generated
from nfr_jax.data.dataset import SYNTHETIC_NOTE, Dataset
from nfr_jax.data.selection import load_dataset
from nfr_jax.enlargement.population import summarise
from nfr_jax.evaluation import identification
from nfr_jax.experiments import provenance, trial
from nfr_jax.experiments.config import chosen_options
from nfr_jax.experiments.results import SimulationResults
from nfr_jax.experiments.seeds import derived_key, derived_rng, derived_seed
from nfr_jax.experiments.simulation import blocks, processes
from nfr_jax.experiments.simulation.people import GeneratedPeople
from nfr_jax.model.fitting import fit_dataset
from nfr_jax.model.negative import overridden, require, why_not
from nfr_jax.model.profile import check_face_model
from nfr_jax.model.registry import find_method

MAX_IDENTITIES = 100_000_000
MAX_PROBES = 100_000
AHEAD = 2  # steps queued on the device ahead of the one that the host waits for


def run(config: ConfigDict, model: Any = None, data: Dataset | None = None) -> SimulationResults:
    """Runs the simulation and returns its results, which are the same on every process.

    Without a `model`, one is fitted. Without `data`, it is read as `config` says, if at all.
    """
    sizes = gallery_sizes(config.simulation)
    people, described = _people(config, model, data)
    model, fpir = people.model, config.simulation.fpir
    if reason := why_not(type(model), equation=4):
        note = f"{model.method} {reason}, so equation 4 is left out: thresholds are measured."
        described = dataclasses.replace(described, notes=(*described.notes, note))
    for_theory = 0 if reason else max(sizes[0], config.simulation.theory_identities)
    counts, rivals, mates = map(processes.gathered, _stream(people, sizes, for_theory))
    counts, rivals, mates = counts.sum(0), np.maximum.accumulate(rivals.max(0)), mates.max(0)
    mates, rivals = (share_of(symbols, model.layout.length) for symbols in (mates, rivals))
    sides = {"measured": (measured := planner.Prediction(counts[0]).scores)}
    if for_theory:
        sides["predicted"] = planner.predict(counts[1], model.layout.bins).scores
    return SimulationResults(
        **provenance.header("simulation", config, described),
        model={"method": model.method, "options": dict(model.options)},
        pairs={kind: int(side.total) for kind, side in measured.items()},
        histograms=dict(zip(measured, map(tuple, counts[0].tolist()), strict=True)),
        eer={name: metrics.eer(**scores) for name, scores in sides.items()},
        roc={name: _roc(scores) for name, scores in sides.items()},
        verification=identification.verification_rows(**sides),
        identification=tuple(
            identification.identification_row(size, fpir, mates, best, **sides)
            for size, best in zip(sizes, rivals, strict=True)
        ),
    )


def _people(config: ConfigDict, model: Any, data: Any) -> tuple[GeneratedPeople, Dataset]:
    """The people to simulate, and the data set that the results describe."""
    method = find_method(type(model) if model else config.method or "nfr_eq")
    require(method.kind, 1, "The simulation")
    rng, origin = derived_rng(config.seed, "population"), "are made up"
    if data is not None or config.data.path or config.data.source != "folder":
        if not (data := load_dataset(config, data)).has_identities:
            raise InputError("Generating people like yours needs data with identities.")
        generator, origin = generated.fitted(rng, data), f"resemble {len(data):,} given faces"
    elif model:
        raise InputError("A fitted model needs faces of its face model: give data, or data.path.")
    else:
        generator = generated.made_up(rng, config.synthetic.width, config.synthetic.noise)
    sample = generator.sample(rng, config.synthetic.people, config.synthetic.images)
    if model:
        check_face_model(model, data.embeddings, data.extractor)
        note = f"The people {origin}. The model was given."
    else:
        seed, options = derived_seed(config.seed, "model"), chosen_options(config, method)
        public = method.kind.uses_population and summarise([generator.sample(rng, 20_000, 1)])
        model = fit_dataset(sample, method, seed, options, public or None, extras=False)
        note = f"The people {origin}. The model was fitted on {config.synthetic.people:,} of them."
    if overridden(method.kind, "discretise", "negate", "transform", "protect"):
        trial.try_model(method, model, generator.sample(rng, trial.ROWS, 1).embeddings)
    people = GeneratedPeople(derived_key(config.seed, "crowd"), generator, model)
    return people, dataclasses.replace(sample, notes=(SYNTHETIC_NOTE, note))


def _roc(scores: identification.Sides) -> tuple[tuple[float, float], ...]:
    points = (metrics.at_fmr(**scores, fmr=fmr) for fmr in np.geomspace(1e-9, 1, 51))
    return tuple((float(point.fmr), float(point.fnmr)) for point in points)


def gallery_sizes(settings: ConfigDict) -> list[int]:
    """The gallery sizes to report: `probes`, each power of ten above it, and `identities`."""
    if not 2 <= settings.probes <= min(settings.identities, MAX_PROBES):
        raise InputError(f"simulation.probes must be from 2 to identities, and {MAX_PROBES:,}.")
    if settings.identities > MAX_IDENTITIES:
        raise InputError(f"simulation.identities must be at most {MAX_IDENTITIES:,}.")
    if not 0 < settings.fpir < 1:
        raise InputError("simulation.fpir is a fraction between 0 and 1.")
    tens = [10**power for power in range(9) if settings.probes < 10**power < settings.identities]
    return sorted({settings.probes, *tens, settings.identities})


def _blocks(sizes: list[int], block: int) -> list[tuple[int, range]]:
    """For each block, the index of the smallest size that includes it, and its people's numbers."""
    return [
        (number, range(start, min(start + block, high)))
        for number, (low, high) in enumerate(itertools.pairwise([0, *sizes]))
        for start in range(low, high, block)
    ]


def _stream(people: GeneratedPeople, sizes: list[int], for_theory: int) -> tuple[np.ndarray, ...]:
    """Runs this process's blocks. The first `for_theory` people are compared as positives too.

    Returns:
        counts: (2, 2, L + 1): pairs at each NHD × L, for negative and then positive references,
            and for genuine and then impostor pairs.
        rivals: (sizes, probes): the best impostor NHD × L among the people that each size adds.
        mates: each enrolled probe's NHD × L against its own reference.
    """
    enrolled = np.arange(sizes[0], dtype=np.int32)
    subjects = np.append(enrolled, MAX_IDENTITIES + enrolled)
    step = blocks.prepare(people, subjects)
    counts = np.zeros((2, 2, people.model.layout.length + 1), np.int64)
    rivals, mates = np.zeros((len(sizes), len(subjects)), np.int32), np.zeros_like(enrolled)
    work = _blocks(sizes, blocks.block_size(len(subjects)))
    work = work[jax.process_index() :: jax.process_count()]
    started = (step(block, 2 if block.start < for_theory else 1) for _, block in work)
    running = collections.deque(itertools.islice(started, AHEAD))
    for size, _ in tqdm(work, desc=provenance.device(), disable=jax.process_index() > 0):
        running.extend(itertools.islice(started, 1))
        totals = jax.device_get(running.popleft())
        counts[: len(totals)] += [kind.counts for kind in totals]
        np.maximum(mates, totals[0].highest[0, : len(mates)], out=mates)
        np.maximum(rivals[size], totals[0].highest[1], out=rivals[size])
    return counts, rivals, mates
