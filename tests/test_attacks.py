import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import SVC

import nfr_jax
from nfr_jax.data.dataset import Dataset
from nfr_jax.evaluation import leakage, protection, splits, tuning
from nfr_jax.evaluation.attack_stage import attack, balanced_sample
from nfr_jax.evaluation.attacker import attackers
from nfr_jax.evaluation.attackers import svm
from nfr_jax.evaluation.evidence import Evidence, InformedEvidence, UninformedEvidence
from nfr_jax.experiments.config import default_config

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def evidence(fitted, people):
    return InformedEvidence(KEY, fitted("nfr"), people.embeddings, 600)


@pytest.fixture(scope="module")
def outcomes(evidence, people):
    gender = people.attributes["gender"]
    shuffled = np.repeat(np.random.default_rng(0).permutation(gender[::4]), 4)
    data = dataclasses.replace(people, attributes={"planted": gender, "shuffled": shuffled})
    settings = default_config().attack
    settings.update(trials=2, inner_folds=2, sample=200)
    return attack(0, evidence, data, settings)


@pytest.mark.parametrize("name", [attacker.name for attacker in attackers()])
def test_each_attacker_finds_a_planted_attribute_and_no_other(name, outcomes):
    assert outcomes["planted"][name]["accuracy"] > 0.8
    assert outcomes["shuffled"][name]["accuracy"] == pytest.approx(0.5, abs=0.1)


def test_the_informed_attackers_find_what_only_the_covariance_tells():
    rng = np.random.default_rng(0)
    labels, faces = np.arange(1600) % 2, rng.normal(size=(1600, 12))
    faces[labels == 1, :4] *= 3
    data = Dataset(faces.astype(np.float32), np.arange(1600).astype(str), {"a": labels.astype(str)})
    evidence = InformedEvidence(KEY, nfr_jax.fit(faces, data.subjects, "none"), faces, 1000)
    settings = default_config().attack
    settings.trials = 1
    found = {k: v["accuracy"] for k, v in attack(0, evidence, data, settings)["a"].items()}
    assert found["logreg"] < 0.58
    assert min(found[f"axes_{kind}"] for kind in ("svm", "qda", "mlp")) > 0.78


def test_an_audit_finds_what_only_the_length_tells():
    labels, faces = np.arange(600) % 2, np.random.default_rng(0).normal(size=(600, 64))
    faces = (faces * (1 + labels[:, None])).astype(np.float32)
    data = Dataset(faces, np.arange(600).astype(str), {"a": labels.astype(str)})
    settings = default_config().attack
    settings.update(trials=1, attackers=("axes_qda",))
    found = attack(0, UninformedEvidence(faces, 400), data, settings)
    assert found["a"]["axes_qda"]["accuracy"] > 0.95


def test_shared_distances_give_the_plain_svms_answers(people):
    evidence, labels = Evidence(people.embeddings, 600), people.attributes["age"]
    rows, train, test = evidence.templates.copies[0], np.arange(0, 600, 2), np.arange(600, 1200)
    train = train[balanced_sample(np.random.default_rng(0), labels[train], 300)]
    plain = SVC(C=3, gamma=0.5).fit(rows[train], labels[train])
    shared = svm.on_distances(evidence.distances.task(train, test, labels, people.subjects, 0))
    assert np.mean(shared == plain.predict(rows[test])) > 0.99  # three-way ties may differ


def test_tuning_finds_a_known_peak():
    tried = []

    def objective(point):
        tried.append(point)
        return -((np.log10(point["cost"]) - 1) ** 2)

    best = tuning.maximise(objective, {"cost": (1e-3, 1e3, "log-uniform")}, {"cost": 1e-3}, 12, 0)
    assert len(tried) == 12
    assert 6 < best["cost"] < 16


def test_more_negatives_give_more_away(evidence):
    found = protection.inversion(KEY, evidence)
    assert 0.6 < found["cosine"]["1"] < found["cosine"]["2"] < found["cosine"]["4"]
    for count, share in found["symbols"].items():
        assert share == pytest.approx(1 - 0.5 ** (int(count) - 1), abs=0.01)


def test_two_models_link_only_for_whoever_holds_both(people):
    old, new = (
        InformedEvidence(
            jax.random.key(seed),
            nfr_jax.fit(people.embeddings[:600], people.subjects[:600], seed=seed, length=1024),
            people.embeddings,
            600,
        )
        for seed in (1, 2)
    )
    found = protection.linkage(np.random.default_rng(0), old, new, people.subjects[600:], 0.75)
    assert found["two_models"]["d_sys"] < found["two_models"]["floor"] + 0.03
    assert min(found["one_model"]["d_sys"], found["two_models_known"]["d_sys"]) > 0.7


def test_measures_by_hand():
    assert leakage.suppression(0.8, 0.6) == pytest.approx(0.25)
    assert leakage.pic(0.9, 0.7, 0.01, 0.015) == pytest.approx(2 - 0.5)
    assert leakage.pic(1.0, 0.7, 0.01, 0.015) is None
    assert leakage.d_sys(np.ones(5), np.zeros(5)) == 1
    assert leakage.d_sys(np.arange(9), np.arange(9)) == 0
    # In the upper bin LR = 3, so 2 LR / (1 + LR) - 1 = 0.5, on 0.75 of the mated mass.
    assert leakage.d_sys(np.array([0, 1, 1, 1]), np.array([0, 0, 0, 1])) == 0.375


def test_balanced_accuracy_equals_scikit_learns():
    truth, guess = np.random.default_rng(0).choice(3, (2, 200), p=[0.7, 0.2, 0.1])
    expected = balanced_accuracy_score(truth, guess)
    assert leakage.balanced_accuracy(truth, truth == guess) == pytest.approx(expected)


def test_the_interval_counts_people_and_not_images():
    person = np.repeat(np.arange(400), 10)
    fold = (person, person % 2, person % 4 < 2)
    low, high = leakage.confidence_interval(np.random.default_rng(0), [fold])
    assert (high - low) / 2 == pytest.approx(1.96 * 0.5 / np.sqrt(400), rel=0.12)


@given(seed=st.integers(0, 99), folds=st.integers(3, 6), protocol=st.sampled_from(splits.PROTOCOLS))
def test_roles_never_share_a_person(people, seed, folds, protocol):
    rng = np.random.default_rng(seed)
    fold_of = splits.assign_folds(rng, people, folds)
    roles = [splits.split(rng, people, fold_of, fold, protocol) for fold in range(folds)]
    assert sorted(np.concatenate([split.test for split in roles])) == list(range(len(people)))
    method, held, attacker, test = (set(people.subjects[rows]) for rows in vars(roles[0]).values())
    assert not test & (method | held | attacker)
    assert not method & held
    assert len(held) == round(0.15 * len(method | held))
    assert attacker == method | held if protocol == "paper" else not attacker & (method | held)


def test_a_class_of_one_person_is_named(people):
    lonely = np.where(people.subjects == "0", "x", people.attributes["gender"])
    fold_of = splits.assign_folds(np.random.default_rng(0), people, 5)
    usable = splits.usable_labels(dataclasses.replace(people, attributes={"g": lonely}), fold_of)
    assert set(usable.attributes["g"]) == {"", "female", "male"}
    assert "'x' of g is left out: it needs a person in each of 5 folds" in usable.notes[-1]
    alone = dataclasses.replace(people, attributes={"g": np.where(lonely == "x", "x", "y")})
    with pytest.raises(nfr_jax.InputError, match="two classes of 5 or more people"):
        splits.usable_labels(alone, fold_of)
