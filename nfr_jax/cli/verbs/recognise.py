"""The verbs that put faces and a gallery together."""

import dataclasses

import numpy as np
from absl.flags import FlagValues

from nfr_jax.cli.usage import Reply
from nfr_jax.cli.verbs.embed import read
from nfr_jax.errors import InputError
from nfr_jax.experiments.provenance import select_platform
from nfr_jax.gallery.gallery import Decision, Gallery
from nfr_jax.gallery.thresholds import Threshold
from nfr_jax.model.registry import load
from nfr_jax.text import printable


def enroll(flags: FlagValues) -> Reply:
    """Stores one template for each person in the input."""
    gallery, data = _gallery(flags), read(flags, need_subjects=not flags.subject)
    if flags.subject and len(people := np.unique(data.subjects)) > 1:
        raise InputError(f"--subject names one person, but the input has {len(people)}.")
    subjects = flags.subject or data.subjects
    counts = gallery.enroll(
        data.embeddings, subjects, replace=flags.replace, extractor=data.extractor
    )
    return Reply(
        counts | {"failures": dict(data.failures)},
        "Enrolled {added:,} and replaced {replaced:,}.".format(**counts),
    )


def verify(flags: FlagValues) -> Reply:
    """Checks the input against one person."""
    gallery, data = _gallery(flags), read(flags, need_subjects=False)
    decision = gallery.verify(data.embeddings, flags.subject, extractor=data.extractor)
    worst = f" (the worst of {len(data)} faces)" if len(data) > 1 else ""
    return Reply(dataclasses.asdict(decision), _line(decision) + worst, 0 if decision else 1)


def identify(flags: FlagValues) -> Reply:
    """Searches the gallery for each face in the input."""
    gallery, data = _gallery(flags), read(flags, need_subjects=False)
    answers = gallery.identify(data.embeddings, flags.top, extractor=data.extractor)
    names = [f"row {row + 1}" for row in range(len(data))] if data.images is None else data.images
    results, lines = [], []
    for name, answer in zip(map(str, names), answers, strict=True):
        results.append(
            {"probe": name} | vars(answer) | {"candidates": list(map(vars, answer.candidates))}
        )
        lines.append(printable(f"{name}: {'nobody' if answer.subject is None else answer.subject}"))
        lines += [f"  {_line(candidate)}" for candidate in answer.candidates]
    return Reply({"results": results, "failures": dict(data.failures)}, "\n".join(lines))


def _gallery(flags: FlagValues) -> Gallery:
    select_platform(flags.config.get("platform", ""))
    return Gallery(flags.gallery, load(flags.model))


def _line(decision: Decision) -> str:
    threshold = Threshold(decision.threshold, decision.extrapolated)
    verdict = "match" if decision else "no match"
    return printable(
        f"{decision.subject}: {verdict}, score {decision.score:.4f}, threshold {threshold}"
    )
