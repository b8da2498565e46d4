"""Embedding files against plain readers, which check nothing."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import Result, faces, seconds
from nfr_jax import read_embeddings
from nfr_jax.data.files.embeddings import write_embeddings


def compare(folder, count):
    data, npz, csv = faces(count), folder / "faces.npz", folder / "faces.csv"
    write_embeddings(npz, data)
    columns = {f"e{place}": column for place, column in enumerate(data.embeddings.T)}
    pyarrow.csv.write_csv(pa.table({"subject": data.subjects, **data.attributes, **columns}), csv)
    peers = {
        npz: ("numpy.load", lambda: dict(np.load(npz))),
        csv: ("pandas.read_csv", lambda: pd.read_csv(csv)),
    }
    for path, (name, peer) in peers.items():
        ours = seconds(lambda path=path: read_embeddings(path), 3)
        yield Result(f"read {count:,} rows of {path.suffix}", ours, name, seconds(peer, 3))


def run():
    with tempfile.TemporaryDirectory() as folder:
        for count in (2000, 200_000):
            yield from compare(Path(folder), count)
