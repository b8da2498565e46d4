"""Fits a model for a gallery: a secret enlargement, and thresholds set on held-back people."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import thread_map
from nfr_jax.data.dataset import Dataset, checked
from nfr_jax.data.people import MIN_REPEATED, repeated, sample_rows
from nfr_jax.evaluation import splits
from nfr_jax.gallery import thresholds
from nfr_jax.gallery.enrolment import People
from nfr_jax.model.fitting import choose, fit_dataset
from nfr_jax.model.negative import NegativeModel, packed_index, require
from nfr_jax.model.registry import MethodLike

MIN_PEOPLE = 40
HOLD_BACK_FROM = 1000  # people; with fewer, holding back 15% would give too few pairs
MAX_TURNS = 4  # the most folds in `calibrate_in_turns`
PHOTOS = 10  # per held-back person, so that a few people do not dominate the threshold
MAX_PEOPLE = 5000  # the most held-back people who are compared


def fit_calibrated(
    data: Dataset,
    method: MethodLike | None = None,
    *,
    fmr: float = 1e-3,
    population: Any = None,
    **options: Any,
) -> NegativeModel:
    """Fits a model as `fit` does, and sets its thresholds for `fmr` on people it has not seen.

    With 1,000 people or more, 15% are held back to set the thresholds. With fewer, the model is
    fitted on everybody, and the thresholds come from cross-validation (`calibrate_in_turns`).
    """
    thresholds.check_fmr(fmr)
    data = checked(data).without_poor_photos()  # which a gallery would never see
    if not data.has_identities:
        raise InputError("Thresholds need to know who is who, and this data has no identities.")
    if (people := len(np.unique(data.subjects))) < MIN_PEOPLE:
        raise InputError(
            f"Fitting with thresholds needs {MIN_PEOPLE} people or more, not {people}."
        )
    choice, rng = choose(data, method, population).announced(), np.random.default_rng()
    require(choice.method.kind, 1, "A gallery")

    def fit(faces: Dataset) -> Any:
        return fit_dataset(faces, choice.method, None, options, choice.population)

    if people >= HOLD_BACK_FROM:
        held = splits.hold_back(rng, data.subjects)
        model = fit(data.take(~held))
        calibration = calibrate(model, _sample(rng, data.take(held)))
    else:
        model = fit(data)
        # Impostor scores depend on options such as the rank, so all fits take the model's choice.
        options = dict(model.options) | {n: v for n, v in options.items() if v is not None}
        # A temporary model needs only its impostor scores, which a short training settles.
        for name, most in getattr(model, "calibration_limits", {}).items():
            options |= {name: min(options[name], most)} if name in options else {}
        calibration = calibrate_in_turns(rng, fit, data)
    return dataclasses.replace(model, calibration=calibration | {"fmr": fmr})


def calibrate(model: NegativeModel, held_back: Dataset) -> dict[str, Any]:
    """Enrols the held-back people as a gallery would, and scores each photo against the others.

    Returns:
        `impostor`, the histogram of impostor scores over NHD × L = 0..L, and the numbers of
        `people` and of `pairs` of people behind it.
    """
    batches = list(People.of(held_back.subjects).templates(model, held_back.embeddings))
    subjects, references = (np.concatenate(parts) for parts in zip(*batches, strict=True))
    probes = model.probe(held_back.embeddings)
    index = packed_index(model, model.layout.pack(references))
    counts = index.histograms(probes, held_back.subjects, subjects)
    people = len(subjects)
    return {"people": people, "pairs": people * (people - 1) // 2, "impostor": counts[1].tolist()}


def calibrate_in_turns(
    rng: np.random.Generator, fit: Callable[[Dataset], NegativeModel], data: Dataset
) -> dict[str, Any]:
    """Cross-validation: sums `calibrate` over folds, each with a model fitted on the other folds.

    Two folds give the most impostor pairs. More are used only if half of the people would be too
    few to fit a model.
    """
    several = repeated(data.subjects)
    people = len(np.unique(data.subjects[several]))
    enough = (n for n in range(2, MAX_TURNS) if people * (n - 1) // n >= MIN_REPEATED)
    turn = splits.deal(rng, data.subjects, [several], next(enough, MAX_TURNS))
    sides = [(data.take(turn != n), _sample(rng, data.take(turn == n))) for n in np.unique(turn)]
    parts = thread_map(lambda side: calibrate(fit(side[0]), side[1]), sides)
    return {name: np.sum([part[name] for part in parts], axis=0).tolist() for name in parts[0]}


def _sample(rng: np.random.Generator, data: Dataset) -> Dataset:
    return data.take(sample_rows(rng, data.subjects, MAX_PEOPLE, PHOTOS))
