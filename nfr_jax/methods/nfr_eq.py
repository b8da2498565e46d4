"""NFR after an equaliser, which makes demographic groups look alike.

Fitting needs subjects, but no attribute labels.
"""

from typing import ClassVar

import jax
import numpy as np

from nfr_jax.data.dataset import Dataset
from nfr_jax.enlargement.equaliser.fit import equalise, fit_equaliser
from nfr_jax.enlargement.rotations import stacked_rotations
from nfr_jax.model.base import Params
from nfr_jax.model.negative import NegativeModel


class NfrEq(NegativeModel):
    late_options = ("bins",)
    strict: ClassVar[bool] = False

    @classmethod
    def train(
        cls,
        rng: np.random.Generator,
        data: Dataset,
        *,
        bins: int = 3,
        length: int = 4096,
        rank: int | None = None,
    ) -> Params:
        """Fits the equaliser, then draws the random rotations that enlarge its output.

        A lower `rank` leaks less and recognises worse. With None it is chosen from the data.
        """
        params = fit_equaliser(rng, data.embeddings, data.subjects, rank=rank, strict=cls.strict)
        params["rotations"] = stacked_rotations(rng, params["part_maps"].shape[-1], length)
        return cls.with_edges(params, data, bins, length)

    @staticmethod
    def enlarge(params: Params, embeddings: jax.Array) -> jax.Array:
        return equalise(params, embeddings) @ params["rotations"]


METHOD = NfrEq
