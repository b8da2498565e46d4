"""Fits a method to the faces of known people, and chooses one if the caller names none."""

import dataclasses
import logging
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common.errors import InputError
from nfr_jax.data.dataset import Dataset, checked
from nfr_jax.model import membership, profile
from nfr_jax.model.base import Model
from nfr_jax.model.model_file import Extras
from nfr_jax.model.options import recorded, resolve_options
from nfr_jax.model.params import frozen
from nfr_jax.model.registry import Method, MethodLike, find_method

LABEL_FREE_PEOPLE = 1000  # with fewer, nfr_eq hides little
LOG = logging.getLogger("nfr_jax")


class Choice(NamedTuple):
    """A method, its `Population` if it takes one, and the reason if the user did not name it."""

    method: Method
    population: Any = None
    reason: str = ""

    def announced(self) -> "Choice":
        """Logs the reason, if there is one."""
        if self.reason:
            LOG.warning("Fitting %s, since %s.", self.method.name, self.reason)
        return self


def fit(
    embeddings: ArrayLike,
    subjects: ArrayLike,
    method: MethodLike | None = None,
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
            None chooses one that hides attributes, or refuses: see `choose`.
        seed: makes the fit repeatable. None gives the model its own secret enlargement.
        attributes: name to labels, for the supervised methods. "", None and NaN are unknown.
        population: for `nfr_learned`: labelled public faces, as a `Dataset` or its file,
            or their statistics.
        **options: the method's options, such as `bins` and `length`.
    """
    data = checked(Dataset(embeddings, subjects, {} if attributes is None else attributes))  # type: ignore[arg-type]
    method, population, _ = choose(data, method, population).announced()
    return fit_dataset(data, method, seed, options, population)


def fit_dataset(
    data: Dataset,
    method: MethodLike,
    seed: int | None,
    options: Mapping[str, Any],
    population: Any = None,
    extras: bool = True,
) -> Model:
    """`fit` on a checked data set, with a `Population` if the method uses one.

    `extras=False` skips what only galleries and audits need.
    """
    found = find_method(method)
    name, kind, resolved = found.name, found.kind, resolve_options(found, options)
    if kind.supervised and not data.attributes:
        raise InputError(f"{name} is supervised: give it labels as attributes={{name: labels}}.")
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise InputError(f"seed must be None or a whole number from 0, not {seed!r}.")
    if kind.uses_population != (population is not None):
        raise InputError(f"{name} {'needs a' if kind.uses_population else 'takes no'} population.")
    if not len(data):
        raise InputError("There are no embeddings to fit on.")
    inputs = (data, population) if kind.uses_population else (data,)
    params = kind.train(np.random.default_rng(seed), *inputs, **resolved)
    if isinstance(params, dict):  # what `train` chose, for options that were left to it
        resolved |= {n: value for n, value in params.pop("chosen", {}).items() if n in resolved}
    kept = Extras(
        secret=secrets.token_hex() * (seed is None), outside=kind.__name__ * found.outside
    )
    if extras:
        described = frozen(profile.describe(data.embeddings, data.subjects))
        kept = kept._replace(
            profile=described, marks=np.unique(membership.row_marks(data.embeddings))
        )
    width = data.width
    return kind(name, recorded(resolved), width, params, data.extractor, extras=kept)


def choose(data: Dataset, method: MethodLike | None, population: Any) -> Choice:
    """The method and population to fit with, where the caller left either open.

    The default is `nfr_learned`, if a population is given or the shipped one fits the embeddings.
    Otherwise it is `nfr_eq`, if there are enough people. If neither applies it raises `InputError`,
    rather than choose a method that leaks.
    """
    named = find_method(method) if method else None
    if not len(data):
        raise InputError("There are no embeddings to fit on.")
    if named and not named.kind.uses_population:
        return Choice(named, population)
    from nfr_jax.enlargement.population import as_population, check_ample, looks_like

    learned = named or find_method("nfr_learned")
    if population is not None:
        given = check_ample(as_population(population))
        return Choice(learned, given, "" if named else "a population was given")
    shipped = as_population("dlib")
    if data.extractor.startswith("dlib-"):
        reason = "the embeddings are dlib's, for which the package has a population"
        return Choice(learned, dataclasses.replace(shipped, extractor=data.extractor), reason)
    if looks_like(shipped, data.embeddings):
        reason = "the embeddings look like dlib's, for which the package has a population"
        return Choice(learned, shipped, reason)
    if named:
        raise InputError(
            f"{named.name} needs a population: labelled public faces under your face model "
            "(population= or --population)."
        )
    if (people := len(np.unique(data.subjects))) >= LABEL_FREE_PEOPLE:
        reason = f"there is no population, and {people:,} people are enough to do without"
        return Choice(find_method("nfr_eq"), reason=reason)
    raise InputError(
        f"No method hides attributes from {people:,} people alone: that takes "
        f"{LABEL_FREE_PEOPLE:,}. Give a population of labelled public faces (population= or "
        "--population),\nor name a method and accept its leak (method= or --config.method=nfr_eq)."
    )
