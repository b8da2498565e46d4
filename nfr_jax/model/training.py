"""Fitting a method to the faces of known people."""

import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.data.dataset import Dataset, as_embeddings, as_subjects, as_text
from nfr_jax.errors import InputError
from nfr_jax.model import profile
from nfr_jax.model.base import Model
from nfr_jax.model.options import resolve_options
from nfr_jax.model.registry import MethodLike, find_method

DEFAULT_METHOD = "nfr_eq"


def fit(
    embeddings: ArrayLike,
    subjects: ArrayLike,
    method: MethodLike = DEFAULT_METHOD,
    seed: int | None = None,
    *,
    attributes: Mapping[str, ArrayLike] | None = None,
    population: Any = None,
    **options: Any,
) -> Model:
    """Fits a method to embeddings of known people.

    Args:
        embeddings: (n, d).
        subjects: the person of each row.
        method: a method's name, or your own `Model` subclass, module or `.py` file.
        seed: makes the fit repeatable. None gives the model its own secret enlargement.
        attributes: name to labels, for the supervised methods. "", None and NaN are unknown.
        population: for `nfr_learned`: labelled public faces, as a `Dataset` or its file.
        **options: the method's options, such as `bins` and `length`.
    """
    rows = as_embeddings(embeddings)
    labels = {
        name: as_text(values, f"labels of {name}", len(rows))
        for name, values in ({} if attributes is None else attributes).items()
    }
    people = as_subjects(subjects, len(rows))
    return fit_dataset(Dataset(rows, people, labels), method, seed, options, population)


def fit_dataset(
    data: Dataset,
    method: MethodLike,
    seed: int | None,
    options: Mapping[str, Any],
    population: Any = None,
) -> Model:
    """`fit` on a checked data set."""
    found = find_method(method)
    name, kind, resolved = found.name, found.kind, resolve_options(found, options)
    if not len(data):
        raise InputError("There are no embeddings to fit on.")
    if kind.supervised and not data.attributes:
        raise InputError(f"{name} is supervised: give it labels as attributes={{name: labels}}.")
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise InputError(f"seed must be None or a whole number from 0, not {seed!r}.")
    if kind.uses_population != (population is not None):
        raise InputError(f"{name} {'needs a' if kind.uses_population else 'takes no'} population.")
    inputs: list[Any] = [data]
    if population is not None:
        from nfr_jax.enlargement.population import as_population

        inputs.append(as_population(population))
    return kind(
        name,
        resolved,
        data.embeddings.shape[1],
        kind.train(np.random.default_rng(seed), *inputs, **resolved),
        data.extractor,
        profile=profile.describe(data.embeddings),
        secret=secrets.token_hex() if seed is None else "",
        outside=kind.__name__ if found.outside else "",
    )
