"""What an attacker is, and what it gets to see."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nfr_jax import plugins
from nfr_jax.data.people import photo_counts
from nfr_jax.errors import unknown

PACKAGE = "nfr_jax.evaluation.attackers"


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """Labelled rows to learn from, and rows to label.

    Attributes:
        train: (n, features), or (n, n) in a pairwise view.
        labels: (n,) class numbers.
        test: (m, features), or (m, n) in a pairwise view.
        copies: (copies, n, features): `train`, and the same faces protected afresh.
        weights: (n,), lower for a person with many photos, since those are alike.
        seed: for the classifier.
    """

    train: np.ndarray
    labels: np.ndarray
    test: np.ndarray
    copies: np.ndarray
    weights: np.ndarray
    seed: int


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """Templates in one form. The attacker's own rows come first, then the stolen ones.

    Attributes:
        copies: (copies, rows, features), or (1, rows, attacker's rows) if `pairwise`.
    """

    copies: np.ndarray
    pairwise: bool = False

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
        copies, unlabelled = self.copies[:, train], self.copies[0, test]
        if self.pairwise:
            copies, unlabelled = copies.take(train, axis=-1), unlabelled.take(train, axis=-1)
        return Task(copies[0], labels[train], unlabelled, copies, weights, seed)


@dataclasses.dataclass(frozen=True, eq=False)
class Attacker:
    """A classifier on one view of the templates.

    Attributes:
        name: its key in `results.json`.
        view: `templates` or `distances`; with the model, `axes`, `reconstruction` or `scores`.
        predict: takes a `Task` and hyperparameters, and labels `task.test`. The defaults of its
            keyword-only parameters are the first trial.
        space: name to (low, high), to (low, high, "log-uniform"), or to a list of choices.
        out_of_bag: if given, it labels `task.train` in place of the inner folds.
    """

    name: str
    view: str
    predict: Callable[..., np.ndarray]
    space: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    out_of_bag: Callable[..., np.ndarray] | None = None


def attackers(names: tuple[str, ...] = ()) -> list[Attacker]:
    """The named attackers, or else every one, a fork's included."""
    modules = (plugins.find(PACKAGE, "attacker", module) for module in plugins.names(PACKAGE))
    found = {attacker.name: attacker for module in modules for attacker in module.ATTACKERS}
    for name in names:
        if name not in found:
            raise unknown("attacker", name, found)
    return [found[name] for name in names or found]
