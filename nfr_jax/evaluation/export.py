"""Comparison scores in the formats of bob and pyeer."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nfr_jax.common.atomic import PathLike, atomic_write
from nfr_jax.common.errors import InputError, unknown
from nfr_jax.common.parallel import spans
from nfr_jax.common.text import spreadsheet_text
from nfr_jax.data.dataset import Dataset
from nfr_jax.model.base import Model
from nfr_jax.model.randomness import Key, substream

FORMATS = ("bob", "bob-csv", "pyeer")
MAX_IMAGES = 30_000  # 900 million lines


def export_scores(
    model: Model, data: Dataset, output: PathLike, format: str = "bob", key: Key = None
) -> list[Path]:
    """Writes the score of every ordered pair of images, and returns the files.

    Args:
        model: makes and compares the templates.
        data: the faces.
        output: a file; for pyeer, a folder for `genuine.txt` and `impostor.txt`.
        format: `bob` (two columns, for bob.measure), `bob-csv` (for bob.bio) or `pyeer`.
        key: makes the references repeatable.
    """
    if format not in FORMATS:
        raise unknown("score format", format, FORMATS)
    if not 2 <= len(data) <= MAX_IMAGES:
        raise InputError(f"Scores are exported for 2 to {MAX_IMAGES:,} images, not {len(data):,}.")
    references = model.reference(data.embeddings, key)
    probes = model.probe(data.embeddings, substream(key, 2))
    person = np.unique(data.subjects, return_inverse=True)[1]

    def pairs() -> Iterator[tuple[np.ndarray, ...]]:
        for rows in spans(len(data), max(1, (1 << 21) // len(data))):
            probe, reference = np.nonzero(np.arange(len(data))[rows, None] != np.arange(len(data)))
            scores = model.scores(probes[rows], references)[probe, reference]
            probe += rows.start
            yield probe, reference, person[probe] == person[reference], scores

    path = Path(output)
    if format == "pyeer":
        paths = [path / "genuine.txt", path / "impostor.txt"]
        for file, wanted in zip(paths, (True, False), strict=True):
            _write(file, ({"score": scores[same == wanted]} for _, _, same, scores in pairs()))
        return paths
    if format == "bob":
        _write(path, ({"label": 2 * same - 1, "score": scores} for _, _, same, scores in pairs()))
        return [path]
    images = np.arange(len(data)).astype(str) if data.images is None else data.images
    names, keys = (
        pa.array(map(spreadsheet_text, text.tolist())) for text in (data.subjects, images)
    )
    columns = (
        {
            "bio_ref_subject_id": names.take(reference),
            "probe_subject_id": names.take(probe),
            "probe_template_id": probe,
            "probe_key": keys.take(probe),
            "score": scores,
        }
        for probe, reference, _, scores in pairs()
    )
    _write(path, columns, header=True)
    return [path]


def _write(path: Path, blocks: Iterator[dict], header: bool = False) -> None:
    with atomic_write(path) as file:
        for number, block in enumerate(blocks):
            options = pyarrow.csv.WriteOptions(
                include_header=header and not number, delimiter="," if header else " "
            )
            pyarrow.csv.write_csv(pa.table(block), file, options)
