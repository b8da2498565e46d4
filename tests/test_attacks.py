import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import nfr_jax
from nfr_jax.data.dataset import Dataset
from nfr_jax.evaluation import leakage, linear, splits, tuning
from nfr_jax.evaluation.attack_stage import attack
from nfr_jax.evaluation.attacker import LEVELS, Attacker, View, attackers
from nfr_jax.evaluation.attackers import forest, qda, svm
from nfr_jax.evaluation.attackers._bagging import bags
from nfr_jax.evaluation.attackers._dual import solve
from nfr_jax.evaluation.attackers._trees import add_votes
from nfr_jax.evaluation.evidence import Evidence, InformedEvidence, UninformedEvidence
from nfr_jax.experiments.config import default_config

KEY = jax.random.key(0)
ELSEWHERE = ("unprotected", "patterns", "several")  # views that `nfr` does not offer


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


@pytest.mark.parametrize("name", [one.name for one in attackers() if one.view not in ELSEWHERE])
def test_each_attacker_finds_a_planted_attribute_and_no_other(name, outcomes):
    assert outcomes["planted"][name].score > 0.8
    assert outcomes["shuffled"][name].score == pytest.approx(0.5, abs=0.1)


def test_the_informed_attackers_find_what_only_the_covariance_tells():
    rng = np.random.default_rng(0)
    labels, faces = np.arange(1600) % 2, rng.normal(size=(1600, 12))
    faces[labels == 1, :4] *= 3
    data = Dataset(faces.astype(np.float32), np.arange(1600).astype(str), {"a": labels.astype(str)})
    evidence = InformedEvidence(KEY, nfr_jax.fit(faces, data.subjects, "none"), faces, 1000)
    settings = default_config().attack
    settings.trials = 1
    found = {k: v.score for k, v in attack(0, evidence, data, settings)["a"].items()}
    assert found["logreg"] < 0.58
    assert min(found[f"axes_{kind}"] for kind in ("svm", "qda", "mlp")) > 0.78


def test_an_audit_finds_what_only_the_length_tells():
    labels, faces = np.arange(600) % 2, np.random.default_rng(0).normal(size=(600, 64))
    faces = (faces * (1 + labels[:, None])).astype(np.float32)
    data = Dataset(faces, np.arange(600).astype(str), {"a": labels.astype(str)})
    settings = default_config().attack
    settings.update(trials=1, attackers=("axes_qda",))
    found = attack(0, UninformedEvidence(faces, 400), data, settings)
    assert found["a"]["axes_qda"].score > 0.95


def test_shared_distances_give_the_plain_svms_answers(people):
    evidence, labels = Evidence(people.embeddings, 600), people.attributes["age"]
    rows, train, test = evidence.templates.copies[0], np.arange(0, 600, 2), np.arange(600, 1200)
    train = train[bags(0, labels[train], 300)[0]]
    plain = SVC(C=3, gamma=0.5).fit(rows[train], labels[train])
    shared = svm.predict(evidence.distances.task(train, test, labels, people.subjects, 0))
    assert np.mean(shared == plain.predict(rows[test])) > 0.99  # three-way ties may differ
    task = evidence.templates.task(train, test, labels, people.subjects, 0)
    white = task.whitened(0.5)
    expected = SVC(C=3, gamma=0.5).fit(white.train, white.labels).predict(white.test)
    assert np.mean(svm.predict(task, whiten=0.5) == expected) > 0.99


@pytest.mark.parametrize("rank", [0, 20, 100])
def test_the_span_keeps_every_product_with_the_attackers_rows(rank):
    rng = np.random.default_rng(0)
    stored = rng.normal(size=(150, rank)) @ rng.normal(size=(rank, 400)) + 1
    stored[1] = stored[0]
    evidence = Evidence(stored.astype(np.float32), 64)
    rows, narrow = evidence.templates.copies[0], evidence.span.copies[0]
    np.testing.assert_allclose(narrow @ narrow[:64].T, rows @ rows[:64].T, atol=1e-3)
    assert not rank or narrow.shape[1] < 64


@pytest.mark.parametrize("cost", [0.05, 2.0, 200.0])
def test_the_solver_finds_libsvms_machine_although_copies_disagree(cost):
    rng = np.random.default_rng(0)
    rows, signs = rng.normal(size=(200, 4))[rng.integers(200, size=300)], np.tile([-1.0, 1], 150)
    kernel = rbf_kernel(rows + signs[:, None] * (rows[:, :1] > 0), gamma=0.3).astype(np.float32)
    weights, bias = solve(kernel, signs, cost * (signs[:, None] + [-1, 1]) / 2, 0.0, 1e-3)
    plain = SVC(C=cost, kernel="precomputed").fit(kernel, signs).decision_function(kernel)
    np.testing.assert_allclose(kernel @ weights + bias, plain, atol=0.01)
    assert abs(weights.sum()) < 1e-9 and 0 <= min(weights * signs) <= max(weights * signs) <= cost


def test_a_tree_equals_scikit_learns():
    rng = np.random.default_rng(0)
    rows = rng.integers(LEVELS, size=(3000, 5), dtype=np.uint8)
    labels = (rows[:, :3] + rng.normal(0, 15, (3000, 3))).argmax(1)
    draws, votes = rng.poisson(2, 3000) * (np.arange(3000) < 2000), np.zeros((3000, 3))
    add_votes(votes, rows, np.arange(3000), rows.T.copy(), labels, draws, 40, 5, rng)
    tree = DecisionTreeClassifier(min_samples_leaf=40, random_state=0).fit(rows, labels, draws)
    assert tree.get_n_leaves() > 20
    np.testing.assert_allclose(votes, tree.predict_proba(rows))


def test_the_forest_is_as_accurate_as_scikit_learns(evidence, people):
    labels, split = people.attributes["gender"], np.split(np.arange(1200), 2)
    task = evidence.levels.task(*split, labels, people.subjects, 0)
    plain = RandomForestClassifier(min_samples_leaf=3, class_weight="balanced", random_state=0)
    rows = evidence.templates.copies[0]
    guesses = forest.predict(task), plain.fit(rows[:600], task.labels).predict(rows[600:])
    ours, theirs = (balanced_accuracy_score(labels[600:], one) for one in guesses)
    assert ours > theirs - 0.03 > 0.7


def test_out_of_bag_votes_do_not_recall_their_own_labels(evidence, people):
    coins, own = np.random.default_rng(0).integers(2, size=1200), np.arange(600)
    task = evidence.levels.task(own, own, coins, people.subjects, 0)
    assert np.mean(forest.predict(task, leaf=1) == task.labels) > 0.9
    assert np.mean(forest.out_of_bag(task, leaf=1, features=1) == task.labels) < 0.57


def test_tuning_finds_a_known_peak():
    tried = []

    def objective(point):
        tried.append(point)
        return -((np.log10(point["cost"]) - 1) ** 2)

    best, *_ = tuning.search(objective, {"cost": (1e-3, 1e3, "log-uniform")}, {"cost": 1e-3}, 12, 0)
    assert len(tried) == 12
    assert 6 < best["cost"] < 16


def test_the_naive_attacker_reads_noised_templates_but_not_turned_ones(fitted, people):
    class Flipped(nfr_jax.Model):
        def transform(self, embeddings, key):
            return -embeddings

    def naive(model):
        evidence = InformedEvidence(KEY, model, people.embeddings, 600)
        return attack(0, evidence, people, settings)["gender"]

    settings = default_config().attack
    settings.update(trials=1, attackers=("naive", "logreg"))
    assert naive(fitted("csn"))["naive"].score > 0.8
    turned = naive(nfr_jax.fit(people.embeddings, people.subjects, Flipped))
    assert turned["naive"].score < 0.5 < 0.9 < turned["logreg"].score
    assert list(naive(fitted("nfr"))) == ["logreg"]


def test_regressors_find_a_planted_number_and_no_other():
    rng = np.random.default_rng(0)
    faces, unrelated = rng.normal(size=(600, 10)), rng.normal(40, 10, 600)
    labels = {"age": np.round(40 + 10 * faces[:, 0], 1), "unrelated": unrelated.round(1)}
    labels["age"][:20] = np.nan
    data, plain = Dataset(faces, np.arange(600), labels), nfr_jax.fit(faces, range(600), "none")
    found = nfr_jax.audit(data, plain, folds=3, trials=2, inner_folds=2)
    age, other = found.best_regression.values()
    guessing = 10 * np.sqrt(2 / np.pi)  # the mean distance of a normal draw from its median
    assert (age.guessing, other.guessing) == pytest.approx((guessing, guessing), rel=0.08)
    assert {"svm", "knn", "logreg", "axes_svm", "scores", "naive"} <= found.regressions[
        "age"
    ].keys()
    assert np.max(list(found.regressions["age"].values())) < 0.65 * guessing
    assert age.interval[1] < 0.3 * guessing and other.interval[1] > other.guessing


def test_no_fold_of_an_audit_is_tuned_on_the_people_that_it_tests():
    tuned_on, tested = set(), []

    def predict(task, *, trial=0):
        rows = {*task.train[:, 0], *task.test[:, 0]}
        if len(rows) == 100:
            tested.append({*task.test[:, 0]})
        else:
            tuned_on.add(frozenset(rows))
        return np.zeros(len(task.test))

    class Numbered(UninformedEvidence):
        axes = property(lambda self: View(self.stored[None]))

    data = Dataset(np.arange(1.0, 201).reshape(100, 2), np.arange(100), {"a": np.arange(100) % 2})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nfr_jax.experiments.study.audit.UninformedEvidence", Numbered)
        patch.setattr("nfr_jax.common.parallel.cores", lambda: 1)
        spy = Attacker("spy", "axes", predict, {"trial": [0, 1]})
        nfr_jax.audit(data, attackers=[spy])
    tunings = sorted(tuned_on, key=len)
    assert list(map(len, tunings)) == [60, 60, 80]
    assert [sum(test.isdisjoint(one) for test in tested) for one in tunings] == [2, 2, 1]
    assert all(any(test.isdisjoint(one) for one in tunings) for test in tested)


def test_copies_under_other_names_do_not_make_noise_leak():
    rng = np.random.default_rng(0)
    noise, coin = rng.normal(size=(200, 30)), rng.choice(["a", "b"], 200)
    data = Dataset(np.tile(noise, (3, 1)), np.arange(600), {"coin": np.tile(coin, 3)})
    found = nfr_jax.audit(data, attackers=["knn", "svm"], trials=1)
    assert found.best["coin"].accuracy < 0.6


def test_templates_that_are_only_the_attribute_are_caught():
    coin = np.random.default_rng(0).integers(2, size=200)
    data = Dataset(np.eye(2)[coin], np.arange(200), {"coin": coin})
    assert nfr_jax.audit(data, attackers=["svm"], trials=1).best["coin"].accuracy == 1


def test_few_people_cannot_rule_out_a_leak():
    def needed(people, interval):
        labels = (np.arange(people) % 2).astype(str)
        return leakage.people_needed([(np.arange(people), labels, labels == "0")], interval, 0.5)

    # A half width of 2.5 points takes (1.96 * 0.5 / 0.025) ** 2 = 1,537 people.
    assert needed(60, (0.38, 0.62)) == needed(60, (0.51, 0.78)) == needed(60, (0.5, 0.5)) == 1600
    assert needed(60, (0.6, 0.9)) is needed(2000, (0.48, 0.53)) is None
    assert needed(2000, (0.5, 0.56)) == 4000


@pytest.mark.parametrize(
    ("view", "space", "cause"),
    [("axis", {}, "lda.*Did you mean 'axes'"), ("axes", {"depth": (1, 9)}, "tunes depth")],
)
def test_a_mistyped_attacker_is_refused(view, space, cause):
    with pytest.raises(nfr_jax.InputError, match=cause):
        Attacker("lda", view, lambda task: task.labels, space)


@pytest.mark.parametrize("width", [40, 300])
def test_the_linear_algebra_equals_the_libraries(width):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(700, width)) * 0.8 ** np.arange(width).clip(max=25)).astype("f4")
    rows -= rows.mean(0)
    axes, variances = linear.principal_axes(rows, 12)
    _, singular, truth = np.linalg.svd(rows, full_matrices=False)
    np.testing.assert_allclose(variances, singular[:12] ** 2 / 700, rtol=1e-3)
    np.testing.assert_allclose(np.abs(truth[:12] @ axes), np.eye(12), atol=1e-2)
    distances = cdist(rows, rows[:530], "sqeuclidean")
    np.testing.assert_allclose(linear.squared_distances(rows, 530), distances, atol=1e-4)
    targets = rows[:, :3] + rng.normal(5, 1, (700, 3)).astype("f4")
    ridge = RidgeCV(rows.var(0).sum() * linear.RIDGE_STRENGTHS).fit(rows.astype(float), targets)
    np.testing.assert_allclose(
        linear.ridge_estimates(rows, targets, rows), ridge.predict(rows), atol=1e-2
    )


def test_qda_without_shrinkage_equals_scikit_learns(people):
    view, labels = View(people.embeddings[None, :, :9]), people.attributes["age"]
    task = view.task(np.arange(800), np.arange(800, 1200), labels, np.arange(1200), 0)
    plain = QuadraticDiscriminantAnalysis(priors=[1 / 3] * 3).fit(task.train, task.labels)
    assert np.mean(qda.predict(task, pooling=0, ridge=1e-6) == plain.predict(task.test)) > 0.99


def test_measures_by_hand():
    assert leakage.suppression(0.8, 0.6) == pytest.approx(0.25)
    assert leakage.pic(0.9, 0.7, 0.01, 0.015) == pytest.approx(2 - 0.5)
    assert leakage.pic(1.0, 0.7, 0.01, 0.015) is None


def test_balanced_accuracy_equals_scikit_learns():
    truth, guess = np.random.default_rng(0).choice(3, (2, 200), p=[0.7, 0.2, 0.1])
    expected = balanced_accuracy_score(truth, guess)
    assert leakage.balanced_mean(truth, truth == guess) == pytest.approx(expected)


def test_the_interval_counts_people_and_not_images():
    person = np.repeat(np.arange(400), 10)
    fold = (person, person % 2, person % 4 < 2)
    low, high = leakage.confidence_interval(np.random.default_rng(0), [fold])
    again = leakage.confidence_interval(np.random.default_rng(0), [fold] * 3)
    assert again == pytest.approx((low, high))  # more seeds are not more people
    assert (high - low) / 2 == pytest.approx(1.96 * 0.5 / np.sqrt(400), rel=0.12)


@given(
    seed=st.integers(0, 99),
    folds=st.integers(3, 6),
    protocol=st.sampled_from(["paper", "disjoint"]),
)
def test_roles_never_share_a_person(people, seed, folds, protocol):
    rng = np.random.default_rng(seed)
    fold_of = splits.assign_folds(rng, people, folds)
    roles = [splits.roles(rng, people, fold_of, fold, protocol) for fold in range(folds)]
    assert sorted(np.concatenate([split.test for split in roles])) == list(range(len(people)))
    method, held, attacker, test = (set(people.subjects[rows]) for rows in vars(roles[0]).values())
    assert not test & (method | held | attacker)
    assert not method & held
    assert len(held) == round(0.15 * len(method | held))
    assert attacker == method | held if protocol == "paper" else not attacker & (method | held)


def test_a_class_of_one_person_is_named(people):
    lonely = np.where(people.subjects == "0", "x", people.attributes["gender"])
    fold_of = splits.assign_folds(np.random.default_rng(0), people, 5)
    usable = splits.usable_labels(dataclasses.replace(people, attributes={"g": lonely}), [fold_of])
    assert set(usable.attributes["g"]) == {"", "female", "male"}
    assert "'x' of g is left out: it needs a person in each of 5 folds" in usable.notes[-1]
    alone = dataclasses.replace(people, attributes={"g": np.where(lonely == "x", "x", "y")})
    with pytest.raises(nfr_jax.InputError, match="two classes of 5 or more people"):
        splits.usable_labels(alone, [fold_of])
