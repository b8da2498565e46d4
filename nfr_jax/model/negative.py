"""The paper's four steps: enlarge, discretise, negate, compare (sections 3.1 and 3.2)."""

import contextvars
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common import batching
from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import spans, thread_map
from nfr_jax.core import templates
from nfr_jax.core.templates import Array
from nfr_jax.data.dataset import Dataset
from nfr_jax.matching import product
from nfr_jax.matching.index import Index, PackedIndex
from nfr_jax.matching.packing import Layout
from nfr_jax.model import randomness
from nfr_jax.model.base import Model, Params
from nfr_jax.model.options import check_ranges
from nfr_jax.model.randomness import Key

MAX_LENGTH = 65_536
EDGE_ROWS = 16_384  # more rows would not move a quantile
NEGATED_ROWS = 256  # rows negated at a time, so that their random draws stay in cache
# The steps that each of the paper's equations describes. Overriding one makes the equation wrong.
EQUATIONS = {1: ("compare",), 4: ("compare", "negate", "protect")}

_protecting = contextvars.ContextVar("protecting", default=False)


class NegativeModel(Model):
    """The base of methods with negative templates. Each step can be overridden alone.

    A subclass defines `enlarge` and `train`. Its `train` takes the options `bins` (k) and `length`
    (L), and returns the result of `with_edges`.
    """

    needs_subjects = True

    @staticmethod
    def enlarge(params: Params, embeddings: jax.Array) -> jax.Array:
        """Maps (n, d) embeddings to (n, L) values. It must be a pure JAX function."""
        raise NotImplementedError

    def discretise(self, enlarged: jax.Array) -> jax.Array:
        """Maps (n, L) values to positive templates of symbols from 0 to k - 1, in pure JAX."""
        return templates.discretise(enlarged, self.params["edges"])

    def negate(self, positives: ArrayLike, key: Key = None) -> Array:
        """Maps positive templates to negative ones, with `key` as in `reference`."""
        randomness.check_key(key)
        if overridden(type(self), "negate", "protect") == "protect" and not _protecting.get():
            raise InputError(
                f"{self.method} overrides protect, which starts from embeddings, so negate cannot "
                "follow it. Call reference, or override negate instead."
            )
        layout, traced = self.layout, batching.tracing()
        rows = jnp.atleast_2d(jnp.asarray(positives)) if traced else layout.check(positives)

        def negated(span: slice) -> Array:
            draws = randomness.draws(key, span, layout.length, layout.bins)
            return templates.negate(rows[span], draws)

        if traced:
            return negated(slice(0, len(rows)))
        return batching.joined(negated, len(rows), NEGATED_ROWS)

    def compare(self, probes: Array, references: Array) -> Array:
        """Equation 1 for every pair."""
        length, bins = self.layout.length, self.layout.bins
        if (probes.shape[1], references.shape[1]) != (length, length):
            raise InputError(f"Templates must have {length} symbols.")
        differing = product.differing(product.widen(probes, bins), references)
        return templates.share_of(differing, length)

    def transform(self, embeddings: Array, key: Key) -> Array:
        if batching.tracing():
            return _positives(self, embeddings)
        return batching.by_rows(lambda rows: _positives(self._on_device, rows), embeddings)

    def protect(self, embeddings: Array, key: Key) -> Array:
        return self.negate(self.transform(embeddings, key), key)

    @classmethod
    def with_edges(cls, params: Params, data: Dataset, bins: int, length: int) -> Params:
        """`params` plus "edges": the bin edges, fitted on the enlarged embeddings of `data`."""
        enlargement = {name: array for name, array in params.items() if name != "edges"}
        enlarge = functools.partial(_enlarged, cls.enlarge, length, jax.device_put(enlargement))
        enlarged = batching.by_rows(enlarge, data.embeddings[:: -(-len(data) // EDGE_ROWS)])
        # A few features at a time, so that sorting them stays in cache.
        features = (enlarged[:, some] for some in spans(length, 64))
        edges = thread_map(lambda some: templates.bin_edges(some, bins), list(features))
        return enlargement | {"edges": np.ascontiguousarray(np.hstack(edges))}

    @classmethod
    def check_options(cls, options: Mapping[str, Any]) -> None:
        if not {"bins", "length"} <= options.keys():
            raise InputError("The train of a NegativeModel must have the options bins and length.")
        templates.check_bins(options["bins"])
        check_ranges(options, length=(1, MAX_LENGTH))

    @property
    def layout(self) -> Layout:
        """The length L and the number of bins k of this model's templates."""
        return Layout(self.options["length"], self.options["bins"])

    def index(self, references: ArrayLike) -> Index:
        if why_not(type(self), equation=1):  # the packed matcher computes nothing else
            return super().index(references)
        return PackedIndex.of(self.layout, references)

    @functools.cached_property
    def _on_device(self) -> "NegativeModel":
        return jax.device_put(self)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if overridden(cls, "protect"):
            cls.protect = _may_negate(cls.protect)  # type: ignore[method-assign]


def overridden(kind: type[Model], *steps: str) -> str:
    """The first of `steps` that `kind` does not inherit from `NegativeModel`, or ""."""
    return next((s for s in steps if getattr(kind, s) is not getattr(NegativeModel, s)), "")


def why_not(kind: type[Model], equation: int) -> str:
    """Why the paper's equation 1 or 4 does not describe a method, or "" if it does."""
    if not issubclass(kind, NegativeModel):
        return "has no negative templates"
    return (step := overridden(kind, *EQUATIONS[equation])) and f"overrides {step}"


def require(method: Any, equation: int, purpose: str) -> Any:
    """Returns `method`, a model or its class, or refuses it if `equation` does not describe it."""
    kind = method if isinstance(method, type) else type(method)
    if reason := why_not(kind, equation):
        raise InputError(f"{purpose} relies on equation {equation}, but {kind.__name__} {reason}.")
    return method


@functools.partial(jax.jit, static_argnums=(0, 1))
def _enlarged(enlarge: Callable, length: int, params: Params, embeddings: Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):  # or templates would differ between devices
        enlarged = enlarge(params, embeddings)
    if enlarged.shape != (len(embeddings), length):
        raise InputError(f"enlarge must give {length} values per row, not {enlarged.shape[1:]}.")
    return enlarged


@jax.jit
def _positives(model: NegativeModel, embeddings: Array) -> jax.Array:
    enlarged = _enlarged(model.enlarge, model.layout.length, model.params, embeddings)
    return model.discretise(enlarged).astype(jnp.uint8)


def _may_negate(protect: Callable) -> Callable:
    """An overriding `protect` that may itself call `negate`, which is refused everywhere else."""

    @functools.wraps(protect)
    def call(*args: Any, **kwargs: Any) -> Array:
        context = contextvars.copy_context()
        context.run(_protecting.set, True)
        return context.run(protect, *args, **kwargs)

    return call
