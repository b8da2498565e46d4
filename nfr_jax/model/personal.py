"""Methods that give each person a secret of their own."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from nfr_jax.core.templates import Array
from nfr_jax.core.vectors import unit
from nfr_jax.model.base import Model
from nfr_jax.model.randomness import Key, substream

REFERENCES = 32  # compared at a time, since each needs every probe encoded anew


class PersonalModel(Model):
    """The base of methods with one secret per person. Encodings are compared by cosine.

    A subclass defines `new_secrets` and `encode`. A reference is a person's encoding followed by
    their secret, and `split` separates the two so that they can be stored apart. A probe is the
    plain embedding, which `compare` encodes with the claimed person's secret.
    """

    def new_secrets(self, count: int, key: Key) -> Array:
        """Draws `count` secrets, one per row, with the functions in `randomness.py`.

        They may have any width, and float32 must hold their values exactly.
        """
        raise NotImplementedError

    def encode(self, embeddings: Array, secrets: Array) -> Array:
        """Encodes each embedding with the secret in its row. It must be a pure JAX function."""
        raise NotImplementedError

    def split(self, references: Array) -> tuple[Array, Array]:
        """The encodings and the secrets."""
        width = self.new_secrets(1, jax.random.key(0)).shape[1]
        return references[:, :-width], references[:, -width:]

    def protect(self, embeddings: Array, key: Key) -> Array:
        secrets = jnp.asarray(self.new_secrets(len(embeddings), key), jnp.float32)
        return jnp.hstack([self.encode(embeddings, secrets), secrets])

    def compare(self, probes: Array, references: Array) -> Array:
        return _under_claimed_secrets(self, probes, *self.split(references))

    def without_secrets(self) -> Model:
        """This model as used by somebody who does not know any person's own secret."""
        return _SecretsKept(self.method, {}, self.width, {}, whole=self)


@jax.jit
def _under_claimed_secrets(model: PersonalModel, probes: Array, *records: Array) -> jax.Array:
    def scores(record: Any) -> jax.Array:
        encoding, secret = record
        encoded = model.encode(probes, jnp.broadcast_to(secret, (len(probes), len(secret))))
        return jnp.sum(unit(encoded) * unit(encoding), axis=1)

    return jax.lax.map(scores, records, batch_size=REFERENCES).T


@dataclasses.dataclass(frozen=True, eq=False)
class _SecretsKept(Model):
    """A `PersonalModel` as used without anybody's secret: each template draws a new one."""

    whole: PersonalModel = dataclasses.field(kw_only=True)

    def transform(self, embeddings: Array, key: Key) -> Array:
        return self.protect(embeddings, substream(key, 0))

    def protect(self, embeddings: Array, key: Key) -> Array:
        return self.whole.split(self.whole.protect(embeddings, key))[0]
