"""Predicts negative-domain error rates from positive-domain scores, without sampling (3.4)."""

import bisect
import dataclasses

import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln
from tqdm import tqdm

from nfr_jax import metrics
from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import spans
from nfr_jax.core import theory
from nfr_jax.core.templates import check_bins
from nfr_jax.data.dataset import as_embeddings, as_subjects
from nfr_jax.matching.index import PackedIndex
from nfr_jax.metrics import Scores
from nfr_jax.model.base import Model
from nfr_jax.model.negative import require

GROUP_ROWS = 16_384
PART_ROWS = 2048
STEP = 64  # recommended lengths are multiples of this

_negative_distribution = jax.jit(theory.negative_distribution, static_argnums=1)


@dataclasses.dataclass(frozen=True, eq=False)
class Prediction:
    """The score distributions that negative templates will have.

    Attributes:
        masses: (2, L + 1), the genuine and the impostor probability of each value of NHD × L.
    """

    masses: np.ndarray

    @property
    def length(self) -> int:
        """L."""
        return self.masses.shape[1] - 1

    @property
    def scores(self) -> dict[str, Scores]:
        """`genuine` and `impostor`, as keywords for any function of `nfr_jax.metrics`."""
        genuine, impostor = map(Scores.of_histogram, self.masses)
        return {"genuine": genuine, "impostor": impostor}

    @property
    def eer(self) -> float:
        """The predicted equal error rate."""
        return metrics.eer(**self.scores)


def positive_counts(model: Model, embeddings: ArrayLike, subjects: ArrayLike) -> np.ndarray:
    """(2, L + 1): how many genuine, and impostor, pairs of positive templates differ in D entries.

    Use people that `model` was not fitted on. Past 16,384 rows, the people are dealt into groups of
    about that many rows, and only pairs within a group are counted. That keeps every genuine pair.
    """
    layout, rows = require(model, 4, "The planner").layout, as_embeddings(embeddings, model.width)
    _, person, sizes = np.unique(
        as_subjects(subjects, len(rows)), return_inverse=True, return_counts=True
    )
    order = np.random.default_rng(0).permutation(len(sizes))
    group_of = np.empty_like(sizes)
    group_of[order] = (np.cumsum(sizes[order]) - 1) // GROUP_ROWS
    counts = np.zeros((2, layout.length + 1), np.int64)
    for group in tqdm(np.unique(group_of), desc="Comparing", unit=" groups", delay=2):
        inside = group_of[person] == group
        positives, own = model.probe(rows[inside]), person[inside]
        packed = layout.pack(positives)
        for part in spans(len(own), PART_ROWS):
            # D is symmetric, so a pair with a later row stands for both of its orders.
            for others, orders in ((part, 1), (slice(part.stop, None), 2)):
                index = PackedIndex(layout, packed[others])
                counts += orders * index.histograms(positives[part], own[part], own[others])
    counts[0, 0] -= len(rows)  # each image against itself
    return counts


def predict(positive: ArrayLike, bins: int, length: int | None = None) -> Prediction:
    """The negative domain that follows from `positive`, which is like `positive_counts`.

    A shorter `length` is modelled as keeping that many of the symbols at random. That is exact for
    random rotations, and an estimate for a network that is trained anew.
    """
    check_bins(bins)
    counts = np.asarray(positive, float)
    if counts.ndim != 2 or len(counts) != 2 or not (counts.sum(1) > 0).all():
        raise InputError("The planner needs (2, L + 1) counts, with genuine and impostor pairs.")
    masses, measured = counts / counts.sum(1, keepdims=True), counts.shape[1] - 1
    if length is not None and length != measured:
        if not 0 < length < measured:
            raise InputError(
                f"Scores at L={measured} predict L from 1 to {measured}, not {length}."
            )
        masses = _subsampled(masses, length)
    # Zeros fill every length up to the measured one, so that only one shape is compiled.
    spare = counts.shape[1] - masses.shape[1]
    padded = np.pad(masses.astype(np.float32), ((0, 0), (0, spare)))
    return Prediction(np.asarray(_negative_distribution(padded, bins), float)[:, spare:])


def shortest(
    positive: ArrayLike,
    bins: int,
    *,
    eer: float | None = None,
    fnmr: float | None = None,
    fmr: float = 1e-3,
) -> Prediction | None:
    """The least L, in steps of 64, that reaches `eer`, or `fnmr` at `fmr`. None if none does."""
    target = fnmr if eer is None else eer
    if target is None or (eer is not None and fnmr is not None) or not 0 < target < 1:
        raise InputError("Give one target, eer or fnmr, as a fraction between 0 and 1.")

    def reaches(length: int) -> bool:
        scores = predict(positive, bins, length).scores
        error = metrics.fnmr_at_fmr(**scores, fmr=fmr) if eer is None else metrics.eer(**scores)
        return error <= target

    measured = np.shape(positive)[-1] - 1
    if not reaches(measured):
        return None
    lengths = [*range(STEP, measured, STEP), measured]
    return predict(positive, bins, lengths[bisect.bisect_left(lengths, True, key=reaches)])


def _subsampled(masses: np.ndarray, length: int) -> np.ndarray:
    """The mass on D once `length` symbols are kept: a mixture of hypergeometric laws."""
    total = masses.shape[1] - 1
    log_factorial, kept = gammaln(np.arange(total + 1) + 1), np.arange(length + 1)

    def log_choose(count: int, chosen: np.ndarray) -> np.ndarray:
        return log_factorial[count] - log_factorial[chosen] - log_factorial[count - chosen]

    # By Hoeffding's bound, less than 1e-21 of a law's mass lies further than this from its mean.
    reach, out = int(5 * min(length, total - length) ** 0.5) + 2, np.zeros((2, length + 1))
    for differing in np.flatnonzero(masses.sum(0)).tolist():
        mean = differing * length // total
        first = max(0, length - total + differing, mean - reach)
        hits = kept[first : min(differing, mean + reach) + 1]
        log = log_choose(differing, hits) + log_choose(total - differing, length - hits)
        out[:, hits[0] : hits[-1] + 1] += masses[:, [differing]] * np.exp(
            log - log_choose(total, kept[-1])
        )
    return out
