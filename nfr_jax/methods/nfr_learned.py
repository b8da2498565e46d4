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
# At privacy 1.
RANK = 48
LEAK_WEIGHT = 0.25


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
        steps: int = 800,
    ) -> Params:
        """A higher `privacy` hides more and recognises worse. The labels of `data` are not used."""
        from nfr_jax.enlargement.learned.fit import fit_learned  # loads Optax and SciPy

        _check_face_model(data, population)
        rank, leak_weight = dialled(privacy, len(population.spreads))
        params = fit_learned(
            rng,
            data.embeddings,
            data.subjects,
            population,
            rank=rank,
            leak_weight=leak_weight,
            steps=steps,
        )
        params["rotations"] = stacked_rotations(rng, rank, length)
        return cls.with_edges(params, data, bins, length)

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


def dialled(privacy: float, axes: int) -> tuple[int, float]:
    """The rank of the equaliser's output, and the weight of the leak in its loss."""
    rank = min(RANK, 0.75 * axes) / np.sqrt(privacy)
    return int(np.clip(round(rank), 2, axes)), LEAK_WEIGHT * privacy**2


def _check_face_model(data: Dataset, population: Population) -> None:
    width = data.embeddings.shape[1]
    if width != population.width:
        cause = f"its embeddings have {population.width} values, and these have {width}"
    elif len({data.extractor, population.extractor} - {""}) > 1:
        cause = f"its extractor is {population.extractor!r}, and theirs is {data.extractor!r}"
    elif not looks_like(population, data.embeddings):
        cause = "these embeddings are distributed quite unlike it"
    else:
        return
    raise InputError(
        f"The population is of another face model: {cause}. Give a population that was embedded "
        "by the same face model as your people.",
        "wrong_face_model",
    )


METHOD = NfrLearned
