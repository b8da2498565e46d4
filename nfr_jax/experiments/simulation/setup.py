"""What a simulation runs on: a model, a generator of the crowd, and the people to search for."""

import dataclasses
import sys
from typing import Any, cast

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError
from nfr_jax.data import generated
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.people import repeated
from nfr_jax.data.resampled import resampler
from nfr_jax.data.selection import load_dataset
from nfr_jax.enlargement.population import read_population, summarise
from nfr_jax.evaluation import splits
from nfr_jax.experiments import trial
from nfr_jax.experiments.config import chosen_options
from nfr_jax.experiments.seeds import derived_key, derived_rng, derived_seed
from nfr_jax.experiments.simulation.crowd import Crowd
from nfr_jax.model import membership
from nfr_jax.model.fitting import choose, fit_dataset
from nfr_jax.model.negative import overridden, require
from nfr_jax.model.profile import check_face_model
from nfr_jax.model.registry import find_method

MIN_REPEATED = 20  # real people with two or more photos, in each half
MAX_SEARCHED = 20_000  # rows whose genuine pairs are scored, unless more probes are asked for


def set_up(config: ConfigDict, model: Any, data: Any, population: Any) -> tuple[Crowd, Dataset]:
    """The crowd, and the people to search for, whose notes say where everything came from."""
    if config.population.path:
        population = read_population(config.population.path, config)
    named = config.method or ("nfr_eq" if population is None else "nfr_learned")
    method = find_method(type(model) if model else named)
    require(method.kind, 1, "The simulation")
    rng, generator = derived_rng(config.seed, "population"), cast(Any, None)
    if data is not None or config.data.path or config.data.source != "folder":
        print(f"Read {(data := load_dataset(config, data))}.", file=sys.stderr)
        training, tested = _halves(rng, data, model, config.simulation.probes)
        generator, people = (
            resampler(rng, training),
            f"{len(set(training.subjects)):,} other people",
        )
        notes = [f"The probes are the given faces. The crowd is synthetic, modelled on {people}."]
    elif model:
        raise InputError("A fitted model needs faces of its face model: give data, or data.path.")
    else:
        generator = generated.made_up(rng, config.synthetic.width, config.synthetic.noise)
        training = generator.sample(rng, config.synthetic.people, config.synthetic.images)
        tested, notes = generator.sample(rng, config.simulation.probes, 2), []
        if method.kind.uses_population and population is None:
            population = summarise([generator.sample(rng, 20_000, 1)])
    if model:
        notes.append("The model was given.")
    else:
        seed, options = derived_seed(config.seed, "model"), chosen_options(config, method)
        population = choose(training, method, population).population
        model = fit_dataset(training, method, seed, options, population, extras=False)
        people = f"{len(set(training.subjects)):,} people"
        notes.append(f"The model was fitted on {people}, none of whom is searched for.")
    if overridden(method.kind, "discretise", "negate", "transform", "protect"):
        firsts = np.unique(tested.subjects, return_index=True)[1]
        trial.try_model(method, model, tested.embeddings[firsts])
    crowd = Crowd(derived_key(config.seed, "crowd"), generator, model)
    return crowd, dataclasses.replace(tested, notes=(*tested.notes, *notes))


def _halves(
    rng: np.random.Generator, data: Dataset, model: Any, probes: int
) -> tuple[Dataset, Dataset]:
    """The people to learn from and those to search for. A given model's own join the first."""
    if not data.has_identities:
        raise InputError("A simulation needs to know who is who, and this data has no identities.")
    if (people := _repeated(data)) < 2 * MIN_REPEATED:
        raise InputError(
            f"A simulation needs {2 * MIN_REPEATED} people with two or more photos, not {people}."
        )
    training, tested = splits.split(data, (1, 1), int(rng.integers(2**31)))
    if model:
        check_face_model(model, data.embeddings, data.extractor)
        seen = membership.fitted_on(model, data)
        if _repeated(unseen := data.take(~seen)) < MIN_REPEATED:
            note = "The model was fitted on the people searched for, so its FNMR may be too low."
            tested = dataclasses.replace(tested, notes=(*tested.notes, note))
        elif seen.mean() > 0.3:
            training, tested = data.take(seen), unseen
        elif seen.any():
            tested = splits.split(unseen, (1, 1), int(rng.integers(2**31)))[0]
            training = data.take(~np.isin(data.subjects, tested.subjects))
    most = max(MAX_SEARCHED, 2 * probes)
    return training, tested.take(splits.at_most(rng, tested.subjects, np.r_[: len(tested)], most))


def _repeated(data: Dataset) -> int:
    return len(np.unique(data.subjects[repeated(data.subjects)]))
