"""The FMR within each demographic group, in galleries where the group is a minority.

python -m benchmarks.groups FOLDER [FACE_MODEL ...]

FOLDER is as for benchmarks.studies. Each model is fitted on half of LFW, and the other half fills
the gallery. Half of the public faces are the population, and the groups come from the other half.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np

import nfr_jax
from benchmarks.galleries import enrolled_and_probes, lfw
from benchmarks.measure import FILES, save_rows
from nfr_jax.data.people import photo_numbers, repeated
from nfr_jax.gallery.cohort import Cohort
from nfr_jax.gallery.enrolment import People

SIZE, MINORITIES = 500, (100, 10, 1)
AGES = np.array(["0-4", "5-12", "13-24", "25-49", "50-64", "65 and over"])


def groups(name, faces):
    """Each group's faces, one per look-alike, so that no pair is likely to be one person."""
    faces = faces.take(photo_numbers(faces.subjects) == 0)
    faces = faces.take(np.random.default_rng(0).permutation(len(faces)))
    age, gender, race = (faces.attributes[key] for key in ("age", "gender", "race"))
    if name == "utkface":
        age = AGES[np.searchsorted([5, 13, 25, 50, 65], age.astype(float), "right")]
    for labels in ("age " + age, gender + ", " + race):
        for group in np.unique(labels):
            if np.sum(labels == group) >= 130:
                yield f"{name}: {group}", faces.embeddings[labels == group][:800]


def thresholds(verifier, faces, subjects, names, references):
    """What `verify` applies to each face, claiming its row of `subjects`, among these people."""
    cohort = Cohort.of(verifier.model, {}).joined(names, references)
    found = verifier._thresholds(faces, verifier.model.probe(faces), subjects, cohort, 1, None)
    return np.array([one.value for one in found])


def in_a_group(verifier, faces, crowd):
    """`crowd` has the faces of 500 others. Errors are counted on up to 300 possible claims."""
    model, count = verifier.model, max(100, min(300, len(faces) // 2))
    (members, probes), names = np.split(faces, [count]), np.arange(SIZE).astype(str)
    references, others = model.reference(members), model.reference(crowd)
    scores = model.scores(model.probe(probes), references)
    row = {"pairs": scores.size, "fixed": np.mean(scores >= verifier.threshold().value)}
    for size in MINORITIES:
        among = np.vstack([references[:size], others[size:]])
        limits = thresholds(verifier, probes, names[:1].repeat(len(probes)), names, among)
        row[str(size)] = np.mean(scores >= limits[:, None])
    pairs = faces[: min(len(faces), 400) // 2 * 2].reshape(-1, 2, faces.shape[1])
    with tempfile.TemporaryDirectory() as folder:
        gallery = nfr_jax.Gallery(Path(folder, "gallery"), model)
        gallery.enroll(np.vstack([members[:100], crowd[100:]]), names)
        row["named"] = np.mean([one.subject is not None for one in gallery.identify(probes, 1)])
        row["merged"] = merged(gallery, probes[: min(len(probes), 200) // 2 * 2])
    row["merged_alone"] = np.mean([merges(verifier, pair) for pair in pairs[:60]])
    return {key: float(value) for key, value in row.items()}


def merged(gallery, faces):
    """The share of pairs of these people who are enrolled as one, in one call."""
    with contextlib.suppress(nfr_jax.InputError):  # nobody was enrolled
        names = "pair " + (np.arange(len(faces)) // 2).astype(str)
        return gallery.enroll(faces, names)["added"] / (len(faces) // 2)
    return 0


def merges(verifier, pair):
    with contextlib.suppress(nfr_jax.InputError):
        return bool(verifier.enroll(pair, "pair"))
    return False


def on_lfw(verifier, data):
    """People with several photos enrol from all but one, which probes."""
    model, (enrolled, probes) = verifier.model, enrolled_and_probes(data)
    batches = zip(*People.of(enrolled.subjects).templates(model, enrolled.embeddings), strict=True)
    names, references = map(np.concatenate, batches)
    mated = probes.take(known := np.isin(probes.subjects, names))
    own = references[np.searchsorted(names, mated.subjects)]
    scores = model.paired_scores(model.probe(mated.embeddings), own)
    misses = {"fixed": scores < verifier.threshold().value}
    for size in (30, SIZE):
        among = names[:size], references[:size]
        misses[str(size)] = scores < thresholds(verifier, mated.embeddings, mated.subjects, *among)
    classes = {"everybody": np.ones(len(mated), bool)} | {
        group: labels == group
        for labels in (mated.attributes["gender"], mated.attributes["race"])
        for group in np.unique(labels[labels != ""]).tolist()
    }
    with tempfile.TemporaryDirectory() as folder:
        gallery = nfr_jax.Gallery(Path(folder, "all"), model)
        skipped = gallery.enroll(data.embeddings, data.subjects).skipped
        gallery = nfr_jax.Gallery(Path(folder, "some"), model)
        gallery.enroll(enrolled.embeddings, enrolled.subjects)
        answers = np.array([one.subject or "" for one in gallery.identify(probes.embeddings, 1)])
    return {
        "fnmr": {
            group: {"people": int(rows.sum())} | {k: v[rows].mean() for k, v in misses.items()}
            for group, rows in classes.items()
        },
        "skipped": len(skipped) / len(np.unique(data.subjects[repeated(data.subjects)])),
        "fpir": np.mean(answers[~known] != ""),
        "fnir": np.mean(answers[known] != mated.subjects),
    }


def measured(folder, face_model):
    own, others = nfr_jax.split(lfw(folder, face_model), (1, 1), seed=1)
    crowd = others.embeddings[photo_numbers(others.subjects) == 0][::5][:SIZE]
    public = {n.split("_")[0]: nfr_jax.read_embeddings(folder / n) for n in FILES[face_model][1:]}
    population, public[first] = nfr_jax.split(public[first := next(iter(public))], (1, 1))
    for method, given in (("nfr_eq", None), ("nfr_learned", population)):
        verifier = nfr_jax.Verifier(nfr_jax.fit_calibrated(own, method, population=given))
        found = {
            group: in_a_group(verifier, faces, crowd)
            for source in public.items()
            for group, faces in groups(*source)
        }
        yield {"method": method, "groups": found} | on_lfw(verifier, others)


if __name__ == "__main__":
    for name in sys.argv[2:] or FILES:
        save_rows(f"groups_{name}", measured(Path(sys.argv[1]), name))
