"""What keeps the attack stage fast and small: screening, bags and the memory budget."""

import collections
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVR

from nfr_jax.common.parallel import thread_map
from nfr_jax.evaluation import attack_stage
from nfr_jax.evaluation.attacker import Attacker, View
from nfr_jax.evaluation.attackers import _bagging, svm
from nfr_jax.evaluation.evidence import Evidence, UninformedEvidence
from nfr_jax.experiments.config import default_config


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
    np.testing.assert_allclose(svm.predict(task), plain, atol=0.01)


def test_one_view_at_a_time_gives_the_same_attempts(people, monkeypatch):
    settings = default_config().attack
    settings.update(trials=1, attackers=("logreg", "svm", "axes_qda"))
    together = attack_stage.attack(0, UninformedEvidence(people.embeddings, 600), people, settings)
    monkeypatch.setattr(attack_stage, "LARGE_PAIRS", 0)
    apart = attack_stage.attack(0, UninformedEvidence(people.embeddings, 600), people, settings)
    assert apart == together and list(apart["gender"]) == ["logreg", "svm", "axes_qda"]


@pytest.mark.parametrize(("budget", "most"), [(1, 1), (3, 3)])
def test_no_more_attackers_run_at_once_than_fit_in_memory(budget, most, people, monkeypatch):
    lock, running, seen = threading.Lock(), [], []

    def predict(task):
        with lock:
            running.append(task)
            seen.append(len(running))
        time.sleep(0.1)
        running.remove(task)
        return np.zeros(len(task.test))

    evidence, settings = Evidence(people.embeddings, 600), default_config().attack
    settings.attackers = tuple(Attacker(str(n), "templates", predict) for n in range(3))
    monkeypatch.setattr(
        attack_stage, "WORKING_BYTES", budget * evidence.templates.working_bytes(600)
    )
    monkeypatch.setattr("nfr_jax.common.parallel.cores", lambda: 32)
    attack_stage.attack(0, evidence, people, settings)
    assert (len(seen), max(seen)) == (6, most)


def test_a_failure_stops_the_work_that_other_threads_have_planned(monkeypatch):
    monkeypatch.setattr("nfr_jax.common.parallel.cores", lambda: 2)
    started, done = threading.Event(), []

    def job(number):
        started.set()
        time.sleep(0.01)
        done.append(number)

    def fold(number):
        if number:
            return thread_map(job, range(2000))
        started.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        thread_map(fold, range(2))
    assert 0 < len(done) < 2000
