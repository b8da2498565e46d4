"""What sign patterns cost in `verify` and in search, against the same model without them."""

import tempfile
from pathlib import Path

import numpy as np

import nfr_jax
from benchmarks.measure import Result, seconds

PEOPLE, PROBES, LENGTH = 20_000, 256, 8192


def times(patterns, own, others, path):
    model = nfr_jax.fit_calibrated(own, "nfr_eq", rank=128, patterns=patterns, length=LENGTH)
    gallery, faces = nfr_jax.Gallery(path, model), others.embeddings
    gallery.enroll(faces[:2000], others.subjects[:2000])
    probes, references = model.probe(faces[:PROBES]), model.reference(faces)
    index = model.index(references)
    return (
        seconds(lambda: gallery.verify(faces[0], others.subjects[0]), 31),
        seconds(lambda: index.search(probes), 3),
    )


def run():
    people = nfr_jax.synthetic_people(PEOPLE + 1000, 2, width=256, noise=0.7)
    own, others = people.take(np.arange(2000)), people.take(np.arange(2000, len(people), 2))
    with tempfile.TemporaryDirectory() as folder:
        found = {
            count: times(count, own, others, Path(folder, str(count))) for count in (1, 16, 256)
        }
    for count in (16, 256):
        (verify, search), (plain_verify, plain_search) = found[count], found[1]
        rate = f"{PEOPLE * PROBES / search / 1e6:.0f} M/s"
        yield Result(f"verify, M={count}", verify, "M=1", plain_verify, 0.5)
        yield Result(
            f"search {PROBES} in {PEOPLE:,}, M={count}", search, "M=1", plain_search, None, rate
        )
