"""The people of a simulation, as pure functions of their numbers.

Each person has their own key, so the same crowd comes out of any blocks, devices or processes.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp

from nfr_jax.core import templates
from nfr_jax.core.templates import Array
from nfr_jax.data.generated import FaceGenerator
from nfr_jax.model.negative import NegativeModel

IDENTITY, ENROLLED_PHOTO, LIVE_PHOTO, NEGATION = range(4)  # what a person's draws are for


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Crowd:
    """An unlimited supply of generated people, with their templates under one model."""

    key: jax.Array
    generator: FaceGenerator
    model: NegativeModel

    @jax.jit
    def positives(self, numbers: Array, photo: Array = ENROLLED_PHOTO) -> jax.Array:
        """The positive template of one photo of each person."""
        identity, offset = jax.vmap(self._normals, (None, 0))(numbers, jnp.array([IDENTITY, photo]))
        chances = jax.scipy.special.ndtr(identity[:, :1])
        groups = jnp.sum(chances > jnp.cumsum(self.generator.shares)[:-1], axis=1)
        with jax.default_matmul_precision("highest"):
            centres = self.generator.centres(groups, identity[:, 1:])
            faces = self.generator.faces(centres, offset[:, :1], offset[:, 1:])
        return self.model.probe(faces, self.key)

    @jax.jit
    def both(self, numbers: Array, photo: Array = ENROLLED_PHOTO) -> tuple[jax.Array, jax.Array]:
        """Each person's negative template, and the positive template behind it."""
        layout, positives = self.model.layout, self.positives(numbers, photo)
        draw = functools.partial(templates.keyed_draws, length=layout.length, bins=layout.bins)
        negatives = templates.negate(positives, jax.vmap(draw)(self._keys(numbers, NEGATION)))
        return negatives, positives

    def _keys(self, numbers: Array, purpose: Array) -> jax.Array:
        return jax.vmap(jax.random.fold_in, (None, 0))(
            jax.random.fold_in(self.key, purpose), numbers
        )

    def _normals(self, numbers: Array, purpose: Array) -> jax.Array:
        draw = functools.partial(jax.random.normal, shape=(1 + len(self.generator.within),))
        return jax.vmap(draw)(self._keys(numbers, purpose))
