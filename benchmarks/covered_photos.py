"""Draws masks and sunglasses on photos, and measures the FMR among those that pass the checks.

python -m benchmarks.covered_photos NAME PHOTOS EMBEDDINGS_FILE WEIGHTS YUNET_FILE [STEP]

The arguments are as for benchmarks.poor_photos. Each covering is drawn on every STEPth photo. The
results go to runs/docs/covered_NAME.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import nfr_jax
from benchmarks.coverings import COVERINGS, covered
from benchmarks.measure import save_rows
from benchmarks.poor_photos import accepted, fit_without
from nfr_jax.faces.decode import Photo
from nfr_jax.faces.search import find_face
from nfr_jax.faces.yunet import YuNet


def false_matches(verifier, embeddings, subjects):
    """(false matches, comparisons) of `verify`, with nobody else enrolled."""
    records = [verifier.enroll(*one) for one in zip(embeddings, subjects, strict=True)]
    pairs = np.argwhere(subjects[:, None] != subjects)
    found = [verifier.verify(embeddings[a], subjects[b], records[b]).match for a, b in pairs]
    return sum(found), len(found)


def outcomes(photos, embeddings_file, weights, yunet, step=1):
    paths, finder, step = sorted(Path(photos).glob("*/*.jpg")), YuNet(Path(yunet)), int(step)
    verifier = nfr_jax.Verifier(fit_without(embeddings_file, paths))
    faces = nfr_jax.FaceModel(weights, detector=yunet if weights.endswith(".onnx") else None)
    images = [Image.open(path).convert("RGB") for path in paths]
    marked = [(image, find_face(Photo(image), finder)[0].points) for image in images]
    people = [path.parent.name for path in paths]
    for kind in ("mask", "sunglasses"):
        drawn = [
            (covered(*marked[at], name), people[at])
            for number, name in enumerate(COVERINGS)
            for at in range(number % step, len(paths), step)
            if name.startswith(kind)
        ]
        passed = accepted(faces, *zip(*drawn, strict=True))
        counts = false_matches(verifier, *passed)
        yield {"kind": kind, "drawn": len(drawn), "passed": len(passed[1]), "counts": counts}


if __name__ == "__main__":
    save_rows(f"covered_{sys.argv[1]}", outcomes(*sys.argv[2:]))
