"""What the docs report on real faces beside the studies: small training sets, and the gallery.

python -m benchmarks.faces EMBEDDINGS_FILE
"""

import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from tabulate import tabulate

import nfr_jax
from nfr_jax import metrics
from nfr_jax.core.vectors import unit
from nfr_jax.data.people import photo_counts, photo_numbers
from nfr_jax.data.selection import load_dataset
from nfr_jax.evaluation import splits
from nfr_jax.evaluation.attack_stage import attack
from nfr_jax.evaluation.evidence import InformedEvidence
from nfr_jax.evaluation.verification import all_scores, pair_scores
from nfr_jax.experiments.config import default_config
from nfr_jax.report.parts import percent, spread

FMR = 1e-3


def small_sets(data, settings):
    """Five folds, with the method's people cut down. The attackers keep all of theirs."""
    rng = np.random.default_rng(0)
    place, photos = photo_numbers(data.subjects), photo_counts(data.subjects)
    fold_of, key = splits.assign_folds(rng, data, 5), jax.random.key(0)
    roles = [splits.split(rng, data, fold_of, fold, "disjoint") for fold in range(5)]
    settings.attackers = ("axes_qda", "axes_svm", "reconstruction_qda", "scores")
    for people in (50, 200, 1000):
        for method in ("nfr_eq", "nfr_eq_strict"):
            eers, outcomes = [], []
            for fold, split in enumerate(roles):
                rows = split.method
                if people == 50:
                    rows = rows[(photos[rows] >= 3) & (place[rows] < 4)]
                chosen = np.random.default_rng(fold).permutation(np.unique(data.subjects[rows]))
                train = data.take(rows[np.isin(data.subjects[rows], chosen[:people])])
                model = nfr_jax.fit(train.embeddings, train.subjects, method, fold)
                test, exposed = data.take(split.test), data.take(np.r_[split.attacker, split.test])
                eers.append(metrics.eer(**pair_scores(all_scores(key, model, test), test.subjects)))
                evidence = InformedEvidence(key, model, exposed.embeddings, len(split.attacker))
                outcomes.append(attack(0, evidence, exposed, settings, *outcomes[:1]))
            best = (
                max(np.mean([fold[name][one]["accuracy"] for fold in outcomes]) for one in found)
                for name, found in outcomes[0].items()
            )
            yield [people, method, percent(np.mean(eers), 2), *map(percent, best)]


def deployed(data, method, seed, folder):
    """Fits on half the people. Of the rest, those with several photos enrol from all but one."""
    people = np.random.default_rng(seed).permutation(np.unique(data.subjects))
    fitted = np.isin(data.subjects, people[::2])
    train, unseen = data.take(fitted), data.take(~fitted)
    place = photo_numbers(unseen.subjects)
    enrolled, probes = unseen.take(place > 0), unseen.take(place == 0)
    if method == "none":
        names = np.unique(enrolled.subjects)
        means = [unit(enrolled.embeddings[enrolled.subjects == name]).mean(0) for name in names]
        scores = unit(probes.embeddings) @ unit(np.array(means)).T
        own = probes.subjects[:, None] == names
        one = metrics.fmr_threshold(impostor=scores[~own], fmr=FMR)
        many = metrics.fmr_threshold(impostor=scores[~own.any(1)].max(1), fmr=FMR)
    else:
        model = nfr_jax.fit_calibrated(train, method, fmr=FMR)
        gallery = nfr_jax.Gallery(Path(folder, f"{method}{seed}"), model)
        gallery.enroll(enrolled.embeddings, enrolled.subjects)
        answers = gallery.identify(probes.embeddings, top=len(people))
        ranked = [answer.candidates for answer in answers]
        scores = np.array([[candidate.score for candidate in row] for row in ranked])
        own = probes.subjects[:, None] == [
            [candidate.subject for candidate in row] for row in ranked
        ]
        one, many = gallery.threshold().value, answers[0].threshold
    mated, first = own.any(1), own[np.arange(len(own)), scores.argmax(1)]
    return {
        "enrolled": scores.shape[1],
        "FMR": np.mean(scores[~own] >= one),
        "FNMR": np.mean(scores[own] < one),
        "Rank 1": first[mated].mean(),
        "FPIR": np.mean(scores[~mated].max(1) >= many),
        "FNIR": 1 - np.mean(first[mated] & (scores[own] >= many)),
    }


def galleries(data):
    with tempfile.TemporaryDirectory() as folder:
        for method in ("none", "nfr_eq", "nfr_eq_strict", "nfr"):
            runs = [deployed(data, method, seed, folder) for seed in range(5)]
            values = {name: [run[name] for run in runs] for name in runs[0]}
            yield {
                "Method": method,
                "Enrolled": round(np.mean(values.pop("enrolled"))),
                "FMR range": f"{min(values['FMR']):.3%} to {max(values['FMR']):.3%}",
            } | {name: spread(rates, 3 if name == "FMR" else 1) for name, rates in values.items()}


if __name__ == "__main__":
    config = default_config()
    config.data.path = sys.argv[1]
    faces = load_dataset(config)
    print(tabulate(galleries(faces), "keys", "github"), end="\n\n", flush=True)
    header = ["People", "Method", "EER", *faces.attributes]
    print(tabulate(small_sets(faces, config.attack), header, "github"))
