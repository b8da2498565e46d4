"""NFR after an equaliser that has learnt, from a labelled population, to hide its attributes."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.data.dataset import Dataset, check_one_face_model
from nfr_jax.enlargement.learned.maps import equalise_learned
from nfr_jax.enlargement.population import Population, looks_like
from nfr_jax.enlargement.rotations import stacked_rotations
from nfr_jax.model.base import Params
from nfr_jax.model.negative import NegativeModel
from nfr_jax.model.options import check_ranges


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
        rank: int | None = None,
        margin: float | None = None,
        leak_weight: float | None = None,
        gate_units: int = 128,
        steps: int = 1500,
    ) -> Params:
        """Trains the equaliser, then draws the random rotations that enlarge its output.

        The attribute labels of `data` are not used. An option that is None is chosen for you.

        Args:
            privacy: higher hides more and recognises worse. It sets `rank` and `leak_weight`.
            rank: how many values the equaliser outputs. Fewer leak less.
            margin: the genuine score to aim at, in standard deviations of the impostor score.
            leak_weight: the weight of the leak in the loss, beside 1 for recognition.
            gate_units: the size of the classifier that guesses a face's group.
        """
        from nfr_jax.enlargement.learned.fit import fit_learned  # loads Optax and SciPy

        check_one_face_model("Your people and the population", data, population)
        if not (data.extractor and population.extractor or looks_like(population, data.embeddings)):
            raise InputError(
                "These embeddings are distributed quite unlike the population. Give one that was "
                "embedded by the same face model as your people.",
                "wrong_face_model",
            )
        options = privacy, rank, margin, leak_weight, gate_units, steps
        params = fit_learned(rng, data, population, *options)
        params["rotations"] = stacked_rotations(rng, len(params["output_mean"]), length)
        return cls.with_edges(params, data, bins, length)

    @classmethod
    def with_edges(cls, params: Params, data: Dataset, bins: int, length: int) -> Params:
        """Adds bin edges from the equaliser's training, since `data` may have too few people."""
        from nfr_jax.enlargement.learned.fit import output_edges

        if cls.enlarge is not NfrLearned.enlarge:  # those edges hold for this enlargement alone
            return super().with_edges(params, data, bins, length)
        return {**params, "edges": output_edges(params, bins)}

    @classmethod
    def check_options(cls, options: Mapping[str, Any]) -> None:
        super().check_options(options)
        check_ranges(options, privacy=(0.5, 4), rank=(2, 256), margin=(1, 20), steps=(1, 20_000))
        check_ranges(options, leak_weight=(0, 100), gate_units=(1, 4096))

    @staticmethod
    def enlarge(params: Params, embeddings: jax.Array) -> jax.Array:
        return equalise_learned(params, embeddings) @ params["rotations"]


METHOD = NfrLearned
