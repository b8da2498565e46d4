"""`fit`, and the choice of a method when the caller names none."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.data.dataset import Dataset, as_embeddings, as_subjects, as_text
from nfr_jax.errors import InputError
from nfr_jax.model.base import Model
from nfr_jax.model.registry import Method, MethodLike, find_method
from nfr_jax.model.training import fit_dataset

LABEL_FREE_PEOPLE = 1000  # with fewer, nfr_eq hides little
AMPLE_POPULATION = 5000
LOG = logging.getLogger("nfr_jax")


@dataclasses.dataclass(frozen=True)
class Choice:
    """A method, its `Population` if it takes one, and the reason if the user did not name it."""

    method: Method
    population: Any = None
    reason: str = ""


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
    rows = as_embeddings(embeddings)
    labels = {
        name: as_text(values, f"labels of {name}", len(rows))
        for name, values in ({} if attributes is None else attributes).items()
    }
    data = Dataset(rows, as_subjects(subjects, len(rows)), labels)
    choice = chosen(data, method, population)
    return fit_dataset(data, choice.method, seed, options, choice.population)


def chosen(data: Dataset, method: MethodLike | None, population: Any) -> Choice:
    """Calls `choose`, and logs the method and the reason if any was given."""
    choice = choose(data, method, population)
    if choice.reason:
        LOG.warning("Fitting %s, since %s.", choice.method.name, choice.reason)
    return choice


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
    from nfr_jax.enlargement.population import as_population, looks_like

    learned = named or find_method("nfr_learned")
    if population is not None:
        given = as_population(population)
        if (faces := round(given.counts.sum())) < AMPLE_POPULATION:
            LOG.warning("A population of about %d people hides less than a large one.", faces)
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
