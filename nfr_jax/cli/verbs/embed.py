"""Reading a verb's `--input`, and the `embed` verb."""

import sys

from absl.flags import FlagValues

from nfr_jax.cli.usage import Reply
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.file_or_folder import read_input
from nfr_jax.data.files.columns import parse_naming
from nfr_jax.data.files.embeddings import check_output, write_embeddings
from nfr_jax.text import printable


def read(
    flags: FlagValues,
    need_subjects: bool = True,
    cache: bool = False,
    quality: bool = False,
    made_by: str = "",
) -> Dataset:
    """The faces in `--input`. Failed photos, bystanders and notes are listed on stderr."""
    data = read_input(
        flags.input,
        flags.config.extractor,
        labels=flags.labels if "labels" in flags else None,
        columns=parse_naming(flags.columns),
        need_subjects=need_subjects,
        cache=cache,
        quality=quality,
        made_by=made_by,
    )
    lines = [f"No embedding for {image}: {reason}" for image, reason in data.failures]
    for image, count in data.bystanders:
        lines.append(
            f"In {image}, {count} other face{'s were' if count > 1 else ' was'} passed over."
        )
    for line in (*lines, *data.notes):
        print(printable(line), file=sys.stderr)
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
