"""The verbs that need a gallery and its model."""

import dataclasses

import numpy as np
from absl.flags import FlagValues

from nfr_jax.cli.usage import Reply
from nfr_jax.cli.verbs.embed import load_model, read
from nfr_jax.common.errors import InputError
from nfr_jax.common.text import printable
from nfr_jax.data.dataset import Dataset
from nfr_jax.gallery.decisions import Decision
from nfr_jax.gallery.gallery import Gallery
from nfr_jax.gallery.thresholds import Threshold
from nfr_jax.gallery.verifier import NO_MAJORITY


def enroll(flags: FlagValues) -> Reply:
    """Stores one template for each person in the input."""
    gallery, data = _gallery_and_faces(flags, need_subjects=not flags.subject)
    if not flags.subject and not data.has_identities:
        raise InputError("The input does not say who is who, so nobody can be enrolled from it.")
    if flags.subject and len(people := np.unique(data.subjects)) > 1:
        raise InputError(f"--subject names one person, but the input has {len(people)}.")
    done = gallery.enroll(
        data.embeddings,
        flags.subject or data.subjects,
        replace=flags.replace,
        skip_existing=getattr(flags, "skip-existing"),
        extractor=data.extractor,
    )
    left_out = [_name(data, row) for row in done.left_out]
    lines = [f"Left out {photo}: it disagrees with the person's others." for photo in left_out]
    lines += [f"Skipped {subject}: {NO_MAJORITY}." for subject in done.skipped]
    known = f" {len(done.existing):,} were enrolled already." if done.existing else ""
    lines.append("Enrolled {added:,} and replaced {replaced:,}.".format(**done) + known)
    passed_over = {"left_out": left_out, "skipped": done.skipped, "existing": len(done.existing)}
    return Reply(done | passed_over | _unused(data), "\n".join(map(printable, lines)))


def verify(flags: FlagValues) -> Reply:
    """Checks the input against one person."""
    gallery, data = _gallery_and_faces(flags)
    decision = gallery.verify(
        data.embeddings, flags.subject, fmr=_fmr(flags), extractor=data.extractor
    )
    worst = f" (the worst of {len(data)} faces)" if len(data) > 1 else ""
    text = _line(decision) + worst + _passed_over(sum(count for _, count in data.bystanders))
    return Reply(dataclasses.asdict(decision) | _unused(data), text, 0 if decision else 1)


def identify(flags: FlagValues) -> Reply:
    """Searches the gallery for each face in the input."""
    gallery, data = _gallery_and_faces(flags)
    answers = gallery.identify(
        data.embeddings, flags.top, fmr=_fmr(flags), extractor=data.extractor
    )
    results, lines, bystanders = [], [], dict(data.bystanders)
    for row, answer in enumerate(answers):
        name, who = _name(data, row), "nobody" if answer.subject is None else answer.subject
        results.append(
            {"probe": name} | vars(answer) | {"candidates": list(map(vars, answer.candidates))}
        )
        lines.append(printable(f"{name}: {who}") + _passed_over(bystanders.get(name, 0)))
        lines += [f"  {_line(candidate)}" for candidate in answer.candidates]
    return Reply({"results": results} | _unused(data), "\n".join(lines))


def rotate(flags: FlagValues) -> Reply:
    """Gives the gallery a new key."""
    Gallery(flags.gallery, load_model(flags)).rotate(flags.output)
    text = (
        f"{flags.gallery} now opens with {flags.output} alone. "
        f"Older backups, and other galleries, still need {flags.model}."
    )
    return Reply({"model": flags.output}, printable(text))


def _gallery_and_faces(flags: FlagValues, need_subjects: bool = False) -> tuple[Gallery, Dataset]:
    gallery = Gallery(flags.gallery, load_model(flags), cache=False)
    return gallery, read(flags, need_subjects, quality=True, made_by=gallery.model.extractor)


def _fmr(flags: FlagValues) -> float | None:
    return flags.fmr if flags["fmr"].present else None


def _name(data: Dataset, row: int) -> str:
    return f"row {row + 1}" if data.images is None else str(data.images[row])


def _unused(data: Dataset) -> dict[str, dict]:
    return {"failures": dict(data.failures), "bystanders": dict(data.bystanders)}


def _passed_over(faces: int) -> str:
    return f" ({faces} other face{'s were' if faces > 1 else ' was'} passed over)" if faces else ""


def _line(decision: Decision) -> str:
    threshold = Threshold(decision.threshold, decision.extrapolated)
    verdict = "match" if decision else "no match"
    return printable(
        f"{decision.subject}: {verdict}, score {decision.score:.4f}, threshold {threshold}"
    )
