"""The views of one set of templates: the forms in which attackers get them.

A large view is kept only while something uses it, so its memory is freed when its attackers end.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import lapack, solve_triangular

from nfr_jax.common import batching
from nfr_jax.common.parallel import spans
from nfr_jax.core.templates import Array
from nfr_jax.core.vectors import unit
from nfr_jax.evaluation import linear
from nfr_jax.evaluation.attacker import LEVELS, View
from nfr_jax.model.base import Model
from nfr_jax.model.randomness import substream

COPIES = 4  # references per face: an attacker who holds the model can make several


def as_vectors(templates: Array) -> Array:
    """Templates as float32. Real-valued ones get unit length, since CSN randomises the length."""
    numbers = templates.astype(np.float32)
    return numbers if templates.dtype.kind in "biu" else unit(numbers)


def inverted(model: Any, references: np.ndarray) -> np.ndarray:
    """`model.invert` as float32, with zeros where it is not finite."""
    faces = batching.by_rows(model.invert, references, batching.TILE).astype(np.float32)
    return np.nan_to_num(faces, posinf=0, neginf=0)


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


def _while_used(build: Callable[[Any], View]) -> Any:
    """Like `functools.cached_property`, but the cache alone does not keep the view alive."""

    @functools.wraps(build)
    def view(self: "Evidence") -> View:
        self._in_use[build] = found = self._in_use.get(build) or build(self)
        return found

    return property(view)


class Evidence:
    """The views that the paper's attackers use. Each view is a property.

    The first `known` rows of `stored` are the attacker's own labelled templates. The rest are the
    stolen ones, whose labels the attacker must predict.
    """

    def __init__(self, stored: np.ndarray, known: int) -> None:
        self.stored, self.known = stored, known
        self._in_use = weakref.WeakValueDictionary[Callable, View]()

    def offers(self, view: str) -> bool:
        """Whether this kind of evidence has the named view."""
        return hasattr(type(self), view)

    @_while_used
    def templates(self) -> View:
        """Standardised and scaled to unit length (section 4.5)."""
        return _standardised(as_vectors(self.stored), self.known)

    @property
    def levels(self) -> View:
        """`templates` as whole numbers below `LEVELS`, an eighth of a standard deviation apart."""
        rows = self.templates.copies[0]
        levels, scale = np.empty(rows.shape, np.uint8), np.float32(8 * np.sqrt(rows.shape[1]))
        for block in spans(len(rows), 16):
            levels[block] = (rows[block] * scale + (LEVELS + 1) / 2).clip(0, LEVELS - 1)
        return View(levels[None])

    @property
    def span(self) -> View:
        """`templates` in an orthonormal basis of the attacker's rows, if that is narrower.

        A linear model's weights lie in that span, so it gives the same answers from fewer numbers.
        """
        if self.known >= (templates := self.templates).copies.shape[-1]:
            return templates
        squares = np.einsum("ij,ij->i", templates.copies[0], templates.copies[0])
        products = (squares[:, None] + squares[: self.known] - self.distances.copies[0]) / 2
        # Pivoted Cholesky leaves out the rows that others already span, such as copies.
        factor, order, rank, _ = lapack.spstrf(products[: self.known], tol=1e-5, lower=True)
        root, order = np.tril(factor[:, :rank]), order - 1
        stolen = solve_triangular(root[:rank], products[self.known :, order[:rank]].T, lower=True)
        return View(np.vstack([root[np.argsort(order)], stolen.T])[None]) if rank else templates

    @_while_used
    def distances(self) -> View:
        """Squared distances from each row of `templates` to each of the attacker's rows."""
        rows = self.templates.copies[0]
        return View(linear.squared_distances(rows, self.known)[None], pairwise=True)

    def _principal(self, copies: np.ndarray) -> View:
        """A view of `copies` on their principal axes, so that whitening just scales columns."""
        centred = copies - copies[:, : self.known].mean((0, 1))
        own = centred[:, : self.known].reshape(-1, centred.shape[-1])
        return View(centred @ linear.principal_axes(own, linear.MAX_AXES)[0])


class UninformedEvidence(Evidence):
    """The views of an attacker who has labelled templates, but not their model."""

    @functools.cached_property
    def axes(self) -> View:
        """The templates on their principal axes, and their log length, which may leak too."""
        rows = self.templates.copies[0]
        axes, variances = linear.principal_axes(rows[: self.known], linear.MAX_AXES)
        lengths = np.log(np.linalg.norm(self.stored, axis=1, keepdims=True))
        lengths *= np.float32(np.sqrt(variances[0]) / max(lengths[: self.known].std(), 1e-4))
        coordinates = rows @ axes[:, : linear.signal_rank(variances, 128)]
        return self._principal(np.hstack([coordinates, lengths])[None])


class InformedEvidence(Evidence):
    """The views of an attacker who holds the model, and labelled faces of their own.

    A method may help this attacker with two functions. `invert(references)` estimates the
    embeddings. `unshuffle(references, guides)` rearranges each reference to resemble its guide,
    which is shaped like a probe.
    """

    def __init__(self, key: jax.Array, model: Model, embeddings: np.ndarray, known: int) -> None:
        self.model, self.faces = model, unit(embeddings)
        self.probes = model.probe(embeddings, substream(key, 2))
        self._embeddings, self._key = embeddings, key
        self._faces_from: dict[tuple[int, int], np.ndarray] = {}
        super().__init__(model.reference(embeddings, key), known)

    def references(self, copy: int, rows: slice = slice(None)) -> np.ndarray:
        """Reference number `copy` of each face. Copy 0 is `stored`; the others are drawn anew."""
        if not copy:
            return self.stored[rows]
        return self.model.reference(self._embeddings[rows], substream(self._key, 4 + copy))

    def is_alike_under(self, other: Model) -> bool:
        """Whether `other` makes the same references from the same faces and random draws."""
        return np.array_equal(other.reference(self._embeddings, self._key), self.stored)

    def offers(self, view: str) -> bool:
        if view == "unprotected":
            return self.stored.shape == self.faces.shape
        return super().offers(view)

    @functools.cached_property
    def unprotected(self) -> View:
        """The attacker's own embeddings, then the stolen templates treated as embeddings."""
        stolen = unit(self.stored[self.known :].astype(np.float32))
        return _standardised(np.vstack([self.faces[: self.known], stolen]), self.known)

    @functools.cached_property
    def axes(self) -> View:
        """Coordinates on the principal axes of probes, which carry no negation noise."""
        rank = linear.signal_rank(self._basis[2], min(self.model.width, linear.MAX_AXES))
        return self._principal(self._coordinates[..., :rank])

    @functools.cached_property
    def reconstruction(self) -> View:
        """Embeddings rebuilt from one reference each, after unshuffling towards the mean probe."""
        mean = as_vectors(self.probes[: self.known]).mean(0)
        coordinates = self._unshuffled(np.broadcast_to(mean, self.probes.shape))
        return self._principal(self._rebuilt([coordinates, *self._inverted]))

    @property
    def scores(self) -> View:
        """Minus the comparison score of each reference against the attacker's probes."""
        costs = np.empty((len(self.stored), self.known), np.float32)
        for rows in spans(len(self.stored), batching.TILE):
            costs[rows] = -self.model.scores(self.probes[: self.known], self.stored[rows]).T
        return View(costs[None], pairwise=True)

    def rebuilt(self, count: int, first: int = 0) -> np.ndarray:
        """Rebuilds each stolen embedding from the mean of `count` references, from copy `first` on.

        A reference is first put in its true order, and freed of its true sign pattern, since an
        attacker could try each.
        """
        if (count, first) not in self._faces_from:
            sources = (self._ordered, *self._inverted)
            means = [copies[first : first + count].mean(0)[None] for copies in sources]
            self._faces_from[count, first] = self._rebuilt(means)[0, self.known :]
        return self._faces_from[count, first]

    def _rebuilt(self, candidates: list[np.ndarray]) -> np.ndarray:
        """Embeddings by ridge regression, from the candidate that best fits the known faces."""
        truth = self.faces[: self.known]
        found = [linear.ridge_estimates(one[0, : self.known], truth, one) for one in candidates]
        return min(found, key=lambda faces: np.mean((faces[0, : self.known] - truth) ** 2))

    @functools.cached_property
    def _inverted(self) -> list[np.ndarray]:
        """[`model.invert` of every copy], or [] if the method has no inverse."""
        if not hasattr(self.model, "invert"):
            return []
        return [np.stack([inverted(self.model, self.references(copy)) for copy in range(COPIES)])]

    @functools.cached_property
    def _basis(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean, principal axes and variances of the attacker's probes.

        The references are used instead if their shape differs from that of the probes.
        """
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
        if not (unshuffle := getattr(self.model, "unshuffle", None)):
            return self._coordinates
        return self._project(lambda copy: np.asarray(unshuffle(self.references(copy), guides)))

    def _project(self, references: Callable[[int], np.ndarray]) -> np.ndarray:
        project = functools.partial(_projected, *jax.device_put(self._basis[:2]))
        return np.stack([batching.by_rows(project, references(n), 256) for n in range(COPIES)])
