"""Fitting and loading a method by name."""

import inspect
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax import plugins
from nfr_jax.atomic import PathLike
from nfr_jax.data.dataset import Dataset, as_embeddings, as_subjects, as_text
from nfr_jax.errors import InputError, unknown
from nfr_jax.model import model_file
from nfr_jax.model.base import Model

PACKAGE = "nfr_jax.methods"
DEFAULT_METHOD = "nfr_eq"


def method_names() -> list[str]:
    """Every method, a fork's included."""
    return plugins.names(PACKAGE)


def method_class(method: str) -> type[Model]:
    """The `Model` subclass of a method."""
    return plugins.find(PACKAGE, "method", method).METHOD


def option_specs(method: str) -> dict[str, tuple[Any, type]]:
    """The default and the type of each option of a method."""
    specs = {}
    for name, parameter in inspect.signature(method_class(method).train).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            optional = parameter.default is None
            kind = typing.get_args(parameter.annotation)[0] if optional else type(parameter.default)
            specs[name] = parameter.default, kind
    return specs


def resolve_options(method: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` over the method's defaults, checked by name and type."""
    specs = option_specs(method)
    resolved = {name: default for name, (default, _) in specs.items()}
    for name, given in options.items():
        if name not in specs:
            raise unknown(f"option of {method}", name, specs)
        value = given.item() if isinstance(given, np.generic) else given
        default, kind = specs[name]
        if value is not default and not isinstance(value, (int, float) if kind is float else kind):
            raise InputError(f"{name} must be of type {kind.__name__}, not {value!r}.")
        resolved[name] = value
    return resolved


def fit(
    embeddings: ArrayLike,
    subjects: ArrayLike,
    method: str = DEFAULT_METHOD,
    seed: int | None = None,
    *,
    attributes: Mapping[str, ArrayLike] | None = None,
    **options: Any,
) -> Model:
    """Fits a method to embeddings of known people.

    Args:
        embeddings: (n, d).
        subjects: the person of each row.
        method: a file of `nfr_jax/methods`.
        seed: makes the fit repeatable. None gives the model its own secret enlargement.
        attributes: name to labels, for the supervised methods. "", None and NaN are unknown.
        **options: the method's options, such as `bins` and `length`.
    """
    rows = as_embeddings(embeddings)
    labels = {
        name: as_text(values, f"labels of {name}", len(rows))
        for name, values in ({} if attributes is None else attributes).items()
    }
    people = as_subjects(subjects, len(rows))
    return fit_dataset(Dataset(rows, people, labels), method, seed, options)


def fit_dataset(data: Dataset, method: str, seed: int | None, options: Mapping[str, Any]) -> Model:
    """`fit` on a checked data set."""
    kind, resolved = method_class(method), resolve_options(method, options)
    if not len(data):
        raise InputError("There are no embeddings to fit on.")
    if kind.supervised and not data.attributes:
        raise InputError(f"{method} is supervised: give it labels as attributes={{name: labels}}.")
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise InputError(f"seed must be None or a whole number from 0, not {seed!r}.")
    params = kind.train(np.random.default_rng(seed), data, **resolved)
    return kind(method, resolved, data.embeddings.shape[1], params, data.extractor)


def load(path: PathLike) -> Model:
    """The model that `model.save` wrote."""
    header, params = model_file.read(path)
    return method_class(header["method"])(params=params, **header)
