"""Fitting a method to the faces of known people."""

import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np

from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError
from nfr_jax.model import profile
from nfr_jax.model.base import Model
from nfr_jax.model.options import resolve_options
from nfr_jax.model.registry import MethodLike, find_method


def fit_dataset(
    data: Dataset,
    method: MethodLike,
    seed: int | None,
    options: Mapping[str, Any],
    population: Any = None,
    profiled: bool = True,
) -> Model:
    """`fit` on a checked data set, with a `Population` if the method uses one.

    `profiled=False` skips the profile, with which a gallery detects another face model.
    """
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
    inputs = (data, population) if kind.uses_population else (data,)
    return kind(
        name,
        resolved,
        data.embeddings.shape[1],
        kind.train(np.random.default_rng(seed), *inputs, **resolved),
        data.extractor,
        profile=profile.describe(data.embeddings, data.subjects) if profiled else {},
        secret=secrets.token_hex() if seed is None else "",
        outside=kind.__name__ if found.outside else "",
    )
