"""The people of a simulation, as pure functions of their numbers.

Each person has their own key, so the same people come out of any blocks, devices or processes.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.common.batching import tracing
from nfr_jax.core.templates import Array
from nfr_jax.data.generated import FaceGenerator
from nfr_jax.model.negative import NegativeModel

IDENTITY, ENROLLED_PHOTO, LIVE_PHOTO, PROTECTION = range(4)  # what a person's draws are for


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class GeneratedPeople:
    """An unlimited supply of people, with their templates under one model."""

    key: jax.Array
    generator: FaceGenerator
    model: NegativeModel

    @jax.jit
    def faces(self, numbers: Array, photo: Array) -> jax.Array:
        """The embedding of one photo of each person."""
        identity, offset = jax.vmap(self._normals, (None, 0))(numbers, jnp.array([IDENTITY, photo]))
        chances = jax.scipy.special.ndtr(identity[:, :1])
        groups = jnp.sum(chances > jnp.cumsum(self.generator.shares)[:-1], axis=1)
        with jax.default_matmul_precision("highest"):
            centres = self.generator.centres(groups, identity[:, 1:])
            return self.generator.faces(centres, offset[:, :1], offset[:, 1:])

    def templates(self, numbers: Array, photo: Array = ENROLLED_PHOTO) -> tuple[Array, ...]:
        """The model's reference, and its probe, of one photo of each person.

        Outside `jit` all rows share the first one's key, which serves a method written in NumPy.
        """

        def both(faces: Array, key: jax.Array) -> tuple[Array, ...]:
            sides = self.model.reference(faces, key), self.model.probe(faces, key)
            return tuple(side.astype(np.uint8) for side in sides)

        faces, keys = self.faces(numbers, photo), self._keys(numbers, PROTECTION + photo)
        if not tracing():
            return both(faces, keys[0])
        return tuple(side[:, 0] for side in jax.vmap(both)(faces, keys))

    def can_jit(self) -> bool:
        """Whether the model's steps are written in JAX."""
        try:
            return bool(jax.eval_shape(GeneratedPeople.templates, self, np.arange(8)))
        except (TypeError, IndexError):  # as NumPy and Python raise on a traced array
            return False

    def _keys(self, numbers: Array, purpose: Array) -> jax.Array:
        return jax.vmap(jax.random.fold_in, (None, 0))(
            jax.random.fold_in(self.key, purpose), numbers
        )

    def _normals(self, numbers: Array, purpose: Array) -> jax.Array:
        draw = functools.partial(jax.random.normal, shape=(1 + len(self.generator.within),))
        return jax.vmap(draw)(self._keys(numbers, purpose))
