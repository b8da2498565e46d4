"""The FMR on unseen people, at thresholds from few people, into runs/docs/thresholds_NAME.

python -m benchmarks.galleries FOLDER [NAME ...]

FOLDER is as for benchmarks.studies.
"""

import sys
from pathlib import Path

import numpy as np

import nfr_jax
from benchmarks.measure import FILES, save_rows
from nfr_jax import metrics
from nfr_jax.data.people import photo_counts, photo_numbers, sample_rows
from nfr_jax.enlargement.population import as_population
from nfr_jax.gallery.enrolment import People
from nfr_jax.gallery.thresholds import for_gallery

FMR, DRAWS = 1e-3, 10
# The face model, the method and its options. Fewer steps save time, and hide a little less.
CASES = {
    "edgeface": ("edgeface", "nfr_learned", {"steps": 100}),
    "dlib": ("dlib", "nfr_learned", {}),
}


def lfw(folder, face_model):
    """LFW, with at most ten photos of a person."""
    data = nfr_jax.read_embeddings(folder / FILES[face_model][0])
    return data.take(sample_rows(np.random.default_rng(0), data.subjects, len(data), 10))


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


def thresholds(folder, face_model, method, options):
    """Fits on a few people with several photos, and tests on everybody else."""
    data, population = lfw(folder, face_model), None
    if method == "nfr_learned":
        population = as_population(folder / FILES[face_model][1])
    repeated = np.unique(data.subjects[photo_counts(data.subjects) > 1])
    for people in (40, 150):
        draws = []
        for draw in range(DRAWS):
            chosen = np.random.default_rng([1, people, draw]).choice(repeated, people, False)
            own = data.take(mask := np.isin(data.subjects, chosen))
            model = nfr_jax.fit_calibrated(own, method, fmr=FMR, population=population, **options)
            draws.append(rates(model, data.take(~mask)) | {"patterns": model.options["patterns"]})
            print(method, people, draws[-1], file=sys.stderr, flush=True)
        yield {"people": people} | {name: [draw[name] for draw in draws] for name in draws[0]}


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        save_rows(f"thresholds_{name}", thresholds(Path(sys.argv[1]), *CASES[name]))
