"""A model for a gallery: a secret enlargement, and thresholds from people it never saw."""

import dataclasses
from typing import Any

import numpy as np

from nfr_jax.data.dataset import Dataset
from nfr_jax.data.people import sample_rows
from nfr_jax.errors import InputError
from nfr_jax.evaluation.splits import hold_back
from nfr_jax.gallery import thresholds
from nfr_jax.gallery.enrolment import templates_by_person
from nfr_jax.model.negative import NegativeModel
from nfr_jax.model.registry import MethodLike, find_method
from nfr_jax.model.training import DEFAULT_METHOD, fit_dataset

MIN_PEOPLE = 40  # six are then held back
PHOTOS = 10  # of one held-back person, so that a few people do not set the threshold
MAX_PEOPLE = 5000  # held-back people who are compared


def fit_calibrated(
    data: Dataset, method: MethodLike = DEFAULT_METHOD, *, fmr: float = 1e-3, **options: Any
) -> NegativeModel:
    """Fits `method` on 85% of the people, and sets thresholds for `fmr` on the rest."""
    thresholds.check_fmr(fmr)
    found = find_method(method)
    found.kind.require_negative("A gallery", found.name)
    if (people := len(np.unique(data.subjects))) < MIN_PEOPLE:
        raise InputError(
            f"Fitting with thresholds needs {MIN_PEOPLE} people or more, not {people}."
        )
    rng = np.random.default_rng()
    held = hold_back(rng, data.subjects)
    model = fit_dataset(data.take(~held), method, None, options).as_negative("A gallery")
    compared = np.flatnonzero(held)[sample_rows(rng, data.subjects[held], MAX_PEOPLE, PHOTOS)]
    calibration = calibrate(model, data.take(compared)) | {"fmr": fmr}
    return dataclasses.replace(model, calibration=calibration)


def calibrate(model: NegativeModel, held_back: Dataset) -> dict[str, Any]:
    """The impostor scores of single photos against people enrolled as in a gallery."""
    batches = list(templates_by_person(model, held_back.embeddings, held_back.subjects))
    subjects, references = (np.concatenate(parts) for parts in zip(*batches, strict=True))
    probes = model.probe(held_back.embeddings)
    counts = model.index(references).histograms(probes, held_back.subjects, subjects)
    return {"people": len(subjects), "impostor": counts[1].tolist()}
