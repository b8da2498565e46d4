"""Simulates a gallery of millions of generated people, compared block by block with fixed probes.

Any number of processes gives the same result, and memory does not grow with the gallery.
"""

import collections
import dataclasses
import itertools
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from nfr_jax import metrics, planner
from nfr_jax.core.templates import share_of
from nfr_jax.data import generated
from nfr_jax.data.selection import load_dataset
from nfr_jax.enlargement.population import summarise
from nfr_jax.errors import InputError
from nfr_jax.evaluation import identification
from nfr_jax.experiments import blocks, hosts, provenance
from nfr_jax.experiments.config import chosen_options
from nfr_jax.experiments.crowd import Crowd
from nfr_jax.experiments.results import SimulatedModel, SimulationResults
from nfr_jax.experiments.stages import derived_key, derived_rng, derived_seed
from nfr_jax.model.registry import find_method
from nfr_jax.model.training import fit_dataset

MAX_IDENTITIES = 100_000_000
MAX_PROBES = 100_000
AHEAD = 2  # steps queued on the device ahead of the one that the host waits for


@dataclasses.dataclass(frozen=True)
class Tally:
    """What the blocks seen so far add up to.

    Attributes:
        counts: (2, 2, L + 1): pairs at each NHD × L, for negative and then positive references,
            and for genuine and then impostor pairs.
        rivals: (sizes, probes): the best impostor NHD × L among the people that each size adds.
        mates: each enrolled probe's NHD × L against its own reference.
    """

    counts: np.ndarray
    rivals: np.ndarray
    mates: np.ndarray


def run(config: ConfigDict, workdir: Path) -> SimulationResults:
    """Runs the simulation and returns its results, which are the same on every process."""
    settings = config.simulation
    sizes = gallery_sizes(settings)
    rng = derived_rng(config.seed, "population")
    if config.data.path:
        if not (faces := load_dataset(config)).has_identities:
            raise InputError("Generating people like yours needs data with identities.")
        generator = generated.fitted(rng, faces)
    else:
        generator = generated.made_up(rng, config.synthetic.width, config.synthetic.noise)
    train = generator.sample(rng, config.synthetic.people, config.synthetic.images)
    method = find_method(config.method or "nfr_eq")
    method.kind.require_negative("The simulation", method.name)
    seed, options = derived_seed(config.seed, "model"), chosen_options(config, method)
    labelled = (
        summarise([generator.sample(rng, 20_000, 1)]) if method.kind.uses_population else None
    )
    model = fit_dataset(train, method, seed, options, labelled).as_negative("The simulation")

    own = _stream(config, Crowd(derived_key(config.seed, "crowd"), generator, model), sizes)
    counts, mates = hosts.gathered(own.counts).sum(0), hosts.gathered(own.mates).max(0)
    rivals = np.maximum.accumulate(hosts.gathered(own.rivals).max(0))
    mates, rivals = (share_of(symbols, model.layout.length) for symbols in (mates, rivals))
    measured = planner.Prediction(counts[0]).scores
    predicted = planner.predict(counts[1], model.layout.bins).scores
    sides = {"measured": measured, "predicted": predicted}
    return SimulationResults(
        **vars(provenance.header("simulation", config, train)),
        model=SimulatedModel(model.method, dict(model.options)),
        pairs={kind: int(side.total) for kind, side in measured.items()},
        histograms={
            kind: tuple(row.tolist()) for kind, row in zip(measured, counts[0], strict=True)
        },
        eer={name: metrics.eer(**scores) for name, scores in sides.items()},
        roc={name: _roc(scores) for name, scores in sides.items()},
        verification=identification.verification_rows(measured, predicted),
        identification=tuple(
            identification.identification_row(size, settings.fpir, mates, best, predicted)
            for size, best in zip(sizes, rivals, strict=True)
        ),
    )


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


def _stream(config: ConfigDict, crowd: Crowd, sizes: list[int]) -> Tally:
    """Runs this process's share of the blocks, and returns their tally."""
    enrolled, length = sizes[0], crowd.model.layout.length
    subjects = np.append(np.arange(enrolled), MAX_IDENTITIES + np.arange(enrolled)).astype(np.int32)
    probes = blocks.live_probes(crowd, subjects)
    kernel = blocks.on_cpu if jax.default_backend() == "cpu" else blocks.on_accelerator
    step = kernel(crowd, probes, subjects)
    tally = Tally(
        np.zeros((2, 2, length + 1), np.int64),
        np.zeros((len(sizes), len(probes)), np.int32),
        np.zeros(enrolled, np.int32),
    )
    work = _blocks(sizes, blocks.block_size(len(probes)))
    work = work[jax.process_index() :: jax.process_count()]
    for_theory = max(enrolled, config.simulation.theory_identities)  # it needs positive templates
    started = (step(people, 2 if people.start < for_theory else 1) for _, people in work)
    running = collections.deque(itertools.islice(started, AHEAD))
    for size, _ in tqdm(work, desc=provenance.device(), disable=jax.process_index() > 0):
        running.extend(itertools.islice(started, 1))
        totals = jax.device_get(running.popleft())
        tally.counts[: len(totals)] += [kind.counts for kind in totals]
        mates, rivals = totals[0].highest
        np.maximum(tally.rivals[size], rivals, out=tally.rivals[size])
        np.maximum(tally.mates, mates[:enrolled], out=tally.mates)
    return tally
