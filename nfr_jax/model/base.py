"""The interface that every method shares."""

import dataclasses
import functools
import types
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.atomic import PathLike
from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset, as_embeddings
from nfr_jax.errors import InputError
from nfr_jax.matching.index import PackedIndex, ScanIndex, check_pairs
from nfr_jax.model import model_file
from nfr_jax.model.randomness import Key, check_key

Params = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A fitted method. It is immutable.

    As it stands, it stores embeddings as they are and compares them by cosine. A method overrides
    any of `train`, `transform`, `protect` and `compare`.

    Attributes:
        method: its name, which is its file's name in `nfr_jax/methods`.
        options: every keyword of `train`, defaults included.
        width: the width of the embeddings it takes.
        params: the fitted arrays.
        extractor: the face model of its training data, or "" if unknown.
        calibration: what `gallery.fit_calibrated` learnt about impostor scores, or nothing.
    """

    method: str
    options: Mapping[str, Any]
    width: int
    params: Params = dataclasses.field(repr=False)
    extractor: str = ""
    calibration: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)

    supervised: ClassVar[bool] = False  # whether `train` needs attribute labels
    # An option that a study may calibrate, with its weakest and strongest value.
    dial: ClassVar[tuple[str, float, float] | None] = None

    def __post_init__(self) -> None:
        params = {name: np.array(array) for name, array in self.params.items()}
        for array in params.values():
            array.flags.writeable = False
        fields = {"params": params, "options": self.options, "calibration": self.calibration}
        for name, mapping in fields.items():
            object.__setattr__(self, name, types.MappingProxyType(dict(mapping)))

    def __reduce__(self) -> tuple:
        """Lets `copy` and scikit-learn's workers take a model, which a mapping proxy would stop."""
        options, params, calibration = map(dict, (self.options, self.params, self.calibration))
        return type(self), (self.method, options, self.width, params, self.extractor, calibration)

    # What a method overrides.

    @classmethod
    def train(cls, rng: np.random.Generator, data: Dataset) -> Params:
        """The fitted arrays. Keyword-only parameters, with defaults, are the method's options."""
        return {}

    def transform(self, embeddings: np.ndarray, key: Key) -> np.ndarray:
        """Probes from checked embeddings."""
        return embeddings.copy()

    def protect(self, embeddings: np.ndarray, key: Key) -> np.ndarray:
        """References from checked embeddings."""
        return self.transform(embeddings, key)

    def compare(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """The score of every pair."""
        return unit(probes) @ unit(references).T

    def unshuffle(self, references: np.ndarray, guides: np.ndarray) -> np.ndarray:
        """What an informed attacker does first: undo each record's own shuffle, if it has one.

        Row i is arranged to resemble `guides[i]`, which is shaped like a probe.
        """
        return references

    # What users call.

    def probe(self, embeddings: ArrayLike, key: Key = None) -> np.ndarray:
        """Templates of live faces, one a row. `key` matters only where probes are noised."""
        check_key(key)
        return self.transform(as_embeddings(embeddings, self.width), key)

    def reference(self, embeddings: ArrayLike, key: Key = None) -> np.ndarray:
        """Templates to store. Pass a `key` only in experiments: it undoes the protection."""
        check_key(key)
        return self.protect(as_embeddings(embeddings, self.width), key)

    def scores(self, probes: ArrayLike, references: ArrayLike) -> np.ndarray:
        """(n_probes, n_references) float32, higher for the same person."""
        first, second = self._checked(probes), self._checked(references)
        check_pairs(len(first), len(second))
        return np.asarray(self.compare(first, second), np.float32)

    def index(self, references: ArrayLike) -> PackedIndex | ScanIndex:
        """The references, ready for `search`."""
        return ScanIndex(self.scores, self._checked(references).copy())

    def check_extractor(self, extractor: str) -> None:
        """Refuses embeddings of another face model, where both are known."""
        if extractor and self.extractor not in ("", extractor):
            raise InputError(
                f"The input's extractor is {extractor!r}, the model's {self.extractor!r}."
            )

    def save(self, path: PathLike) -> None:
        """Writes the model for `nfr_jax.load`, readable by its owner alone."""
        known = {"extractor": self.extractor, "calibration": dict(self.calibration)}
        model_file.write(path, self._identity | known, self.params)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of everything that shapes a template."""
        return model_file.digest(self._identity, self.params)

    @property
    def _identity(self) -> dict[str, Any]:
        return {"method": self.method, "options": dict(self.options), "width": self.width}

    @functools.cached_property
    def _template_width(self) -> int:
        return self.probe(np.ones(self.width)).shape[1]

    def _checked(self, templates: ArrayLike) -> np.ndarray:
        rows = np.atleast_2d(np.asarray(templates, np.float32))
        if rows.shape[1:] != (self._template_width,):
            raise InputError(f"Templates must have {self._template_width} values: {rows.shape}.")
        if not np.isfinite(rows).all():
            raise InputError("Templates must not hold NaN or infinite values.")
        return rows
