"""The interface that every method shares.

A method defines the steps `transform`, `protect` and `compare`, which are pure functions of its
parameters. Users call `probe`, `reference` and `scores`, which check their input and run those
steps: directly under a JAX transformation such as `jit`, and otherwise on batches of NumPy rows.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common import batching
from nfr_jax.common.atomic import PathLike
from nfr_jax.common.errors import InputError
from nfr_jax.core.templates import Array
from nfr_jax.core.vectors import cosines
from nfr_jax.data.dataset import Dataset, as_embeddings
from nfr_jax.matching.index import Index, ScanMatcher
from nfr_jax.model import model_file
from nfr_jax.model.params import Params, ReadOnlyDict, frozen
from nfr_jax.model.randomness import Key, check_key

BATCH_ROWS = 8192


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A fitted method. It is immutable, and a pytree whose leaves are the arrays of `params`.

    This base class stores embeddings unchanged and compares them by cosine.

    Attributes:
        method: its name.
        options: every keyword of `train`, defaults included.
        width: the width of the embeddings it takes.
        params: the fitted arrays, which may be nested.
        extractor: the face model of its training data, or "" if unknown.
        calibration: what `fit_calibrated` learnt about impostor scores, or nothing.
        extras: what galleries and audits keep with it.
    """

    method: str
    options: Mapping[str, Any]
    width: int
    params: Params = dataclasses.field(repr=False)
    extractor: str = ""
    calibration: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    extras: model_file.Extras = dataclasses.field(default_factory=model_file.Extras, repr=False)

    # What a method may override.

    supervised: ClassVar[bool] = False  # whether `train` needs attribute labels
    needs_subjects: ClassVar[bool] = False  # whether it learns from identities
    uses_population: ClassVar[bool] = False  # whether it takes a `Population` after the data

    @classmethod
    def check_options(cls, options: Mapping[str, Any]) -> None:
        """Refuses options that cannot work, before any training."""

    @classmethod
    def train(cls, rng: np.random.Generator, data: Dataset) -> Params:
        """The fitted arrays. Keyword-only parameters, with defaults, are the method's options."""
        return {}

    def transform(self, embeddings: Array, key: Key) -> Array:
        """Turns (n, d) embeddings into n probes. A row must not depend on the other rows."""
        return embeddings

    def protect(self, embeddings: Array, key: Key) -> Array:
        """Turns (n, d) embeddings into n references, which may differ from probes in width."""
        return self.transform(embeddings, key)

    def compare(self, probes: Array, references: Array) -> Array:
        """The score of every pair, higher for the same person."""
        return cosines(probes, references)

    # What users call.

    def probe(self, embeddings: ArrayLike, key: Key = None) -> Array:
        """The probes of live faces, one per row. Only methods with noisy probes use `key`."""
        return self._run(self.transform, embeddings, key)

    def reference(self, embeddings: ArrayLike, key: Key = None) -> Array:
        """The references to store, one per row.

        Pass a `key` only in experiments: anybody who knows it can undo the protection.
        """
        return self._run(self.protect, embeddings, key)

    def scores(self, probes: ArrayLike, references: ArrayLike) -> Array:
        """The score of every pair: (n_probes, n_references) float32, higher for the same person."""
        if batching.tracing():
            return self.compare(_traced(probes), _traced(references)).astype(jnp.float32)
        return self.index(references).scores(probes)

    def paired_scores(self, probes: ArrayLike, references: ArrayLike) -> Array:
        """(n,) float32: each probe against the reference in the same row."""
        if batching.tracing():
            return jax.vmap(self.scores)(_traced(probes), _traced(references))[:, 0, 0]
        first, second = (np.atleast_2d(np.asarray(side)) for side in (probes, references))
        if len(first) != len(second):
            raise InputError(f"Got {len(first)} probes for {len(second)} references.")
        return batching.joined(
            lambda rows: np.diag(self.scores(first[rows], second[rows])), len(first), 64
        )

    def index(self, references: ArrayLike) -> Index:
        """An index of the references, whose `search` finds each probe's best matches."""
        checks = [functools.partial(_checked, width) for width in self._template_widths]
        stored = checks[1](references).copy()
        return Index(ScanMatcher(self.compare, stored), len(stored), checks[0])

    def save(self, path: PathLike) -> None:
        """Writes the model for `nfr_jax.load`, readable by its owner alone."""
        model_file.write(path, self._fields)

    def _run(self, step: Callable, embeddings: ArrayLike, key: Key) -> Array:
        check_key(key)
        if batching.tracing():
            return step(_traced(embeddings, self.width), key)
        rows = as_embeddings(embeddings, self.width)
        # Batches that shared a key would repeat each other's draws.
        size = BATCH_ROWS if key is None else max(len(rows), BATCH_ROWS)
        return batching.by_rows(lambda batch: step(batch, key), rows, size)

    @functools.cached_property
    def _template_widths(self) -> tuple[int, ...]:
        face, key = np.ones(self.width), jax.random.key(0)
        return tuple(side(face, key).shape[1] for side in (self.probe, self.reference))

    # What JAX, `copy` and scikit-learn's workers need to take a model apart.

    def __post_init__(self) -> None:
        options = {  # a tuple comes back from a model file as a list
            name: tuple(value) if isinstance(value, list) else value
            for name, value in self.options.items()
        }
        vars(self).update(
            options=ReadOnlyDict(options),
            calibration=ReadOnlyDict(self.calibration),
            params=frozen(self.params),
        )

    def __init_subclass__(cls) -> None:
        _register(cls)

    def __reduce__(self) -> tuple:
        return type(self), tuple(self._fields.values())

    @property
    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def _static(self) -> "_Static":
        fields = self._fields | {"params": None}
        return _Static(model_file.digest(*model_file.as_stored(fields)), fields)


@dataclasses.dataclass(frozen=True)
class _Static:
    """The fields of a model that JAX does not trace. Its caches compare them by `digest`."""

    digest: str
    fields: Mapping[str, Any] = dataclasses.field(compare=False, repr=False)


def _register(kind: type[Model]) -> None:
    def flatten(model: Model) -> tuple[list, _Static]:
        return [(jax.tree_util.GetAttrKey("params"), model.params)], model._static

    def unflatten(static: _Static, children: Any) -> Model:
        model = object.__new__(kind)  # JAX may pass placeholders, which `__init__` would refuse
        vars(model).update(static.fields, params=children[0], _static=static)
        return model

    jax.tree_util.register_pytree_with_keys(kind, flatten, unflatten)


_register(Model)


def _traced(values: Any, width: int | None = None) -> jax.Array:
    """Rows as float32. Their values are not known yet, so only the shape can be checked."""
    rows = jnp.atleast_2d(jnp.asarray(values, jnp.float32))
    if rows.ndim != 2 or width not in (None, rows.shape[1]):
        raise InputError(f"The rows must be (n, {width or 'width'}), not {rows.shape}.")
    return rows


def _checked(width: int, templates: ArrayLike) -> np.ndarray:
    rows = np.atleast_2d(np.asarray(templates, np.float32))
    if rows.shape[1:] != (width,) or not np.isfinite(rows).all():
        raise InputError(f"Templates must have {width} finite values: got shape {rows.shape}.")
    return rows
