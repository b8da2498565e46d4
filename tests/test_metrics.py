from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nfr_jax import InputError, metrics

SCORES = st.lists(st.integers(0, 12), min_size=1, max_size=30)


@pytest.mark.parametrize(
    ("impostor", "genuine", "eer", "fnmr"),
    [([0, 1, 2, 3], [2, 2, 2, 4], 0.5, 0.75), ([0] * 985 + [1] * 15, [1, 1, 2, 2], 0.0075, 0.5)],
)
def test_ties_are_broken_as_in_bob(impostor, genuine, eer, fnmr):
    assert metrics.eer(genuine=genuine, impostor=impostor) == pytest.approx(eer)
    assert metrics.fnmr_at_fmr(genuine=genuine, impostor=impostor, fmr=0.01) == fnmr


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize(
    ("name", "eer", "fnmr"),
    [("nonsep", 0.11, 0.48), ("dev-1", 0.06235526, 0.74501109), ("exp3", 0.11709641, 0.16331658)],
)
def test_real_score_files_give_bobs_values(real_data, name, eer, fnmr):
    if name == "exp3":
        genuine, impostor = (
            np.loadtxt(real_data / f"scores/exp3_{s}.txt") for s in ("true", "false")
        )
    else:
        labels, scores = np.loadtxt(real_data / f"scores/{name}.txt").T
        genuine, impostor = scores[labels == 1], scores[labels == -1]
    sides = {"genuine": genuine, "impostor": impostor}
    assert metrics.eer(**sides) == pytest.approx(eer, abs=1e-8)
    assert metrics.fnmr_at_fmr(**sides, fmr=0.01) == pytest.approx(fnmr, abs=1e-8)


@given(genuine=SCORES, impostor=SCORES, fmr=st.sampled_from([0, 0.125, 0.25, 0.5, 1]))
@pytest.mark.filterwarnings("ignore:Genuine scores lie below")
def test_lists_and_histograms_equal_brute_force(genuine, impostor, fmr):
    def errors(threshold):
        return (
            Fraction(sum(score >= threshold for score in impostor), len(impostor)),
            Fraction(sum(score < threshold for score in genuine), len(genuine)),
        )

    candidates = {*genuine, *impostor, 13}
    closest = min(candidates, key=lambda t: (abs(errors(t)[0] - errors(t)[1]), -t))
    lowest = min((t for t in impostor if errors(t)[0] <= fmr), default=max(impostor) + 0.5)
    histograms = [
        metrics.Scores.of_histogram(np.bincount(s, minlength=13)) for s in (genuine, impostor)
    ]
    for same, different in ((genuine, impostor), histograms):
        sides = {"genuine": same, "impostor": different}
        assert metrics.eer(**sides) == pytest.approx(float(sum(errors(closest)) / 2))
        assert metrics.at_fmr(**sides, fmr=fmr)[1:] == pytest.approx(
            list(map(float, errors(lowest)))
        )


def test_counts_past_two_to_the_31():
    genuine = metrics.Scores.of_histogram([0, 1, 3])
    impostor = metrics.Scores.of_histogram([2**40 - 2**10, 2**10 - 1, 1])
    assert metrics.at_fmr(genuine=genuine, impostor=impostor, fmr=1e-12) == (1, 2**-40, 0.25)


def test_roc_by_hand():
    curve = metrics.roc(genuine=[2, 3], impostor=[1, 2])
    assert (curve.fmr.tolist(), curve.fnmr.tolist()) == ([1, 0.5, 0, 0], [0, 0, 0.5, 1])


def test_a_threshold_between_two_float32_is_not_rounded_down():
    score = np.float32([0.1])
    assert metrics.rates(genuine=score, impostor=score, threshold=float(score[0]) + 1e-12).fmr == 0


def test_nan_is_dropped_and_counted():
    with pytest.warns(UserWarning, match="Dropped 2"):
        assert metrics.eer(genuine=[np.nan, 2, np.nan], impostor=[1]) == 0


def test_no_scores_is_an_error():
    with pytest.raises(InputError, match="no genuine"):
        metrics.eer(genuine=[], impostor=[1])


def test_distances_passed_as_scores_draw_a_warning(recwarn):
    assert metrics.eer(genuine=[0.2, 0.8], impostor=[0.2, 0.8]) == 0.5 and not recwarn
    with pytest.warns(UserWarning, match="look like distances"):
        assert metrics.eer(genuine=[0.2, 0.3], impostor=[0.7, 0.8]) == 1.0
