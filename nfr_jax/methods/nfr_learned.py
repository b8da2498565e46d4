"""NFR after an equaliser that has learnt, from a labelled population, to hide its attributes."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from nfr_jax.data.dataset import Dataset
from nfr_jax.enlargement.population import Population, looks_like
from nfr_jax.enlargement.rotations import stacked_rotations
from nfr_jax.errors import InputError
from nfr_jax.model.base import Params
from nfr_jax.model.negative import NegativeModel

PRIVACY_RANGE = (0.5, 4.0)
MAX_STEPS = 20_000


class NfrLearned(NegativeModel):
    uses_population = True
    late_options = ("bins",)
    trial_options = {"steps": 12}

    @classmethod
    def train(  # type: ignore[override]
        cls,
        rng: np.random.Generator,
        data: Dataset,
        population: Population,
        *,
        bins: int = 3,
        length: int = 8192,
        privacy: float = 1.0,
        steps: int = 1500,
    ) -> Params:
        """Trains the equaliser, then draws the random rotations that enlarge its output.

        A higher `privacy` hides more and recognises worse. The attribute labels of `data` are not
        used.
        """
        from nfr_jax.enlargement.learned.fit import fit_learned  # loads Optax and SciPy

        _check_face_model(data, population)
        params = fit_learned(
            rng, data.embeddings, data.subjects, population, privacy=privacy, steps=steps
        )
        params["rotations"] = stacked_rotations(rng, len(params["output_mean"]), length)
        return cls.with_edges(params, data, bins, length)

    @classmethod
    def with_edges(cls, params: Params, data: Dataset, bins: int, length: int) -> Params:
        """Adds bin edges from the equaliser's training, since `data` may have too few people."""
        from nfr_jax.enlargement.learned.fit import output_edges

        return {**params, "edges": output_edges(params, bins)}

    @classmethod
    def check_options(cls, options: Mapping[str, Any]) -> None:
        super().check_options(options)
        low, high = PRIVACY_RANGE
        if not low <= options["privacy"] <= high:
            raise InputError(f"privacy must be from {low:g} to {high:g}, not {options['privacy']}.")
        if not 1 <= options["steps"] <= MAX_STEPS:
            raise InputError(f"steps must be from 1 to {MAX_STEPS:,}, not {options['steps']}.")

    @staticmethod
    def enlarge(params: Params, embeddings: jax.Array) -> jax.Array:
        from nfr_jax.enlargement.learned.modules import equalise_learned  # loads Flax

        return equalise_learned(params, embeddings) @ params["rotations"]


def _check_face_model(data: Dataset, population: Population) -> None:
    width = data.embeddings.shape[1]
    if width != population.width:
        cause = f"its embeddings have {population.width} values, and these have {width}"
    elif len({data.extractor, population.extractor} - {""}) > 1:
        cause = f"its extractor is {population.extractor!r}, and theirs is {data.extractor!r}"
    elif not (data.extractor and population.extractor or looks_like(population, data.embeddings)):
        cause = "these embeddings are distributed quite unlike it"
    else:
        return
    raise InputError(
        f"The population is of another face model: {cause}. Give a population that was embedded "
        "by the same face model as your people.",
        "wrong_face_model",
    )


METHOD = NfrLearned
