"""Reading a verb's `--input`, and the `embed` verb."""

import sys

from absl.flags import FlagValues

from nfr_jax.cli.usage import Reply
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.file_or_folder import read_input
from nfr_jax.data.files.embeddings import check_output, write_embeddings
from nfr_jax.text import printable


def read(flags: FlagValues, need_subjects: bool = True, cache: bool = False) -> Dataset:
    """The faces in `--input`. Each photo that fails is listed with its reason."""
    labels = flags.labels if "labels" in flags else ""
    data = read_input(
        flags.input,
        flags.config.extractor,
        labels=labels or None,
        need_subjects=need_subjects,
        cache=cache,
    )
    for image, reason in data.failures:
        print(printable(f"No embedding for {image}: {reason}"), file=sys.stderr)
    return data


def embed(flags: FlagValues) -> Reply:
    """Writes the file that `read_embeddings` reads."""
    check_output(flags.output)
    data = read(flags, cache=True)
    write_embeddings(flags.output, data)
    people = len(set(data.subjects.tolist()))
    return Reply(
        {"images": len(data), "subjects": people, "failures": dict(data.failures)},
        f"Wrote {len(data):,} embeddings of {people:,} people to {flags.output}; "
        f"{len(data.failures):,} images failed.",
    )
