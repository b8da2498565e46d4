"""What a run found, as frozen records. `results.json` is these records, field for field."""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import cattrs

from nfr_jax.common.errors import reading
from nfr_jax.evaluation.records import (
    GroupErrors,
    IdentificationRates,
    Inversion,
    Link,
    OperatingPoint,
    PerFold,
    SelfCheck,
    VerificationRates,
)

T = TypeVar("T")  # cattrs cannot follow a generic `type` statement
Table = Mapping[str, Mapping[str, T]]  # by attribute, then by attacker or by class

_CONVERTER = cattrs.Converter(omit_if_default=True, unstruct_collection_overrides={tuple: list})


@dataclasses.dataclass(frozen=True)
class BestAttack:
    """The attacker with the highest mean balanced accuracy on one attribute.

    Attributes:
        people_needed: if the test people are too few to rule out a leak, how many it would take.
    """

    attacker: str
    accuracy: float
    interval: tuple[float, float]
    chance: float
    suppression: float | None = None
    pic: float | None = None
    people_needed: int | None = None


@dataclasses.dataclass(frozen=True)
class BestRegression:
    """The attacker with the lowest mean absolute error on a continuous attribute.

    Attributes:
        guessing: the error of always answering the median of the attacker's own labels.
    """

    attacker: str
    error: float
    interval: tuple[float, float]
    guessing: float
    people_needed: int | None = None


@dataclasses.dataclass(frozen=True)
class BestLink(Link):
    """The linker with the highest mean D_sys, averaged over folds. `linkers` has all, per fold."""

    linker: str = "positions"
    linkers: Mapping[str, PerFold] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Linkage:
    """The best linker in each case of `linkage.linkage`, and the share of forgeries accepted."""

    one_model: BestLink
    two_models: BestLink
    two_models_known: BestLink
    forgery_accepted: float


@dataclasses.dataclass(frozen=True)
class Calibrated:
    """A dial that was set, in each fold, to give the EER of the row `to`."""

    to: str
    option: str
    values: PerFold
    missed_folds: int = 0


@dataclasses.dataclass(frozen=True)
class Theory:
    """Equation 4 beside the measured scores.

    Attributes:
        first_distance: the NHD × L at which `measured` and `predicted` start.
        measured, predicted: the genuine and the impostor probabilities.
    """

    eer: PerFold
    first_distance: int
    measured: tuple[tuple[float, ...], ...]
    predicted: tuple[tuple[float, ...], ...]
    recommended_length: int | None
    eer_from_longest: PerFold


@dataclasses.dataclass(frozen=True, kw_only=True)
class RowResult:
    """The results of one method with one choice of options. Unmeasured fields are empty or None.

    Attributes:
        options: those that differ from the method's defaults. `settings` has all.
        secret: "kept" or "stolen", for a method with a secret per person.
        attacks: balanced accuracies. `regressions` has the errors on continuous attributes.
        losses: the first fold's training loss.
    """

    method: str
    label: str
    options: Mapping[str, Any]
    supervised: bool | None = None
    secret: str = ""
    settings: Mapping[str, Any]
    eer: PerFold = ()
    eer_threshold: PerFold = ()
    pairs_accuracy: PerFold = ()
    at_fmr: Mapping[str, OperatingPoint[PerFold]] = dataclasses.field(default_factory=dict)
    impostor_pairs: PerFold = ()
    deployed: OperatingPoint[PerFold] | None = None
    groups: Table[GroupErrors[tuple[float | None, ...]]] | None = None
    roc_fnmr: tuple[float, ...] = ()
    attacks: Table[PerFold]
    best: Mapping[str, BestAttack]
    regressions: Table[PerFold] = dataclasses.field(default_factory=dict)
    best_regression: Mapping[str, BestRegression] = dataclasses.field(default_factory=dict)
    hyperparameters: Table[tuple[Mapping[str, Any], ...]]
    suppression: Table[float | None] | None = None
    positive_attacks: Table[PerFold] | None = None
    inversion: Inversion[PerFold] | None = None
    linkage: Linkage | None = None
    calibrated: Calibrated | None = None
    theory: Theory | None = None
    losses: tuple[float, ...] = ()


@dataclasses.dataclass(frozen=True)
class DataFacts:
    """A description of the data that a run used.

    Attributes:
        rows_a_fold: for each fold, how many rows each role had.
        missing_pairs: under the pairs protocol, those that lack an image.
    """

    samples: int
    subjects: int
    width: int
    sha256: str
    extractor: str
    failures: tuple[tuple[str, str], ...]
    notes: tuple[str, ...]
    rows_a_fold: tuple[Mapping[str, int], ...] = ()
    missing_pairs: int | None = None


@dataclasses.dataclass(frozen=True)
class Results:
    """What every run records. `kind` is "study", "audit" or "simulation"."""

    kind: str
    config: Mapping[str, Any]
    versions: Mapping[str, str]
    device: str
    data: DataFacts


@dataclasses.dataclass(frozen=True)
class StudyResults(Results):
    """A study, whose first row is the unprotected one, or an audit.

    Attributes:
        splits: a digest of which people had which role in every fold.
    """

    rows: tuple[RowResult, ...]
    roc_fmr: tuple[float, ...] = ()
    splits: str = ""

    def lines(self) -> Iterator[dict[str, Any]]:
        """Each row's main figures in each fold. An attribute's are those of its best attacker."""
        for row in self.rows:
            rates = {"eer": row.eer, "fnmr": row.at_fmr["0.001"].fnmr} if row.eer else {}
            for name, best in row.best.items():
                taken = name in ("method", "setting", "fold", "eer", "fnmr")
                rates[name + "_accuracy" * taken] = row.attacks[name][best.attacker]
            for name, lowest in row.best_regression.items():
                rates[f"{name}_error"] = row.regressions[name][lowest.attacker]
            for fold in range(len(self.data.rows_a_fold)):
                names = {"method": row.method, "setting": row.label, "fold": fold, "eer": math.nan}
                yield names | {name: values[fold] for name, values in rates.items()}


@dataclasses.dataclass(frozen=True)
class SimulationResults(Results):
    """A simulated gallery.

    Attributes:
        model: its "method" and "options".
        pairs, histograms: by "genuine" and "impostor".
        eer, roc: by "measured" and "predicted". A point of `roc` is (FMR, FNMR).
            Nothing is predicted where equation 4 does not describe the method.
        thresholds: where they come from: "model", "predicted" or "measured".
        real_probes: whether the people searched for are real. The crowd never is.
        self_check: for real probes, one for each FMR that they can measure.
        groups: at the threshold for an FMR of 0.1%, by attribute and class.
    """

    model: Mapping[str, Any]
    pairs: Mapping[str, int]
    histograms: Mapping[str, tuple[int, ...]]
    eer: Mapping[str, float]
    roc: Mapping[str, tuple[tuple[float, float], ...]]
    verification: tuple[VerificationRates, ...]
    identification: tuple[IdentificationRates, ...]
    thresholds: str = "predicted"
    real_probes: bool = False
    self_check: tuple[SelfCheck, ...] = ()
    groups: Table[VerificationRates] = dataclasses.field(default_factory=dict)

    def lines(self) -> Iterator[dict[str, Any]]:
        """The main figures at each size of gallery. A rate with few errors is an upper bound."""
        for row in self.identification:
            line = {"method": self.model["method"], "size": row.size, "threshold": row.threshold}
            for name in ("fpir", "fnir", "rank1_misses"):
                rate = getattr(row, name)
                line |= {name: rate.value, f"{name}_is_bound": rate.upper_bound}
            yield line | {"eer": self.eer["measured"]}


def as_json(record: Any) -> str:
    """Any of these records as JSON."""
    return json.dumps(_CONVERTER.unstructure(record), allow_nan=False)


def from_json[T](text: str | bytes, kind: type[T]) -> T:
    """The record that `as_json` was given."""
    return _CONVERTER.structure(json.loads(text), kind)


def read_results(run: Path) -> Results:
    """The results in a run's folder, or in a `results.json`."""
    path = run / "results.json" if run.is_dir() else run
    with reading(path, "the results of a run"):
        text = path.read_bytes()
        simulated = from_json(text, Results).kind == "simulation"
        return from_json(text, SimulationResults if simulated else StudyResults)
