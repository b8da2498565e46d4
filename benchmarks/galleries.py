"""Error rates of galleries of real faces, into runs/docs/NAME/results.json.

python -m benchmarks.galleries FOLDER [thresholds] [deployed]

FOLDER is as for benchmarks.studies. UTKFace is the population, since the shipped one has seen LFW.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import nfr_jax
from benchmarks.measure import save_rows
from nfr_jax import metrics
from nfr_jax.core.vectors import unit
from nfr_jax.data.people import photo_counts, photo_numbers, sample_rows
from nfr_jax.enlargement.population import as_population
from nfr_jax.gallery.enrolment import People
from nfr_jax.gallery.thresholds import for_gallery

FMR = 1e-3
DRAWS, HALVINGS = 10, 3


def fit(data, method, population):
    given = population if method == "nfr_learned" else None
    return nfr_jax.fit_calibrated(data, method, fmr=FMR, population=given)


def enrolled_and_probes(data):
    """People with several photos enrol from all but one. That photo and the strangers probe."""
    first = photo_numbers(data.subjects) == 0
    return data.take(~first), data.take(first)


def rates(model, data):
    """At the model's threshold, and the FNMR at a threshold that knows the test scores."""
    enrolled, probes = enrolled_and_probes(data)
    batches = zip(*People.of(enrolled.subjects).templates(model, enrolled.embeddings), strict=True)
    names, references = map(np.concatenate, batches)
    counts = model.index(references).histograms(
        model.probe(probes.embeddings), probes.subjects, names
    )
    sides = dict(
        zip(("genuine", "impostor"), map(metrics.Scores.of_histogram, counts), strict=True)
    )
    _, fmr, fnmr = metrics.rates(**sides, threshold=for_gallery(model.calibration).value)
    return {
        "fmr": float(fmr),
        "fnmr": float(fnmr),
        "best_fnmr": metrics.fnmr_at_fmr(**sides, fmr=FMR),
    }


def thresholds(data, population):
    """Fits on a few people with several photos, and tests on everybody else."""
    repeated = np.unique(data.subjects[photo_counts(data.subjects) > 1])
    for method in ("nfr_learned", "nfr_eq"):
        for people in (40, 150):
            draws = []
            for draw in range(DRAWS):
                chosen = np.random.default_rng([1, people, draw]).choice(repeated, people, False)
                own = np.isin(data.subjects, chosen)
                model = fit(data.take(own), method, population)
                draws.append(rates(model, data.take(~own)))
                draws[-1]["own_fmr"] = rates(model, data.take(own))["fmr"]
                print(method, people, draws[-1], file=sys.stderr, flush=True)
            yield {"method": method, "people": people} | by_draw(draws)


def halving(data, population, method, seed, folder):
    """Fits on half the people, and runs a gallery of the other half."""
    people = np.random.default_rng(seed).permutation(np.unique(data.subjects))
    fitted = np.isin(data.subjects, people[::2])
    enrolled, probes = enrolled_and_probes(data.take(~fitted))
    if method == "none":
        names = np.unique(enrolled.subjects)
        means = [unit(enrolled.embeddings[enrolled.subjects == name]).mean(0) for name in names]
        scores = unit(probes.embeddings) @ unit(np.array(means)).T
        own = probes.subjects[:, None] == names
        one = metrics.fmr_threshold(impostor=scores[~own], fmr=FMR)
        many = metrics.fmr_threshold(impostor=scores[~own.any(1)].max(1), fmr=FMR)
    else:
        model = fit(data.take(fitted), method, population)
        gallery = nfr_jax.Gallery(Path(folder, f"{method}{seed}"), model)
        gallery.enroll(enrolled.embeddings, enrolled.subjects)
        answers = gallery.identify(probes.embeddings, top=len(people))
        scores = np.array([[one.score for one in answer.candidates] for answer in answers])
        names = np.array([[one.subject for one in answer.candidates] for answer in answers])
        own = probes.subjects[:, None] == names
        one, many = gallery.threshold().value, answers[0].threshold
    mated, first = own.any(1), own[np.arange(len(own)), scores.argmax(1)]
    return {
        "enrolled": scores.shape[1],
        "fmr": np.mean(scores[~own] >= one),
        "fnmr": np.mean(scores[own] < one),
        "rank1": first[mated].mean(),
        "fpir": np.mean(scores[~mated].max(1) >= many),
        "fnir": 1 - np.mean(first[mated] & (scores[own] >= many)),
    }


def deployed(data, population):
    with tempfile.TemporaryDirectory() as folder:
        for method in ("none", "nfr_learned", "nfr_eq"):
            draws = [halving(data, population, method, seed, folder) for seed in range(HALVINGS)]
            yield {"method": method} | by_draw(draws)


def by_draw(draws):
    return {name: [float(draw[name]) for draw in draws] for name in draws[0]}


def main(folder, names):
    data = nfr_jax.read_embeddings(folder / "lfw_dlib128.npz")
    data = data.take(sample_rows(np.random.default_rng(0), data.subjects, len(data), 10))
    population = as_population(folder / "utkface_dlib128.npz")
    for measure in (thresholds, deployed):
        if measure.__name__ in names or not names:
            save_rows(measure.__name__, measure(data, population))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
