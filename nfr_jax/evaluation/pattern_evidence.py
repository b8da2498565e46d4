"""The views of an attacker who holds a model with sign patterns, and so can try each of them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.common.batching import by_rows
from nfr_jax.core.templates import Array
from nfr_jax.evaluation.attacker import View
from nfr_jax.evaluation.evidence import COPIES, InformedEvidence
from nfr_jax.matching.patterns import STEPS
from nfr_jax.model.base import Model
from nfr_jax.model.negative import patterns_of


def informed(key: jax.Array, model: Model, embeddings: np.ndarray, known: int) -> InformedEvidence:
    """The evidence of an attacker who holds `model`."""
    kind = PatternEvidence if patterns_of(model) else InformedEvidence
    return kind(key, model, embeddings, known)


class PatternEvidence(InformedEvidence):
    """All its views of principal axes start from the decoded references."""

    @functools.cached_property
    def axes(self) -> View:
        """Each reference as it is stored, under its unknown pattern."""
        return self._principal(self._coordinates)

    @functools.cached_property
    def patterns(self) -> View:
        """The attacker's own rows without their patterns, which they know, then the stolen ones."""
        sides = self._ordered[:, : self.known], self._coordinates[:, self.known :]
        return View(np.concatenate(sides, axis=1), signs=self.decoder.every)

    @functools.cached_property
    def reconstruction(self) -> View:
        """Each reference, without the pattern that makes it likeliest."""
        return self._principal(np.stack([self.recovered(one[None]) for one in self._coordinates]))

    @functools.cached_property
    def several(self) -> View:
        """The mean of several references of each face, without their likeliest patterns."""
        return self._principal(self.recovered(self._coordinates)[None])

    def recovered(self, copies: np.ndarray) -> np.ndarray:
        """(rows, r): each face from its (copies, rows, r) references, with the patterns guessed."""
        own = self._ordered[:, : self.known]
        noise = np.float32(2 * own.var(0, ddof=1).mean())
        # The attacker's own rows are judged by each other's Gaussian, or they would look too easy.
        first, second = np.array_split(np.arange(self.known), 2)
        parts = (first, second), (second, first), (np.r_[self.known : copies.shape[1]], slice(None))
        found = []
        for rows, others in parts:
            sample = own[:, others].reshape(-1, own.shape[-1])
            precision = np.linalg.inv(np.cov(sample.T) + 0.1 * np.eye(own.shape[-1]))
            prior = jax.device_put((self.decoder.every, sample.mean(0), precision, noise))
            found.append(
                by_rows(functools.partial(_likeliest, *prior), copies.swapaxes(0, 1)[rows])
            )
        return np.vstack(found)

    @functools.cached_property
    def decoder(self) -> Any:
        """The model's `Patterns`."""
        return patterns_of(self.model)

    def _decoded(self, templates: np.ndarray, negative: bool = True) -> np.ndarray:
        decode = functools.partial(jax.device_put(self.decoder).decode, negative=negative)
        return by_rows(decode, templates, 256) / np.float32(STEPS)

    @functools.cached_property
    def _coordinates(self) -> np.ndarray:
        return np.stack([self._decoded(self.references(copy)) for copy in range(COPIES)])

    @functools.cached_property
    def _ordered(self) -> np.ndarray:
        signs, truth = self.decoder.every, self._decoded(self.probes, negative=False)
        return self._coordinates * signs[np.argmax(self._coordinates * truth @ signs.T, axis=-1)]


@jax.jit
def _likeliest(signs: Array, mean: Array, precision: Array, noise: Array, rows: Array) -> jax.Array:
    """Maps (n, copies, r) references to their (n, r) mean, under the likeliest patterns.

    Each pattern is tried for the first copy. It is likely if the result is a typical face, and if
    every other copy agrees with that face under some pattern.
    """

    def one_face(copies: jax.Array) -> jax.Array:
        first, *others = copies[:, None] * signs
        merit = -jnp.sum((first - mean) @ precision * (first - mean), axis=1) / 2
        merit += sum(jnp.max(first @ other.T, axis=1) for other in others) / noise
        face = first[merit.argmax()]
        return sum((other[jnp.argmax(other @ face)] for other in others), face) / len(copies)

    return jax.lax.map(one_face, rows, batch_size=8)
