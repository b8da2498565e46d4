"""What an attacker is, and what it gets to see."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from nfr_jax.common import plugins
from nfr_jax.common.batching import by_rows, padded
from nfr_jax.common.errors import InputError, unknown
from nfr_jax.common.parallel import spans
from nfr_jax.data.people import photo_counts

PACKAGE = "nfr_jax.evaluation.attackers"
AXIS_VIEWS = ("axes", "reconstruction")  # their columns are principal axes
VIEWS: tuple[str, ...] = ("templates", "levels", "span", "distances", *AXIS_VIEWS, "scores")
VIEWS += ("unprotected", "patterns", "several")
LEVELS = 64  # of each feature in the view `levels`
NARROW = 512  # most features in a narrow view; all views of principal axes are narrow


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """One attack problem: labelled training rows, and test rows whose labels must be predicted.

    Attributes:
        train: (n, features), or (n, n) in a pairwise view.
        labels: (n,) class numbers, or the values of a continuous attribute.
        test: (m, features), or (m, n) in a pairwise view.
        copies: (copies, n, features): `train`, then other references of the same faces.
        weights: (n,), lower for a person with many photos, since those are alike.
        seed: for the classifier.
        signs: (M, features) in the view `patterns`. One of them has multiplied each test row.
    """

    train: np.ndarray
    labels: np.ndarray
    test: np.ndarray
    copies: np.ndarray
    weights: np.ndarray
    seed: int
    signs: np.ndarray | None = None
    _kept: dict = dataclasses.field(default_factory=dict, init=False, repr=False)

    def once(self, function: Callable[["Task"], Any]) -> Any:
        """`function(self)`, computed only once for all the trials that tune an attacker."""
        if function not in self._kept:
            self._kept[function] = function(self)
        return self._kept[function]

    def summed(self, log_density: Callable[[np.ndarray], Any]) -> np.ndarray:
        """`log_density` of each test row, as a sum of its densities under every sign pattern."""
        if self.signs is None:
            return np.asarray(log_density(padded(self.test)))[: len(self.test)]

        def block(rows: np.ndarray) -> jax.Array:
            tried = (rows[:, None] * self.signs).reshape(-1, rows.shape[1])
            return _log_sum(log_density(tried), len(rows))

        return by_rows(block, self.test)

    def whitened(self, whiten: float) -> "Task":
        """This task with each column scaled by about variance ** (-whiten / 2).

        0 keeps the columns' proportions, and 1 gives them equal variance. The variances then sum
        to one.
        """
        variances = self.train.var(0) + 1e-20
        scale = (variances + 1e-4 * variances.mean()) ** (-whiten / 2)
        scale /= np.sqrt(variances @ scale**2)
        scaled = {name: getattr(self, name) * scale for name in ("train", "test", "copies")}
        return dataclasses.replace(self, **scaled)


@jax.jit(static_argnums=1)
def _log_sum(logs: jax.Array, groups: int) -> jax.Array:
    return jax.nn.logsumexp(logs.reshape(groups, -1, logs.shape[-1]), axis=1)


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """Templates in the form that some attackers take, such as distances or principal axes.

    The attacker's own rows come first, then the stolen ones. A `pairwise` view holds each row's
    distance to each of the attacker's rows, in place of features.

    Attributes:
        copies: (copies, rows, features), or (1, rows, attacker's rows) if `pairwise`.
    """

    copies: np.ndarray
    pairwise: bool = False
    signs: np.ndarray | None = None

    def task(
        self,
        train: np.ndarray,
        test: np.ndarray,
        labels: np.ndarray,
        subjects: np.ndarray,
        seed: int,
    ) -> Task:
        """The task of labelling rows `test` from rows `train`, given all labels and subjects."""
        weights = photo_counts(subjects[train]) ** -0.7
        if self.pairwise:
            own, unlabelled = (submatrix(self.copies[0], rows, train) for rows in (train, test))
            return Task(own, labels[train], unlabelled, own[None], weights, seed)
        copies = self.copies.take(train, axis=1)
        return Task(
            copies[0], labels[train], self.copies[0, test], copies, weights, seed, self.signs
        )

    def working_bytes(self, rows: int) -> int:
        """A generous estimate of the memory that an attacker needs to learn from `rows` rows."""
        copies, _, width = self.copies.shape
        if self.pairwise or width <= NARROW:  # distances, an SVM's kernel, and a part of it
            return rows * (12 * rows + 16 * copies * (0 if self.pairwise else width))
        return 4 * rows * width * self.copies.itemsize


def submatrix(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`matrix[np.ix_(rows, columns)]`, faster and with no large copy on the way."""
    out = np.empty((len(rows), len(columns)), matrix.dtype)
    for block in spans(len(rows), 64):
        matrix[rows[block]].take(columns, 1, out[block], "clip")
    return out


@dataclasses.dataclass(frozen=True, eq=False)
class Attacker:
    """A classifier on one view of the templates.

    Attributes:
        name: identifies it in `results.json`.
        view: one of `VIEWS`, which `evidence.py` describes.
        predict: takes a `Task` and hyperparameters, and labels `task.test`. The defaults of its
            keyword-only parameters are the first trial.
        space: each hyperparameter's range: (low, high), (low, high, "log-uniform"), or a list of
            choices.
        out_of_bag: predicts `task.train` out of bag. If given, tuning uses it, not inner folds.
        regress: like `predict`, for continuous attributes. Without it they are skipped.
    """

    name: str
    view: str
    predict: Callable[..., np.ndarray]
    space: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    out_of_bag: Callable[..., np.ndarray] | None = None
    regress: Callable[..., np.ndarray] | None = None

    def __post_init__(self) -> None:
        if self.view not in VIEWS:
            raise unknown(f"view of the attacker {self.name},", self.view, VIEWS)
        if missing := [name for name in self.space if name not in self.defaults]:
            raise InputError(
                f"{self.name} tunes {missing[0]}, so its predict needs a default for it."
            )

    @property
    def defaults(self) -> dict[str, Any]:
        """The default of each tuned hyperparameter. Tuning tries these first."""
        parameters = inspect.signature(self.predict).parameters.values()
        return {
            p.name: p.default
            for p in parameters
            if p.name in self.space and p.default is not p.empty
        }


def attackers(chosen: Sequence[Any] = ()) -> list[Attacker]:
    """The `chosen` attackers, or with none, all those in the `attackers` folder.

    Each is given by its name, its file, its `predict` function, or as an `Attacker`.
    """
    shipped = _by_name([one for file in plugins.names(PACKAGE) for one in _listed(file)])
    found = []
    for one in chosen or shipped:
        if isinstance(one, Attacker):
            found.append(one)
        elif callable(one):
            found.append(Attacker(getattr(one, "__name__", "custom"), "templates", one))
        else:
            found += [shipped[one]] if one in shipped else _listed(str(one), list(shipped))
    return list(_by_name(found).values())


def _listed(place: str, known: list[str] | None = None) -> list[Attacker]:
    """A module's `ATTACKERS`, or else its `predict` function under the module's name."""
    module = plugins.find(PACKAGE, "attacker", place, known)
    if getattr(module, "ATTACKERS", None):
        return module.ATTACKERS
    if not hasattr(module, "predict"):
        raise InputError(f"{place} must define predict, or list its attackers in ATTACKERS.")
    return [Attacker(module.__name__.rpartition(".")[2], "templates", module.predict)]


def _by_name(found: list[Attacker]) -> dict[str, Attacker]:
    named: dict[str, Attacker] = {}
    for one in found:
        if vars(named.setdefault(one.name, one)) != vars(one):
            raise InputError(f"Two attackers are called {one.name!r}.")
    return named
