"""Reading a verb's `--input` and `--model`, and the `embed` verb."""

import sys
from typing import Any

from absl.flags import FlagValues

from nfr_jax.cli.usage import Reply
from nfr_jax.common.text import printable
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.file_or_folder import read_input
from nfr_jax.data.files.embeddings import check_ending, write_embeddings
from nfr_jax.data.selection import parse_naming


def read(flags: FlagValues, need_subjects: bool = True, **how: Any) -> Dataset:
    """The faces in `--input`. Failed photos, extra faces in photos and notes go to stderr."""
    one_person = "subject" in flags and flags.subject  # so file names are not people
    naming = {"subject": "@given"} if one_person else {}
    data = read_input(
        flags.input,
        flags.config.extractor,
        labels=flags.labels if "labels" in flags else None,
        columns={**naming, **parse_naming(flags.columns)},
        need_subjects=need_subjects,
        **how,
    )
    lines = [f"No embedding for {image}: {reason}" for image, reason in data.failures]
    for image, count in data.bystanders:
        faces = f"{count} other faces were" if count > 1 else "1 other face was"
        lines.append(f"In {image}, {faces} passed over.")
    for line in (f"Read {data}.", *lines, *data.notes):
        print(printable(line), file=sys.stderr)
    return data


def load_model(flags: FlagValues) -> Any:
    """Loads `--model` on the device of `config.platform`.

    If the model's method is not in the package, `config.method` must name it.
    """
    from nfr_jax.common.devices import select_platform  # `embed` starts without JAX
    from nfr_jax.model.registry import load, method_names

    select_platform(flags.config.get("platform", ""))
    method = flags.config.get("method", "")
    return load(flags.model, None if method in ("", *method_names()) else method)


def embed(flags: FlagValues) -> Reply:
    """Embeds `--input`, and writes the embeddings file `--output`."""
    check_ending(flags.output)
    data = read(flags, cache=True, quality=True, closer=False, keep_poor=True)
    write_embeddings(flags.output, data)
    people = len(set(data.subjects.tolist()))
    poor = 0 if data.faults is None else int(sum(data.faults != ""))
    marked = f" {poor:,} are marked as too poor for a gallery." if poor else ""
    whom = "people" if data.has_identities else "groups of look-alikes"
    return Reply(
        {"images": len(data), "subjects": people, "failures": dict(data.failures)}
        | {
            "bystanders": dict(data.bystanders),
            "has_identities": data.has_identities,
            "poor": poor,
        },
        f"Wrote {len(data):,} embeddings of {people:,} {whom} to {flags.output}; "
        f"{len(data.failures):,} images failed.{marked}",
    )
