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
from nfr_jax.matching.patterns import Patterns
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
        if patterns_of(self):
            raise InputError(
                f"{self.method} has sign patterns, which are applied before the positive template, "
                "so negate cannot follow them. Call reference."
            )
        return _negated(self.layout, positives, key)

    def compare(self, probes: Array, references: Array) -> Array:
        """Equation 1 for every pair or, with sign patterns, the best score under any of them."""
        if (probes.shape[1], references.shape[1]) != (self.layout.length,) * 2:
            raise InputError(f"Templates must have {self.layout.length} symbols.")
        return templates.share_of(differing(self, probes, references), self.layout.length)

    def transform(self, embeddings: Array, key: Key) -> Array:
        return self._positives(embeddings)

    def protect(self, embeddings: Array, key: Key) -> Array:
        if not (patterns := patterns_of(self)):
            return self.negate(self.transform(embeddings, key), key)
        xp: Any = jnp if batching.tracing() else np
        spots = randomness.uniform(randomness.substream(key, 1), len(embeddings), 1)[:, 0]
        signs = xp.asarray(every := patterns.every)[(spots * len(every)).astype(int)]
        return _negated(self.layout, self._positives(xp.hstack([embeddings, signs])), key)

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
        if why_not(self, equation=1):  # the packed matcher computes nothing else
            return super().index(references)
        return packed_index(self, self.layout.pack(self.layout.check(references)))

    def _positives(self, rows: Array) -> Array:
        if batching.tracing():
            return _positives(self, rows)
        return batching.by_rows(functools.partial(_positives, self._on_device), rows)

    @functools.cached_property
    def _on_device(self) -> "NegativeModel":
        return jax.device_put(self)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if overridden(cls, "protect"):
            cls.protect = _may_negate(cls.protect)  # type: ignore[method-assign]


def overridden(kind: type[Model], *steps: str, base: type[Model] = NegativeModel) -> str:
    """The first of `steps` that `kind` does not inherit from `base`, or ""."""
    return next((s for s in steps if getattr(kind, s) is not getattr(base, s)), "")


def why_not(method: Any, equation: int) -> str:
    """Why equation 1 or 4 does not describe a model or its class, or "" if it does.

    Sign patterns pass for equation 1, since the packed matchers serve them.
    """
    kind = method if isinstance(method, type) else type(method)
    if not issubclass(kind, NegativeModel):
        return "has no negative templates"
    if equation == 4 and kind is not method and patterns_of(method):
        return "has sign patterns"
    return (step := overridden(kind, *EQUATIONS[equation])) and f"overrides {step}"


def require(method: Any, equation: int, purpose: str) -> Any:
    """Returns `method`, a model or its class, or refuses it if `equation` does not describe it."""
    if reason := why_not(method, equation):
        name = getattr(method, "__name__", type(method).__name__)
        raise InputError(f"{purpose} relies on equation {equation}, but {name} {reason}.")
    return method


def patterns_of(model: Any) -> Patterns | None:
    """The model's sign patterns, if it has any."""
    if "sign_patterns" not in model.params:
        return None
    return Patterns(model.params["sign_patterns"], model.params["rotations"], model.layout.bins)


def differing(model: NegativeModel, probes: Array, references: Array) -> jax.Array:
    """(n, m) int32: L times the score that `NegativeModel.compare` gives."""
    if patterns := patterns_of(model):
        return patterns.differing(probes, references)
    return product.differing(probes, references, model.layout.bins)


def packed_index(model: NegativeModel, packed: np.ndarray) -> PackedIndex:
    """An index of references that are packed already."""
    return PackedIndex(model.layout, packed, patterns_of(model) and patterns_of(model._on_device))


def _negated(layout: Layout, positives: ArrayLike, key: Key) -> Array:
    traced = batching.tracing()
    rows = jnp.atleast_2d(jnp.asarray(positives)) if traced else layout.check(positives)

    def part(span: slice) -> Array:
        return templates.negate(rows[span], randomness.draws(key, span, layout.length, layout.bins))

    return part(slice(0, len(rows))) if traced else batching.joined(part, len(rows), NEGATED_ROWS)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _enlarged(enlarge: Callable, length: int, params: Params, embeddings: Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):  # or templates would differ between devices
        enlarged = enlarge(params, embeddings)
    if enlarged.shape != (len(embeddings), length):
        raise InputError(f"enlarge must give {length} values per row, not {enlarged.shape[1:]}.")
    return enlarged


@jax.jit
def _positives(model: NegativeModel, rows: Array) -> jax.Array:
    """The positive templates of embeddings, each of which may be followed by its sign pattern."""
    embeddings, signs = rows[:, : model.width], rows[:, model.width :]
    params = {**model.params, "signs": signs} if signs.size else model.params
    enlarged = _enlarged(model.enlarge, model.layout.length, params, embeddings)
    return model.discretise(enlarged).astype(jnp.uint8)


def _may_negate(protect: Callable) -> Callable:
    """An overriding `protect` that may itself call `negate`, which is refused everywhere else."""

    @functools.wraps(protect)
    def call(*args: Any, **kwargs: Any) -> Array:
        context = contextvars.copy_context()
        context.run(_protecting.set, True)
        return context.run(protect, *args, **kwargs)

    return call
