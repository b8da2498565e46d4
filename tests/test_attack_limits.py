"""What keeps the attack stage fast and small: screening, bags and the memory budget."""

import collections
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVR

from nfr_jax.evaluation import attack_stage
from nfr_jax.evaluation.attacker import Attacker, View
from nfr_jax.evaluation.attackers import _bagging, svm
from nfr_jax.evaluation.evidence import Evidence, UninformedEvidence
from nfr_jax.experiments.config import default_config
from nfr_jax.memory import MemoryBudget


def tuned(rows, accuracy):
    """Tunes an attacker that is right on `accuracy(choice, nth fold that it sees)` of the rows."""
    labels, calls = np.arange(rows) % 2, collections.Counter()

    def predict(task, *, choice=0):
        right = np.arange(len(task.test)) < accuracy(choice, calls[choice]) * len(task.test)
        calls[choice] += 1
        return np.where(right, task.test[:, 0], 1 - task.test[:, 0])

    attacker = Attacker("toy", "templates", predict, {"choice": list(range(6))})
    view, everybody = View(labels[None, :, None]), np.arange(rows)
    best = attack_stage.tune(
        0, attacker, view, everybody, labels, everybody, default_config().attack
    )
    return best["choice"], [calls[choice] for choice in range(6)]


def test_only_the_finalists_meet_every_inner_fold_and_those_decide():
    def accuracy(choice, fold):  # 5 is lucky on the first fold, and 4 is better on the others
        return 0.6 + choice / 20 if fold == 0 or choice != 5 else 0.6

    assert tuned(3000, accuracy) == (4, [1, 1, 1, 3, 3, 3])


def test_a_small_sample_is_not_screened():
    assert tuned(600, lambda choice, _: 0.9 - abs(choice - 2) / 10) == (2, [3] * 6)


@given(st.lists(st.integers(1, 14_000), min_size=1, max_size=4))
def test_bags_are_balanced_bounded_and_free_of_repeats(counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    bags = _bagging.bags(0, labels)
    assert len(bags) <= 8 and bags.shape[1] <= 8192
    for bag in bags:
        assert len(set(bag.tolist())) == len(bag) and np.ptp(np.bincount(labels[bag])) == 0


def test_bags_of_a_large_sample_use_all_of_it():
    assert len(np.unique(_bagging.bags(0, np.arange(12_000) % 2))) == 12_000


def test_shared_distances_give_the_plain_regressors_estimates(people):
    evidence, train, test = (
        Evidence(people.embeddings, 600),
        np.arange(0, 600, 2),
        np.arange(600, 1200),
    )
    rows = evidence.templates.copies[0]
    values = rows[:, 0] - np.median(rows[train, 0])
    values /= values[train].std()
    plain = SVR(C=3, gamma=0.5).fit(rows[train], values[train]).predict(rows[test])
    task = evidence.distances.task(train, test, values, people.subjects, 0)
    np.testing.assert_allclose(svm.regress_on_distances(task), plain, atol=0.01)


def test_one_view_at_a_time_gives_the_same_attempts(people, monkeypatch):
    settings = default_config().attack
    settings.update(trials=1, attackers=("logreg", "svm", "axes_qda"))
    together = attack_stage.attack(0, UninformedEvidence(people.embeddings, 600), people, settings)
    monkeypatch.setattr(attack_stage, "LARGE_PAIRS", 0)
    apart = attack_stage.attack(0, UninformedEvidence(people.embeddings, 600), people, settings)
    assert apart == together and list(apart["gender"]) == ["logreg", "svm", "axes_qda"]


def test_work_shares_the_budget_and_oversized_work_runs_alone():
    budget, lock, running, seen = MemoryBudget(10), threading.Lock(), [], []

    def work(size):
        with budget.reserved(size):
            with lock:
                running.append(size)
                seen.append(list(running))
            time.sleep(0.005)
            with lock:
                running.remove(size)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [4, 4, 4, 25, 6, 1, 7, 3] * 3))
    assert len(seen) == 24 and all(sum(sizes) <= 10 or sizes == [25] for sizes in seen)


def test_failed_work_frees_its_share():
    budget = MemoryBudget(10)
    with pytest.raises(KeyError), budget.reserved(10):
        raise KeyError
    with budget.reserved(4), budget.reserved(6):  # would wait for ever otherwise
        assert budget._used == 10
