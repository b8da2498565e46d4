"""NFR after an equaliser, which makes demographic groups look alike.

Fitting needs subjects, but no attribute labels.
"""

from typing import ClassVar

import jax
import numpy as np

from nfr_jax.data.dataset import Dataset
from nfr_jax.enlargement.equaliser.fit import equalise, fit_equaliser
from nfr_jax.enlargement.rotations import rotated, with_rotations
from nfr_jax.methods._equalised import Equalised
from nfr_jax.model.base import Params


class NfrEq(Equalised):
    late_options = ("bins",)
    strict: ClassVar[bool] = False

    @classmethod
    def train(
        cls,
        rng: np.random.Generator,
        data: Dataset,
        *,
        bins: int = 3,
        length: int | None = None,
        rank: int | None = None,
        patterns: int = 1,
    ) -> Params:
        """Fits the equaliser, then draws the random rotations that enlarge its output.

        A lower `rank`, or more sign `patterns`, leak less and recognise worse. With None the rank
        is chosen from the data, and `length` is 4,096, or twice that with patterns.
        """
        length = length or (4096 if patterns == 1 else 8192)
        params = fit_equaliser(
            rng, data.embeddings, data.subjects, rank=rank, patterns=patterns, strict=cls.strict
        )
        params = with_rotations(rng, params, params["part_maps"].shape[-1], length, patterns)
        return cls.with_edges(params | {"chosen": {"length": length}}, data, bins, length)

    @staticmethod
    def enlarge(params: Params, embeddings: jax.Array) -> jax.Array:
        return rotated(params, equalise(params, embeddings))


METHOD = NfrEq
