"""The forms in which attackers see one set of templates. Each is computed once and shared."""

import functools

import jax
import numpy as np

from nfr_jax.core.vectors import unit
from nfr_jax.evaluation import linear
from nfr_jax.evaluation.attacker import View
from nfr_jax.model.base import Model
from nfr_jax.model.randomness import substream
from nfr_jax.parallel import spans

COPIES = 4  # references that the holder of a model makes of each labelled face


def _numbers(templates: np.ndarray) -> np.ndarray:
    """Symbols as numbers, and vectors without their length, which CSN randomises."""
    return templates.astype(np.float32) if templates.dtype.kind in "iu" else unit(templates)


class Evidence:
    """What the paper's attackers see. The first `known` rows are theirs; the rest are stolen."""

    def __init__(self, stored: np.ndarray, known: int) -> None:
        self.stored, self.known = stored, known

    @classmethod
    def offers(cls, view: str) -> bool:
        """Whether an attacker on `view` can work with this much knowledge."""
        return hasattr(cls, view)

    @functools.cached_property
    def templates(self) -> View:
        """Standardised and scaled to unit length (section 4.5)."""
        rows = _numbers(self.stored)
        rows -= rows[: self.known].mean(0)
        spread = np.sqrt(np.einsum("ij,ij->j", rows[: self.known], rows[: self.known]) / self.known)
        rows /= np.where(spread > 1e-6 * spread.max(), spread, np.inf)
        return View(unit(rows)[None])

    @functools.cached_property
    def distances(self) -> View:
        """Squared distances between `templates`, for every trial and attribute."""
        rows = self.templates.copies[0]
        own, stolen = rows[: self.known], rows[self.known :]
        blocks = [linear.squared_distances(side, own) for side in (own, stolen)]
        return View(np.vstack(blocks)[None], pairwise=True)

    def _principal(self, copies: np.ndarray) -> View:
        """Centred and decorrelated, so that whitening is a scaling of each column."""
        centred = copies - copies[:, : self.known].mean((0, 1))
        own = centred[:, : self.known].reshape(-1, centred.shape[-1])
        return View(centred @ linear.principal_axes(own, linear.MAX_AXES)[0])


class UninformedEvidence(Evidence):
    """What can be made of labelled templates without their model."""

    @functools.cached_property
    def axes(self) -> View:
        """Coordinates on the templates' own principal axes, and their length, which may tell."""
        rows = self.templates.copies[0]
        axes, variances = linear.principal_axes(rows[: self.known], linear.MAX_AXES)
        lengths = np.log(np.linalg.norm(self.stored, axis=1, keepdims=True))
        lengths *= np.float32(np.sqrt(variances[0]) / max(lengths[: self.known].std(), 1e-4))
        coordinates = rows @ axes[:, : linear.signal_rank(variances, 128)]
        return self._principal(np.hstack([coordinates, lengths])[None])


class InformedEvidence(Evidence):
    """What the holder of the model makes of references, given labelled faces of their own."""

    def __init__(self, key: jax.Array, model: Model, embeddings: np.ndarray, known: int) -> None:
        self.model, self.faces = model, unit(embeddings)
        self.probes = model.probe(embeddings, substream(key, 2))
        self.references = [model.reference(embeddings, k) for k in jax.random.split(key, COPIES)]
        super().__init__(self.references[0], known)

    @functools.cached_property
    def axes(self) -> View:
        """Coordinates on the principal axes of probes, which carry no negation noise."""
        rank = linear.signal_rank(self._basis[2], min(self.model.width, linear.MAX_AXES))
        return self._principal(self._coordinates[..., :rank])

    @functools.cached_property
    def reconstruction(self) -> View:
        """The embedding as rebuilt from one reference, unshuffled towards the mean probe."""
        mean = np.broadcast_to(self._basis[0], self.probes.shape)
        coordinates = self._unshuffled(mean)
        return self._principal(self._inverse(coordinates[0])(coordinates))

    @functools.cached_property
    def scores(self) -> View:
        """Minus the comparison score of each reference against the attacker's probes."""
        scores = self.model.scores(self.probes[: self.known], self.stored)
        return View(np.negative(scores.T, order="C")[None], pairwise=True)

    def rebuilt(self, count: int) -> np.ndarray:
        """The stolen embeddings from `count` references of each.

        A shuffled record is given its right order, since an attacker can try them all.
        """
        coordinates = self._ordered[:count].mean(0)
        return self._inverse(coordinates)(coordinates[self.known :])

    @functools.cached_property
    def _basis(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own = _numbers(self.probes[: self.known])
        mean = own.mean(0)
        own -= mean
        return mean, *linear.principal_axes(own, linear.MAX_AXES)

    @functools.cached_property
    def _coordinates(self) -> np.ndarray:
        return self._project(self.references)

    @functools.cached_property
    def _ordered(self) -> np.ndarray:
        return self._unshuffled(self.probes)

    def _unshuffled(self, guides: np.ndarray) -> np.ndarray:
        arranged = [self.model.unshuffle(copy, guides) for copy in self.references]
        return self._coordinates if arranged[0] is self.stored else self._project(arranged)

    def _project(self, copies: list[np.ndarray]) -> np.ndarray:
        mean, axes, _ = self._basis
        batches = spans(len(self.stored), 1024)
        return np.stack(
            [np.vstack([(_numbers(c[rows]) - mean) @ axes for rows in batches]) for c in copies]
        )

    def _inverse(self, coordinates: np.ndarray) -> linear.Ridge:
        return linear.Ridge.fit(coordinates[: self.known], self.faces[: self.known])
