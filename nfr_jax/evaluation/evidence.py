"""The forms in which attackers see one set of templates.

The large views are not kept here, so that their memory is free once their attackers are done.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.core.templates import Array
from nfr_jax.core.vectors import unit
from nfr_jax.evaluation import linear
from nfr_jax.evaluation.attacker import View
from nfr_jax.model import host
from nfr_jax.model.base import Model
from nfr_jax.parallel import spans

COPIES = 4  # references that the holder of a model makes of each labelled face


def as_vectors(templates: Array) -> Array:
    """Symbols as numbers, and vectors without their length, which CSN randomises."""
    numbers = templates.astype(np.float32)
    return numbers if templates.dtype.kind in "biu" else unit(numbers)


@jax.jit
def _projected(mean: jax.Array, axes: jax.Array, templates: jax.Array) -> jax.Array:
    return jnp.matmul(as_vectors(templates) - mean, axes, precision="highest")


def _standardised(rows: np.ndarray, known: int) -> View:
    rows -= rows[:known].mean(0)
    spread = np.sqrt(np.einsum("ij,ij->j", rows[:known], rows[:known]) / known)
    rows /= np.where(spread > 1e-6 * spread.max(), spread, np.inf)
    for block in spans(len(rows), 256):  # in place, since the rows are large
        rows[block] = unit(rows[block])
    return View(rows[None])


class Evidence:
    """What the paper's attackers see. The first `known` rows are theirs; the rest are stolen."""

    def __init__(self, stored: np.ndarray, known: int) -> None:
        self.stored, self.known = stored, known

    def offers(self, view: str) -> bool:
        """Whether an attacker on `view` can work with this much knowledge."""
        return hasattr(type(self), view)

    @property
    def templates(self) -> View:
        """Standardised and scaled to unit length (section 4.5)."""
        return _standardised(as_vectors(self.stored), self.known)

    @property
    def distances(self) -> View:
        """Squared distances between `templates`, for every trial and attribute."""
        rows = self.templates.copies[0]
        return View(linear.squared_distances(rows, self.known)[None], pairwise=True)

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
        self.probes, stored = model.templates(embeddings, key)
        self._protect = functools.partial(model.other_references, embeddings, key, self.probes)
        self._faces_from: dict[tuple[int, int], np.ndarray] = {}
        super().__init__(stored, known)

    def references(self, copy: int) -> np.ndarray:
        """One of the `COPIES` references of each face. Only the first, `stored`, is kept."""
        return self._protect(copy) if copy else self.stored

    def offers(self, view: str) -> bool:
        if view == "unprotected":
            return self.stored.shape == self.faces.shape
        return super().offers(view)

    @functools.cached_property
    def unprotected(self) -> View:
        """For a naive attacker, who takes the stolen templates for plain embeddings."""
        stolen = unit(self.stored[self.known :].astype(np.float32))
        return _standardised(np.vstack([self.faces[: self.known], stolen]), self.known)

    @functools.cached_property
    def axes(self) -> View:
        """Coordinates on the principal axes of probes, which carry no negation noise."""
        rank = linear.signal_rank(self._basis[2], min(self.model.width, linear.MAX_AXES))
        return self._principal(self._coordinates[..., :rank])

    @functools.cached_property
    def reconstruction(self) -> View:
        """The embedding as rebuilt from one reference, unshuffled towards the mean probe."""
        mean = as_vectors(self.probes[: self.known]).mean(0)
        coordinates = self._unshuffled(np.broadcast_to(mean, self.probes.shape))
        return self._principal(self._rebuilt([coordinates, *self._inverted]))

    @property
    def scores(self) -> View:
        """Minus the comparison score of each reference against the attacker's probes."""
        costs = np.empty((len(self.stored), self.known), np.float32)
        for rows in spans(len(self.stored), host.TILE):
            costs[rows] = -self.model.scores(self.probes[: self.known], self.stored[rows]).T
        return View(costs[None], pairwise=True)

    def rebuilt(self, count: int, first: int = 0) -> np.ndarray:
        """The stolen embeddings from `count` references of each, from number `first` on.

        A shuffled record is given its right order, since an attacker can try them all.
        """
        if (count, first) not in self._faces_from:
            sources = (self._ordered, *self._inverted)
            means = [copies[first : first + count].mean(0)[None] for copies in sources]
            self._faces_from[count, first] = self._rebuilt(means)[0, self.known :]
        return self._faces_from[count, first]

    def _rebuilt(self, candidates: list[np.ndarray]) -> np.ndarray:
        """Ridge regression from whichever candidate rebuilds the attacker's own faces best."""
        truth = self.faces[: self.known]
        found = [linear.Ridge.fit(one[0, : self.known], truth)(one) for one in candidates]
        return min(found, key=lambda faces: np.mean((faces[0, : self.known] - truth) ** 2))

    @functools.cached_property
    def _inverted(self) -> list[np.ndarray]:
        """What the method's own inverse makes of every copy, if it has one."""
        if not self.model.has_inverse():
            return []
        copies = [host.by_rows(self.model.invert, self.references(copy)) for copy in range(COPIES)]
        return [np.nan_to_num(np.stack(copies).astype(np.float32), posinf=0, neginf=0)]

    @functools.cached_property
    def _basis(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        alike = self.probes.shape == self.stored.shape
        own = as_vectors((self.probes if alike else self.stored)[: self.known])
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
        def arranged(copy: int) -> np.ndarray:
            return np.asarray(self.model.unshuffle(self.references(copy), guides))

        return self._coordinates if arranged(0) is self.stored else self._project(arranged)

    def _project(self, references: Callable[[int], np.ndarray]) -> np.ndarray:
        mean, axes, _ = self._basis
        out = np.empty((COPIES, len(self.stored), axes.shape[1]), np.float32)
        project = functools.partial(_projected, *jax.device_put((mean, axes)))
        for copy, target in enumerate(out):
            host.by_blocks(project, references(copy), target, 256)
        return out
