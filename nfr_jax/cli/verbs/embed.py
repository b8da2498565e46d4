"""Reading a verb's `--input`, and the `embed` verb."""

import sys

from absl.flags import FlagValues

from nfr_jax.atomic import check_output
from nfr_jax.cli.usage import Reply
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.file_or_folder import read_input
from nfr_jax.data.files.embeddings import check_ending, is_embeddings_file, write_embeddings
from nfr_jax.data.selection import as_configured, parse_naming, read_or_group
from nfr_jax.text import printable


def read(
    flags: FlagValues,
    need_subjects: bool = True,
    cache: bool = False,
    quality: bool = False,
    made_by: str = "",
) -> Dataset:
    """The faces in `--input`. Failed photos, extra faces in photos and notes go to stderr."""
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
    return _announced(data)


def read_for_audit(flags: FlagValues, made_by: str = "") -> Dataset:
    """Like `read`, but a file needs no subjects. `data.identities` and `data.age_edges` apply."""
    if is_embeddings_file(flags.input):
        data = read_or_group(flags.input, flags.labels, parse_naming(flags.columns))
    else:
        data = read_input(
            flags.input,
            flags.config.extractor,
            labels=flags.labels,
            columns=parse_naming(flags.columns),
            made_by=made_by,
        )
    return _announced(as_configured(data, flags.config.data))


def embed(flags: FlagValues) -> Reply:
    """Embeds `--input`, and writes the embeddings file `--output`."""
    check_ending(flags.output)
    check_output(flags.output, flags.input, flags.labels)
    data = read(flags, cache=True)
    write_embeddings(flags.output, data)
    people = len(set(data.subjects.tolist()))
    whom = "people" if data.has_identities else "groups of look-alikes"
    return Reply(
        {"images": len(data), "subjects": people, "failures": dict(data.failures)}
        | {"bystanders": dict(data.bystanders), "has_identities": data.has_identities},
        f"Wrote {len(data):,} embeddings of {people:,} {whom} to {flags.output}; "
        f"{len(data.failures):,} images failed.",
    )


def _announced(data: Dataset) -> Dataset:
    lines = [f"No embedding for {image}: {reason}" for image, reason in data.failures]
    for image, count in data.bystanders:
        faces = f"{count} other faces were" if count > 1 else "1 other face was"
        lines.append(f"In {image}, {faces} passed over.")
    for line in (*lines, *data.notes):
        print(printable(line), file=sys.stderr)
    return data
