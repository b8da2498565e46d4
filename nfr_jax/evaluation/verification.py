"""How well a model recognises people."""

from typing import Any

import jax
import numpy as np

from nfr_jax import metrics
from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError
from nfr_jax.metrics import Scores
from nfr_jax.model.base import Model
from nfr_jax.model.randomness import Key, substream
from nfr_jax.model.registry import find_method
from nfr_jax.model.training import fit_dataset

FMR_TARGETS = (1e-2, 1e-3)
ROC_FMRS = np.geomspace(1e-5, 1, 51)


def all_scores(key: Key, model: Model, data: Dataset) -> np.ndarray:
    """Every image as a probe against every image as a reference."""
    probes = model.probe(data.embeddings, substream(key, 2))
    return model.scores(probes, model.reference(data.embeddings, key))


def pair_masks(subjects: np.ndarray) -> dict[str, np.ndarray]:
    """Which cells of `all_scores` are genuine, and which impostor. No image meets itself."""
    person = np.unique(subjects, return_inverse=True)[1]
    same = person[:, None] == person
    impostor = ~same
    np.fill_diagonal(same, False)
    return {"genuine": same, "impostor": impostor}


def pair_scores(scores: np.ndarray, subjects: np.ndarray) -> dict[str, Scores]:
    """The genuine and impostor scores of `all_scores`, as keywords for `metrics`."""
    return {kind: Scores.of(scores[mask]) for kind, mask in pair_masks(subjects).items()}


def verify(key: jax.Array, model: Model, held_back: Dataset, test: Dataset) -> dict[str, Any]:
    """The metrics of section 4.2, and each group's errors at a threshold set on other people."""
    scores = all_scores(key, model, test)
    sides = pair_scores(scores, test.subjects)
    result: dict[str, Any] = {
        "eer": metrics.eer(**sides),
        "eer_threshold": metrics.eer_threshold(**sides),
        "at_fmr": {f"{fmr:g}": _plain(metrics.at_fmr(**sides, fmr=fmr)) for fmr in FMR_TARGETS},
        "roc": [metrics.fnmr_at_fmr(**sides, fmr=fmr) for fmr in ROC_FMRS],
        "impostor_pairs": sides["impostor"].total,
    }
    others = pair_scores(all_scores(substream(key, 3), model, held_back), held_back.subjects)
    threshold = metrics.fmr_threshold(impostor=others["impostor"], fmr=FMR_TARGETS[-1])
    result["deployed"] = _plain(metrics.rates(**sides, threshold=threshold))
    result["groups"] = {
        name: {
            group: _group_errors(scores, test.subjects, labels == group, threshold)
            for group in np.unique(labels[labels != ""]).tolist()
        }
        for name, labels in test.attributes.items()
    }
    return result


def calibrate_dial(
    key: jax.Array, target: Model, method: str, options: dict[str, Any], held_back: Dataset
) -> float:
    """The setting of a method's dial at which its EER on `held_back` is that of `target` (4.6)."""
    dial = find_method(method).kind.dial
    if dial is None:
        raise InputError(f"{method} has no dial to calibrate.")
    name, weak, strong = dial

    def eer(model: Model) -> float:
        return metrics.eer(**pair_scores(all_scores(key, model, held_back), held_back.subjects))

    wanted = eer(target)
    for _ in range(14):
        middle = (weak + strong) / 2
        if eer(fit_dataset(held_back, method, 0, options | {name: middle})) < wanted:
            weak = middle
        else:
            strong = middle
    return (weak + strong) / 2


def _group_errors(
    scores: np.ndarray, subjects: np.ndarray, rows: np.ndarray, threshold: float
) -> dict[str, float | None]:
    sides = pair_scores(scores[np.ix_(rows, rows)], subjects[rows])
    if not all(side.total for side in sides.values()):
        return dict.fromkeys(("eer", "fmr", "fnmr"))
    point = metrics.rates(**sides, threshold=threshold)
    return {"eer": metrics.eer(**sides), "fmr": float(point.fmr), "fnmr": float(point.fnmr)}


def _plain(point: metrics.Rates) -> dict[str, float]:
    return {name: float(value) for name, value in point._asdict().items()}
