"""The paper's four attackers against BayesSearchCV run straight on the templates.

Both tune for 12 trials over 3 person-disjoint inner folds of a balanced sample, over the same
ranges, and then learn from all of the attacker's rows.
"""

import dataclasses
import warnings

import jax
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC
from skopt import BayesSearchCV
from skopt.utils import cook_estimator, dimensions_aslist

import nfr_jax
from benchmarks.measure import LENGTH, Result, faces, timed
from nfr_jax.common.parallel import cores
from nfr_jax.evaluation.attack_stage import attack
from nfr_jax.evaluation.attackers._bagging import bags
from nfr_jax.evaluation.evidence import Evidence
from nfr_jax.experiments.config import default_config

LOG = "log-uniform"
PEERS = {
    "rf": (
        RandomForestClassifier(class_weight="balanced", random_state=0),
        {"min_samples_leaf": (1, 30, LOG), "max_features": (19, 128, LOG)},
    ),
    "svm": (SVC(class_weight="balanced"), {"C": (0.1, 300.0, LOG), "gamma": (0.02, 5.0, LOG)}),
    "knn": (
        KNeighborsClassifier(),
        {"n_neighbors": (3, 300, LOG), "weights": ["uniform", "distance"]},
    ),
    "logreg": (
        LogisticRegression(class_weight="balanced", max_iter=200),
        {"alpha": (1e-3, 100.0, LOG)},
    ),
}


def peer(templates, labels, subjects, known, settings):
    rows = templates.astype(np.float32)
    rows = normalize(StandardScaler().fit(rows[:known]).transform(rows))
    sample, found = bags(0, labels[:known], settings.sample)[0], {}
    for name, (estimator, space) in PEERS.items():
        # Its default surrogate, which it fails to build by itself under scikit-learn 1.10.
        surrogate = cook_estimator("GP", dimensions_aslist(space), random_state=0)
        search = BayesSearchCV(
            estimator,
            space,
            optimizer_kwargs={"base_estimator": surrogate},
            n_iter=settings.trials,
            cv=StratifiedGroupKFold(settings.inner_folds),
            scoring="balanced_accuracy",
            refit=False,
            n_jobs=cores(),
            random_state=0,
        ).fit(rows[sample], labels[sample], groups=subjects[sample])
        estimator.set_params(**search.best_params_).fit(rows[:known], labels[:known])
        found[name] = balanced_accuracy_score(labels[known:], estimator.predict(rows[known:]))
    return found


def compare(known):
    train, data = faces(256, 4), faces(known // 2 + 1000, 2, seed=1)
    model = nfr_jax.fit(train.embeddings, train.subjects, "nfr", 0, length=LENGTH, epochs=10)
    templates, labels = (
        model.reference(data.embeddings, jax.random.key(0)),
        data.attributes["gender"],
    )
    data, settings = (
        dataclasses.replace(data, attributes={"gender": labels}),
        default_config().attack,
    )
    ours, outcomes = timed(lambda: attack(0, Evidence(templates, known), data, settings)["gender"])
    with warnings.catch_warnings(action="ignore"):
        theirs, found = timed(lambda: peer(templates, labels, data.subjects, known, settings))
    gaps = (f"{name} {100 * (outcomes[name].score - found[name]):+.1f}" for name in PEERS)
    note = f"accuracy, points above the peer: {', '.join(gaps)}"
    return Result(f"attack {known:,} templates", ours, "BayesSearchCV", theirs, 5, note)


def run():
    yield compare(600)
    yield compare(3000)
