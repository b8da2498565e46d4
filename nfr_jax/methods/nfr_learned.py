"""NFR after an equaliser that has learnt, from a labelled population, to hide its attributes."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.data.dataset import Dataset, check_one_face_model
from nfr_jax.enlargement.learned.maps import equalise_learned
from nfr_jax.enlargement.population import Population, looks_like
from nfr_jax.enlargement.rotations import rotated, with_rotations
from nfr_jax.methods._equalised import STEPS, Equalised, changed
from nfr_jax.model.base import Params
from nfr_jax.model.options import check_ranges


class NfrLearned(Equalised):
    uses_population = True
    late_options = ("bins",)
    trial_options = {"steps": 12}
    calibration_limits = {"steps": 100}

    @classmethod
    def train(  # type: ignore[override]
        cls,
        rng: np.random.Generator,
        data: Dataset,
        population: Population,
        *,
        bins: int = 3,
        length: int | None = None,
        privacy: float = 1.0,
        rank: int | None = None,
        patterns: int | None = None,
        margin: float | None = None,
        leak_weight: float | None = None,
        gate_units: int = 128,
        steps: int = 1500,
    ) -> Params:
        """Trains the equaliser, then draws the random rotations that enlarge its output.

        The attribute labels of `data` are not used. An option that is None is chosen for you.

        Args:
            privacy: higher hides more and recognises worse. It sets the next four options.
            rank: how many values the equaliser outputs. Fewer leak less.
            patterns: the number of sign patterns, a power of two. More leak less.
            margin: the genuine score to aim at, in standard deviations of the impostor score.
            leak_weight: the weight of the leak in the loss, beside 1 for recognition.
            gate_units: the size of the classifier that guesses a face's group.
        """
        from nfr_jax.enlargement.learned.dial import Dial
        from nfr_jax.enlargement.learned.fit import fit_learned  # loads Optax and SciPy

        check_one_face_model("Your people and the population", data, population)
        if not (data.extractor and population.extractor or looks_like(population, data.embeddings)):
            raise InputError(
                "These embeddings are distributed quite unlike the population. Give one that was "
                "embedded by the same face model as your people.",
                "wrong_face_model",
            )
        if changed(cls, *STEPS):
            patterns = 1
        given = Dial(rank, patterns, margin, leak_weight, length)
        params, dial = fit_learned(rng, data, population, privacy, given, gate_units, steps)
        params = with_rotations(rng, params, dial.rank, dial.length, dial.patterns)
        chosen = {"rank": dial.rank, "patterns": dial.patterns, "length": dial.length}
        return cls.with_edges(params | {"chosen": chosen}, data, bins, dial.length)

    @classmethod
    def check_options(cls, options: Mapping[str, Any]) -> None:
        super().check_options(options)
        check_ranges(options, privacy=(0.5, 4), rank=(2, 256), margin=(1, 20), steps=(1, 20_000))
        check_ranges(options, leak_weight=(0, 100), gate_units=(1, 4096))

    @staticmethod
    def enlarge(params: Params, embeddings: jax.Array) -> jax.Array:
        return rotated(params, equalise_learned(params, embeddings))


METHOD = NfrLearned
