"""Simulates a huge gallery: known people are searched for in a generated crowd, as in MegaFace.

Any number of processes gives the same result, and memory does not grow with the gallery.
"""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from nfr_jax import metrics, planner
from nfr_jax.common.errors import InputError
from nfr_jax.core.templates import share_of
from nfr_jax.data.dataset import SYNTHETIC_NOTE
from nfr_jax.data.generated import FaceGenerator
from nfr_jax.experiments import provenance
from nfr_jax.experiments.results import SimulationResults
from nfr_jax.experiments.seeds import derived_key
from nfr_jax.experiments.simulation import blocks
from nfr_jax.experiments.simulation.rates import FMRS, Rates
from nfr_jax.experiments.simulation.searched import searched
from nfr_jax.experiments.simulation.setup import set_up
from nfr_jax.experiments.simulation.stream import stream
from nfr_jax.experiments.stages import Stages
from nfr_jax.gallery import thresholds
from nfr_jax.model.model_file import fingerprint
from nfr_jax.model.negative import why_not

MAX_IDENTITIES = 100_000_000_000
MAX_PROBES = 100_000


def run(
    config: ConfigDict,
    workdir: Path | None,
    model: Any = None,
    data: Any = None,
    population: Any = None,
) -> SimulationResults:
    """Runs the simulation and returns its results, which are the same on every process.

    Without a `model`, one is fitted. `data` and `population` are read as `config` says, unless they
    are given. With a `workdir`, a run that was killed goes on from its last saved totals.
    """
    settings, sizes = config.simulation, gallery_sizes(config.simulation)
    crowd, faces = set_up(config, model, data, population)
    model, length = crowd.model, crowd.model.layout.length
    if reason := why_not(model, equation=4):
        note = f"{model.method} {reason}, so equation 4 is left out."
        faces = dataclasses.replace(faces, notes=(*faces.notes, note))
    for_theory = 0 if reason else max(sizes[0], settings.theory_identities)
    known = searched(derived_key(config.seed, "searched"), model, faces, 2 * settings.probes)
    probes, cohorts = known.probes[: known.count], known.cohorts
    inputs = [config.seed, sizes, for_theory, faces, type(model), fingerprint(model)]
    totals = stream(
        blocks.prepare(crowd, probes, cohorts, settings.identities),
        (cohorts.max() + 1, length + 1, len(probes)),
        sizes,
        for_theory,
        workdir and Stages(workdir).path([inputs, crowd.generator], ".npz"),
    )

    def with_mates(references: np.ndarray, impostor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The genuine scores, and their histogram above that of the impostors."""
        scores = model.paired_scores(known.probes[known.pairs[0]], references[known.pairs[1]])
        counts = np.bincount(np.rint(scores * length).astype(int), minlength=length + 1)
        return scores, np.stack([counts, impostor])

    genuine, counts = with_mates(known.references, totals["negative"].sum(0))
    sides = {"measured": planner.Prediction(counts).scores}
    if for_theory:
        positive = with_mates(known.probes, totals["positive"])[1]
        sides["predicted"] = planner.predict(positive, model.layout.bins).scores
    source = "model" if model.calibration else list(sides)[-1]

    def threshold(fmr: float) -> float:
        if model.calibration:
            return thresholds.for_gallery(model.calibration, fmr=fmr).value
        return metrics.fmr_threshold(impostor=sides[source]["impostor"], fmr=fmr)

    rates = Rates(known, genuine, totals["negative"], threshold, sides.get("predicted", {}))
    real = not isinstance(crowd.generator, FaceGenerator)
    return SimulationResults(
        **provenance.header("simulation", config, faces),
        model={"method": model.method, "options": dict(model.options)},
        pairs={kind: int(side.sum()) for kind, side in zip(sides["measured"], counts, strict=True)},
        histograms=dict(zip(sides["measured"], map(tuple, counts.tolist()), strict=True)),
        eer={name: metrics.eer(**scores) for name, scores in sides.items()},
        roc={name: _roc(scores) for name, scores in sides.items()},
        verification=tuple(map(rates.verification, FMRS)),
        identification=tuple(
            rates.identification(size, settings.fpir, share_of(best, length))
            for size, best in zip(sizes, totals["rivals"], strict=True)
        ),
        thresholds=source,
        real_probes=real and SYNTHETIC_NOTE not in faces.notes,
        self_check=rates.self_check(model) if real else (),
        groups=rates.groups(1e-3),
    )


def _roc(scores: dict[str, metrics.Scores]) -> tuple[tuple[float, float], ...]:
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
    tens = [10**power for power in range(12) if settings.probes < 10**power < settings.identities]
    return sorted({settings.probes, *tens, settings.identities})
