"""How well a model recognises people."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from nfr_jax import metrics
from nfr_jax.data.dataset import Dataset
from nfr_jax.evaluation.records import GroupErrors, OperatingPoint, Recognition
from nfr_jax.metrics import Scores
from nfr_jax.model.base import Model
from nfr_jax.model.randomness import Key, substream

FMR_TARGETS = (1e-2, 1e-3)
ROC_FMRS = np.geomspace(1e-5, 1, 51)
BISECTIONS = 14


def all_scores(key: Key, model: Any, data: Dataset, secrets_kept: bool = False) -> np.ndarray:
    """The (n, n) scores of every image as a probe against every image as a reference.

    With `secrets_kept`, an impostor lacks the claimed person's secret and brings another.
    """
    probes = model.probe(data.embeddings, substream(key, 2))
    references = model.reference(data.embeddings, key)
    if not secrets_kept:
        return model.scores(probes, references)
    scores = all_scores(key, model.without_secrets(), data)
    first, second = np.nonzero(pair_masks(data.subjects)["genuine"])
    scores[first, second] = model.paired_scores(probes[first], references[second])
    return scores


def pair_masks(subjects: np.ndarray) -> dict[str, np.ndarray]:
    """Masks of the genuine and the impostor cells of `all_scores`. The diagonal is in neither."""
    person = np.unique(subjects, return_inverse=True)[1]
    same = person[:, None] == person
    impostor = ~same
    np.fill_diagonal(same, False)
    return {"genuine": same, "impostor": impostor}


def pair_scores(scores: np.ndarray, subjects: np.ndarray) -> dict[str, Scores]:
    """The genuine and impostor scores of `all_scores`, as keywords for `metrics`."""
    return {kind: Scores.of(scores[mask]) for kind, mask in pair_masks(subjects).items()}


def verify(
    key: jax.Array, model: Model, held_back: Dataset, test: Dataset, secrets_kept: bool = False
) -> Recognition:
    """The metrics of section 4.2 on `test`, and error rates at a threshold set on `held_back`."""
    scores = all_scores(key, model, test, secrets_kept)
    sides = pair_scores(scores, test.subjects)
    others = all_scores(substream(key, 3), model, held_back, secrets_kept)
    impostor = pair_scores(others, held_back.subjects)["impostor"]
    threshold = metrics.fmr_threshold(impostor=impostor, fmr=FMR_TARGETS[-1])

    def point(rates: metrics.Rates) -> OperatingPoint[float]:
        return OperatingPoint(*map(float, rates))

    return Recognition(
        eer=metrics.eer(**sides),
        eer_threshold=metrics.eer_threshold(**sides),
        at_fmr={f"{fmr:g}": point(metrics.at_fmr(**sides, fmr=fmr)) for fmr in FMR_TARGETS},
        roc=tuple(metrics.fnmr_at_fmr(**sides, fmr=fmr) for fmr in ROC_FMRS),
        impostor_pairs=sides["impostor"].total,
        deployed=point(metrics.rates(**sides, threshold=threshold)),
        groups={
            name: {
                group: _group_errors(scores, test.subjects, labels == group, threshold)
                for group in np.unique(labels[labels != ""]).tolist()
            }
            for name, labels in test.attributes.items()
            if labels.dtype.kind == "U"
        },
    )


def pairs_accuracy(scores: np.ndarray, same: np.ndarray, tested: np.ndarray) -> float:
    """The share of `tested` pairs decided rightly, at the threshold that is best on the others."""
    genuine, impostor = (Scores.of(scores[~tested & side]) for side in (same, ~same))
    curve = metrics.roc(genuine=genuine, impostor=impostor)
    errors = curve.fnmr * genuine.total + curve.fmr * impostor.total
    best = np.flatnonzero(np.isclose(errors, errors.min()))
    place = best[len(best) // 2]
    threshold = curve.threshold[max(place - 1, 0) : place + 1].mean()  # the middle of its gap
    return float(np.mean((scores[tested] >= threshold) == same[tested]))


def calibrate_dial(
    key: jax.Array,
    target: Model,
    fit: Callable[[float], Model],
    ends: tuple[float, float],
    held_back: Dataset,
) -> tuple[float, bool]:
    """Bisects for the dial value that gives the EER of `target` on `held_back` (section 4.6).

    `fit` gives the model for a value between `ends`. Returns the value, and whether it reaches.
    """

    def eer(model: Model) -> float:
        return metrics.eer(**pair_scores(all_scores(key, model, held_back), held_back.subjects))

    wanted, (weak, strong) = eer(target), ends
    for _ in range(BISECTIONS):
        middle = (weak + strong) / 2
        found = eer(fit(middle))
        weak, strong = (middle, strong) if found < wanted else (weak, middle)
    crossed = weak != ends[0] and strong != ends[1]
    return middle, crossed or abs(found - wanted) <= 0.05 * wanted


def _group_errors(
    scores: np.ndarray, subjects: np.ndarray, rows: np.ndarray, threshold: float
) -> GroupErrors[float | None]:
    sides = pair_scores(scores[rows][:, rows], subjects[rows])
    if not all(side.total for side in sides.values()):
        return GroupErrors(None, None, None)
    point = metrics.rates(**sides, threshold=threshold)
    return GroupErrors(metrics.eer(**sides), float(point.fmr), float(point.fnmr))
