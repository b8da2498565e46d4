"""The crowd of a simulation: generated people, as pure functions of their numbers.

Each person has their own key, so the same people come out of any blocks, devices or processes.
"""

import dataclasses
from typing import Any

import jax
import numpy as np

from nfr_jax.common.batching import tracing
from nfr_jax.core.templates import Array
from nfr_jax.model.negative import NegativeModel

BATCH = 1 << 30  # JAX's integers have 32 bits, so a number is given as (batch, place in the batch)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Crowd:
    """An unlimited supply of people, with their templates under one model.

    `generator.photos(keys)` gives the embedding of one photo of a new person per key.
    """

    key: jax.Array
    generator: Any
    model: NegativeModel

    def templates(self, batch: Array, places: Array) -> tuple[Array, ...]:
        """The model's reference, and its probe, of each person.

        Outside `jit` all rows share the first one's key, which serves a method written in NumPy.
        """

        def both(faces: Array, key: jax.Array) -> tuple[Array, ...]:
            sides = self.model.reference(faces, key), self.model.probe(faces, key)
            return tuple(side.astype(np.uint8) for side in sides)

        faces, keys = self._faces(batch, places)
        if not tracing():
            return both(faces, keys[0])
        return tuple(side[:, 0] for side in jax.vmap(both)(faces, keys))

    def can_jit(self) -> bool:
        """Whether the model's steps are written in JAX."""
        try:
            return bool(jax.eval_shape(Crowd.templates, self, 0, np.arange(8)))
        except (TypeError, IndexError):  # as NumPy and Python raise on a traced array
            return False

    @jax.jit
    def _faces(self, batch: Array, places: Array) -> tuple[jax.Array, jax.Array]:
        for_faces, for_protection = (
            jax.vmap(jax.random.fold_in, (None, 0))(key, places)
            for key in jax.random.split(jax.random.fold_in(self.key, batch))
        )
        with jax.default_matmul_precision("highest"):
            return self.generator.photos(for_faces), for_protection
