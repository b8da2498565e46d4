"""The interface that every method shares.

A method defines `transform`, `protect` and `compare`, which are pure functions of its parameters.
Users call `probe`, `reference` and `scores`. Under a JAX transformation such as `jit`, these call
the pure functions directly. Otherwise they check the input, run the functions through `host.py`,
and return NumPy arrays.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.atomic import PathLike
from nfr_jax.core.templates import Array
from nfr_jax.core.vectors import cosines
from nfr_jax.data.dataset import Dataset, as_embeddings
from nfr_jax.errors import InputError
from nfr_jax.matching.index import PackedIndex, ScanIndex, check_pairs
from nfr_jax.model import host, model_file, trees
from nfr_jax.model.randomness import Key, check_key, substream
from nfr_jax.model.trees import Params, ReadOnlyDict
from nfr_jax.parallel import spans

if TYPE_CHECKING:
    from nfr_jax.model.negative import NegativeModel


@dataclasses.dataclass(frozen=True)
class _Static:
    """The fields of a model that JAX does not trace. Its caches compare them by `digest`."""

    digest: str
    fields: Mapping[str, Any] = dataclasses.field(compare=False, repr=False)


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A fitted method. It is immutable, and a pytree whose leaves are the arrays of `params`.

    This base class stores embeddings unchanged and compares them by cosine. A method overrides
    any of `train`, `transform`, `protect` and `compare`.

    Attributes:
        method: its name.
        options: every keyword of `train`, defaults included.
        width: the width of the embeddings it takes.
        params: the fitted arrays, which may be nested.
        extractor: the face model of its training data, or "" if unknown.
        calibration: what `fit_calibrated` learnt about impostor scores, or nothing.
        profile: statistics of its training embeddings, used to detect those of another face model.
        secret: part of the input from which a gallery's encryption key is derived.
        outside: the name of its class, if that is not in `nfr_jax.methods`.
    """

    method: str
    options: Mapping[str, Any]
    width: int
    params: Params = dataclasses.field(repr=False)
    extractor: str = ""
    calibration: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    profile: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)
    secret: str = dataclasses.field(default="", repr=False)
    outside: str = dataclasses.field(default="", repr=False)

    supervised: ClassVar[bool] = False  # whether `train` needs attribute labels
    needs_subjects: ClassVar[bool] = False  # whether it learns from identities
    personal: ClassVar[bool] = False  # whether each person has a secret; see `PersonalModel`
    uses_population: ClassVar[bool] = False  # whether it takes a `Population` after the data
    # The option that sets the strength of the protection, with its weakest and strongest value.
    # A study may calibrate it to match another method's EER.
    dial: ClassVar[tuple[str, float, float] | None] = None
    # Options that `adjusted` can change after training, so a study trains once for all values.
    late_options: ClassVar[tuple[str, ...]] = ()
    # Options that make training quick, for the trial on a few rows before a study.
    trial_options: ClassVar[Mapping[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        if "train" in vars(cls):  # a new `train` must not inherit these from its parent
            cls.late_options = vars(cls).get("late_options", ())
            cls.trial_options = vars(cls).get("trial_options", {})
        jax.tree_util.register_pytree_with_keys_class(cls)

    def __post_init__(self) -> None:
        options = {  # a tuple comes back from a model file as a list
            name: tuple(value) if isinstance(value, list) else value
            for name, value in self.options.items()
        }
        vars(self).update(
            options=ReadOnlyDict(options),
            calibration=ReadOnlyDict(self.calibration),
            params=trees.frozen(self.params),
            profile=trees.frozen(self.profile),
        )

    # Pure functions, which a method overrides.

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
        check_key(key)
        if host.tracing():
            return self.transform(_traced(embeddings, self.width, "Embeddings"), key)
        return self._host_probes(as_embeddings(embeddings, self.width), key)

    def reference(self, embeddings: ArrayLike, key: Key = None) -> Array:
        """The references to store, one per row.

        Pass a `key` only in experiments: anybody who knows it can undo the protection.
        """
        check_key(key)
        if host.tracing():
            return self.protect(_traced(embeddings, self.width, "Embeddings"), key)
        return self._host_references(as_embeddings(embeddings, self.width), key)

    def scores(self, probes: ArrayLike, references: ArrayLike) -> Array:
        """The score of every pair: (n_probes, n_references) float32, higher for the same person."""
        if host.tracing():
            first, second = (_traced(side, None, "Templates") for side in (probes, references))
            return self.compare(first, second).astype(jnp.float32)
        return self._host_scores(probes, references)

    def paired_scores(self, probes: ArrayLike, references: ArrayLike) -> Array:
        """(n,) float32: each probe against the reference in the same row."""
        if host.tracing():
            sides = (_traced(side, None, "Templates") for side in (probes, references))
            return jax.vmap(self.scores)(*sides)[:, 0, 0]
        first, second = (np.atleast_2d(np.asarray(side)) for side in (probes, references))
        if len(first) != len(second):
            raise InputError(f"Got {len(first)} probes for {len(second)} references.")
        return self._host_paired_scores(first, second)

    def index(self, references: ArrayLike) -> PackedIndex | ScanIndex:
        """An index of the references, whose `search` finds each probe's best matches."""
        return ScanIndex(self.scores, _checked(references, self._template_widths[1]).copy())

    def save(self, path: PathLike) -> None:
        """Writes the model for `nfr_jax.load`, readable by its owner alone."""
        model_file.write(path, self._fields)

    # What studies and galleries ask of a method.

    @classmethod
    def check_options(cls, options: Mapping[str, Any]) -> None:
        """Refuses options that cannot work, before any training."""

    @classmethod
    def is_negative(cls) -> bool:
        """Whether references are negative templates, and scores are equation 1."""
        return False

    @classmethod
    def require_negative(cls, purpose: str, method: str) -> None:
        """Raises `InputError` unless `is_negative`. The message starts with `purpose`."""
        if not cls.is_negative():
            raise InputError(
                f"{purpose} needs negative templates, compared by equation 1, which {method} lacks."
            )

    def as_negative(self, purpose: str) -> "NegativeModel":
        """This model, typed as a `NegativeModel`. It raises as `require_negative` does."""
        self.require_negative(purpose, self.method)
        return self  # type: ignore[return-value]

    def adjusted(self, data: Dataset, **options: Any) -> Self:
        """A copy with new values of `late_options`, without training again on `data`.

        `data` is what the model was fitted on. The copy has no calibration.
        """
        return dataclasses.replace(self, options={**self.options, **options}, calibration={})

    def templates(self, embeddings: np.ndarray, key: Key) -> tuple[np.ndarray, np.ndarray]:
        """The probes and the references of checked embeddings, which are enlarged only once."""
        probes = self._host_probes(embeddings, substream(key, 2))
        return probes, self._host_references(embeddings, key, probes)

    def other_references(
        self, embeddings: np.ndarray, key: Key, probes: np.ndarray, copy: int
    ) -> np.ndarray:
        """Another set of references for the same embeddings, with new random draws.

        Each value of `copy` gives draws that are independent of other values and of `templates`.
        """
        return self._host_references(embeddings, substream(key, 4 + copy), probes)

    def without_secrets(self) -> "Model":
        """This model as used by somebody who does not know any person's own secret."""
        return self

    def invert(self, references: Array) -> Array:
        """The best estimate of the embeddings by an attacker who knows how the method works.

        A method may override it. Studies report the better of this and their own ridge regression.
        """
        raise NotImplementedError

    @classmethod
    def has_inverse(cls) -> bool:
        """Whether the method supplies `invert`."""
        return cls.invert is not Model.invert

    def unshuffle(self, references: np.ndarray, guides: np.ndarray) -> Array:
        """Undoes each reference's shuffle as an attacker would, if the method shuffles.

        Row i is rearranged to resemble `guides[i]`, which is shaped like a probe.
        """
        return references

    def check_extractor(self, extractor: str) -> None:
        """Refuses embeddings of another face model, where both are known."""
        if extractor and self.extractor not in ("", extractor):
            raise InputError(
                f"The input's extractor is {extractor!r}, the model's {self.extractor!r}.",
                "wrong_face_model",
            )

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays of `params` by path, such as "dense/0/kernel"."""
        return trees.flattened(self.params)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of everything that determines templates: method, options, width and arrays."""
        identity = {"method": self.method, "options": self.options, "width": self.width}
        return model_file.digest(identity, self.arrays)

    # Calls outside JAX transformations, which take and return NumPy arrays.

    def _host_probes(self, embeddings: np.ndarray, key: Key) -> np.ndarray:
        return host.by_rows(lambda rows: self.transform(rows, key), embeddings)

    def _host_references(
        self, embeddings: np.ndarray, key: Key, probes: np.ndarray | None = None
    ) -> np.ndarray:
        """Passing the `probes` of the same faces lets a subclass skip the enlargement."""
        return host.by_rows(lambda rows: self.protect(rows, key), embeddings)

    def _host_scores(self, probes: ArrayLike, references: ArrayLike) -> np.ndarray:
        first, second = map(_checked, (probes, references), self._template_widths)
        check_pairs(len(first), len(second))
        return host.by_tiles(self.compare, first, second)

    def _host_paired_scores(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        out = np.empty(len(probes), np.float32)
        for rows in spans(len(probes), host.BLOCK_ROWS):
            out[rows] = np.diag(self.scores(probes[rows], references[rows]))
        return out

    @functools.cached_property
    def _template_widths(self) -> tuple[int, ...]:
        face, key = np.ones(self.width), jax.random.key(0)
        return tuple(side(face, key).shape[1] for side in (self.probe, self.reference))

    # What JAX, `copy` and scikit-learn's workers need to take a model apart.

    def tree_flatten_with_keys(self) -> tuple[list, _Static]:
        return [(jax.tree_util.GetAttrKey("params"), self.params)], self._static

    @classmethod
    def tree_unflatten(cls, static: _Static, children: Any) -> Self:
        model = object.__new__(cls)  # JAX may pass placeholders, which `__init__` would refuse
        vars(model).update(static.fields, params=children[0], _static=static)
        return model

    def __reduce__(self) -> tuple:
        return type(self), tuple(self._fields.values())

    @property
    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def _static(self) -> _Static:
        fields = {name: value for name, value in self._fields.items() if name != "params"}
        return _Static(model_file.digest(fields | {"profile": None}, self.profile), fields)


jax.tree_util.register_pytree_with_keys_class(Model)


def _traced(values: Any, width: int | None, what: str) -> jax.Array:
    """Rows as float32. Their values are not known yet, so only the shape can be checked."""
    rows = jnp.atleast_2d(jnp.asarray(values, jnp.float32))
    if rows.ndim != 2 or width not in (None, rows.shape[1]):
        raise InputError(f"{what} must be (n, {width or 'width'}), not {rows.shape}.")
    return rows


def _checked(templates: ArrayLike, width: int) -> np.ndarray:
    rows = np.atleast_2d(np.asarray(templates, np.float32))
    if rows.shape[1:] != (width,):
        raise InputError(f"Templates must have {width} values: {rows.shape}.")
    if not np.isfinite(rows).all():
        raise InputError("Templates must not hold NaN or infinite values.")
    return rows
