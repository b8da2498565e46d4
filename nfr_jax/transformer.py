"""A scikit-learn transformer around any template protection method."""

import zlib
from collections.abc import Mapping
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from nfr_jax.common.errors import InputError, unknown
from nfr_jax.data.dataset import as_floats
from nfr_jax.model.fitting import fit
from nfr_jax.model.registry import MethodLike, find_method

OUTPUTS = ("reference", "probe")


class TemplateTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns embeddings into templates.

    Args:
        method: as in `fit`.
        options: the method's options, such as `{"bins": 4}`. It may include `population`.
        output: "reference" for the templates that are stored, or "probe" for those that are
            compared with them.
        random_state: a seed for experiments. None takes all randomness from the operating system.

    Attributes:
        model_: the fitted `Model`.
    """

    def __init__(
        self,
        method: MethodLike | None = None,
        options: Mapping[str, Any] | None = None,
        output: str = "reference",
        random_state: int | None = None,
    ) -> None:
        self.method = method
        self.options = options
        self.output = output
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        subjects: ArrayLike | None = None,
        attributes: Mapping[str, ArrayLike] | None = None,
    ) -> Self:
        """Fits the method. Each row's person comes from `subjects`, or from `y` if that is None."""
        if self.output not in OUTPUTS:
            raise unknown("output", self.output, OUTPUTS)
        rows = validate_data(self, _rows(X), dtype=np.float32)
        people = y if subjects is None else subjects
        if people is None:
            if not self.method or find_method(self.method).kind.needs_subjects:
                raise InputError("This method learns from identities: pass them as y or subjects.")
            people = np.arange(len(rows))
        options = self.options or {}
        self.model_ = fit(
            rows, people, self.method, self.random_state, attributes=attributes, **options
        )
        self._n_features_out = self._templates(rows[:1]).shape[1]
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """One template per row of `X`."""
        check_is_fitted(self)
        return self._templates(validate_data(self, _rows(X), dtype=np.float32, reset=False))

    def _templates(self, rows: np.ndarray) -> np.ndarray:
        key = None
        if self.random_state is not None:
            # Mix the data into the key, so that training and test rows get different random draws.
            key = jax.random.fold_in(jax.random.key(self.random_state), zlib.crc32(rows.tobytes()))
        return getattr(self.model_, self.output)(rows, key)


def _rows(values: Any) -> Any:
    return values if hasattr(values, "columns") else as_floats(values)  # a frame keeps its names
