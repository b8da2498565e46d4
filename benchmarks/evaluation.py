"""Verification metrics against scikit-learn's ROC."""

import numpy as np
from sklearn.metrics import roc_curve

from benchmarks.measure import Result, seconds
from nfr_jax import metrics


def compare(count):
    scores = np.random.default_rng(0).normal(size=count).astype(np.float32)
    labels = np.arange(count) < count // 50
    scores[labels] += 3

    def peer():
        fmr, accepted, _ = roc_curve(labels, scores)
        return fmr[np.argmin(np.abs(1 - accepted - fmr))]

    def ours():
        return metrics.eer(genuine=scores[labels], impostor=scores[~labels])

    assert abs(ours() - peer()) < 0.01
    return Result(f"EER of {count:,} scores", seconds(ours), "scikit-learn", seconds(peer, 3), 2)


def run():
    yield compare(10_000)
    yield compare(5_000_000)
