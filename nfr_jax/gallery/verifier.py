"""Enrol, verify and identify (sections 3.1 and 3.2), wherever the templates are stored."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import spans
from nfr_jax.common.text import plain_subject
from nfr_jax.data.dataset import as_embeddings
from nfr_jax.gallery import sealing, thresholds
from nfr_jax.gallery.agreement import AGREEMENT_FMR, agreeing
from nfr_jax.gallery.cohort import MAX_PEOPLE, Cohort
from nfr_jax.gallery.crowding import Crowding
from nfr_jax.gallery.decisions import Decision, Identification
from nfr_jax.gallery.enrolment import People
from nfr_jax.gallery.screening import OTHERS, Screen
from nfr_jax.gallery.search import Block, search
from nfr_jax.gallery.thresholds import Threshold
from nfr_jax.metrics import fmr_of_one
from nfr_jax.model.base import Model
from nfr_jax.model.model_file import fingerprint
from nfr_jax.model.negative import NegativeModel, require
from nfr_jax.model.profile import check_extractor

NO_MAJORITY = "the photos show different people, with no clear majority"

Records = Mapping[str, bytes]  # by subject


class Verifier:
    """A gallery's checks, thresholds and sealing, for records that you store yourself.

    A record is one person's template, sealed to their name. Threads may share a verifier.

    Its methods take these keywords:
        others: other people's records, by subject. With them the threshold rises for a face that
            resembles many of them. Give a few hundred: at most 1,024 are used.
        fmr: overrides the false match rate that the model was fitted for.
        extractor: the face model's name, as in `Dataset.extractor`. It must equal the model's.
    """

    def __init__(self, model: Model) -> None:
        self.model: NegativeModel = require(model, 1, "A gallery")
        self.key = sealing.ModelKey.of(model)
        self._seal = sealing.RecordSeal(self.key)
        self._cached_cohort = functools.lru_cache(1)(self._opened)

    def enroll(
        self,
        embeddings: ArrayLike,
        subject: str,
        *,
        others: Records | None = None,
        extractor: str = "",
    ) -> bytes:
        """The record of one person. A photo that does not match their others is left out."""
        faces = self.faces(embeddings, extractor)
        people = People.named(str(subject), len(faces))
        kept = people.keep(self.admitted(faces, people, self._cohort(others)))
        if not len(kept.names):
            raise disagreement(people)
        ((_, template),) = kept.templates(self.model, faces)
        return self._seal.close(kept.names.item(), self.model.layout.pack(template).tobytes())

    def verify(
        self,
        embeddings: ArrayLike,
        subject: str,
        record: bytes,
        *,
        others: Records | None = None,
        fmr: float | None = None,
        extractor: str = "",
    ) -> Decision:
        """Whether the face is `subject`, whose `record` this is. Several faces must all match."""
        faces, claimed = self.faces(embeddings, extractor), self._opened([(subject, record)])
        return self.decided(faces, claimed, self._cohort(others), fmr)

    def identify(
        self,
        embeddings: ArrayLike,
        records: Records,
        top: int = 5,
        *,
        fmr: float | None = None,
        extractor: str = "",
    ) -> list[Identification]:
        """One `Identification` per face, with its `top` candidates among `records`.

        The threshold rises with their number, so that `fmr` holds for the search as a whole.
        """
        faces, cohort = self.faces(embeddings, extractor), self._cohort(records)
        everybody = cohort if len(records) <= MAX_PEOPLE else self._opened(records.items())
        block = everybody.names.tolist(), everybody.index
        return self.searched(faces, lambda: [block], cohort, top, fmr)

    def threshold(self, size: int = 1, *, fmr: float | None = None) -> Threshold:
        """The lowest threshold that a face gets in a search of `size` people; 1 is verification."""
        if not self.model.calibration:
            raise InputError(
                "This model has no thresholds. Fit it with `nfr fit` or fit_calibrated."
            )
        if fmr is not None:
            thresholds.check_fmr(fmr)
        return thresholds.for_gallery(self.model.calibration, size, fmr)

    def rotated(self, secret: str = "") -> "Verifier":
        """A verifier with a new key. Save its `model` before you store any record of it."""
        extras = self.model.extras._replace(secret=secret or sealing.next_secret(self.key))
        return type(self)(dataclasses.replace(self.model, extras=extras))

    def reseal(self, subject: str, record: bytes, old: "Verifier") -> bytes:
        """A record of `old`, which this verifier was rotated from, under this verifier's key.

        A record that already has this key is returned as it is, so a stopped job can start again.
        """
        if self._fingerprint != old._fingerprint:
            raise InputError("Records move only to a rotation of their own model.", "wrong_model")
        name, source = plain_subject(str(subject)), self if self._seal.made(record) else old
        template = source._seal.open(name, record)
        return bytes(record) if source is self else self._seal.close(name, template)

    # The rules themselves, on templates that are unsealed. `Gallery` applies them too.

    def faces(self, embeddings: ArrayLike, extractor: str) -> np.ndarray:
        """Checked rows of the model's face model."""
        faces = as_embeddings(embeddings, self.model.width)
        check_extractor(self.model, extractor)
        if not len(faces):
            raise InputError("There are no embeddings.")
        self._screen.check_rows(faces)
        return faces

    def admitted(self, faces: np.ndarray, people: People, enrolled: Cohort) -> np.ndarray:
        """A mask over `people.rows` of the photos to enrol. It refuses another face model's."""
        firsts = people.rows[people.starts]
        self._screen.check_directions(faces[firsts[:: len(firsts) // 2048 + 1]])
        if not self.model.calibration:  # such a model accepts nobody
            return np.ones(len(people.rows), bool)

        def with_newcomers(most: int, cohort: Cohort) -> tuple[np.ndarray, Cohort]:
            some = slice(None, None, -(-len(firsts) // most))
            sample = faces[firsts[some]]
            return sample, cohort.joined(people.names[some], self.model.reference(sample))

        latest = Cohort(self.model, enrolled.names[:OTHERS], enrolled.packed[:OTHERS])
        sample, few = with_newcomers(2 * OTHERS, latest)
        scores = few.scores(self.model.probe(sample))
        np.fill_diagonal(scores[:, : len(sample)], 1)  # each face against its own reference
        self._screen.check_newcomers(scores)
        if people.sizes.max() == 1:
            return np.ones(len(people.rows), bool)
        cohort, least = with_newcomers(MAX_PEOPLE, enrolled)[1], self.threshold(fmr=AGREEMENT_FMR)

        def cuts(rows: np.ndarray, probes: np.ndarray, subjects: np.ndarray) -> np.ndarray:
            others = cohort.against_others(cohort.scores(probes), subjects)
            return np.minimum(least.value + self._crowding.rises(rows, others, AGREEMENT_FMR), 1)

        return agreeing(self.model, faces, people, cuts)

    def decided(
        self, faces: np.ndarray, claimed: Cohort, cohort: Cohort, fmr: float | None
    ) -> Decision:
        """The decision on the one `claimed` person, for the face that matches them least."""
        probes, (name,) = self.model.probe(faces), claimed.names
        limits = self._thresholds(faces, probes, np.array([name] * len(faces)), cohort, 1, fmr)
        decisions = map(functools.partial(_decide, name), claimed.scores(probes)[:, 0], limits)
        return min(decisions, key=lambda decision: decision.score - decision.threshold)

    def searched(
        self,
        faces: np.ndarray,
        blocks: Callable[[], Iterable[Block]],
        cohort: Cohort,
        top: int,
        fmr: float | None,
    ) -> list[Identification]:
        """Each face's `top` candidates among the people that `blocks()` yields."""
        answers = []
        for rows in spans(len(faces), 8192):
            probes = self.model.probe(faces[rows])
            subjects, scores, positions = search(blocks(), probes, top)
            names = [[subjects[at] for at in row] for row in positions.tolist()]
            best = np.array([row[0] if row else "" for row in names])
            limits = self._thresholds(faces[rows], probes, best, cohort, len(subjects), fmr)
            for found, row, limit in zip(names, scores, limits, strict=True):
                ranked = tuple(map(_decide, found, row, itertools.repeat(limit)))
                named = ranked[0].subject if ranked and ranked[0].match else None
                answers.append(Identification(named, limit.value, limit.extrapolated, ranked))
        return answers

    def _thresholds(
        self,
        faces: np.ndarray,
        probes: np.ndarray,
        subjects: np.ndarray,
        cohort: Cohort,
        size: int,
        fmr: float | None,
    ) -> list[Threshold]:
        """Each face's threshold for being taken as its row of `subjects`."""
        least, scores = self.threshold(size, fmr=fmr), cohort.scores(probes)
        self._screen.check_probes(scores)
        each = fmr_of_one(fmr or self.model.calibration["fmr"], max(size, 1))
        rises = self._crowding.rises(faces, cohort.against_others(scores, subjects), each)
        # Scores are multiples of 1 / L, so a smaller rise would only be noise in the output.
        steps = np.floor(rises * self.model.layout.length) / self.model.layout.length
        values = np.maximum(np.minimum(least.value + steps, 1), least.value)
        return [Threshold(value, least.extrapolated) for value in values.tolist()]

    def _cohort(self, records: Records | None) -> Cohort:
        step = -(-len(records or ()) // MAX_PEOPLE) or 1
        chosen = itertools.islice((records or {}).items(), 0, None, step)
        return self._cached_cohort(tuple((name, sealing.as_bytes(one)) for name, one in chosen))

    def _opened(self, records: Iterable[tuple[str, bytes]]) -> Cohort:
        named = ((plain_subject(str(subject)), record) for subject, record in records)
        return Cohort.of(self.model, {name: self._seal.open(name, one) for name, one in named})

    @functools.cached_property
    def _screen(self) -> Screen:
        return Screen.of(self.model)

    @functools.cached_property
    def _crowding(self) -> Crowding:
        return Crowding.of(self.model)

    @functools.cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self.model)


def disagreement(people: People) -> InputError:
    """The error for an enrolment in which nobody's photos agree."""
    more = f" or {len(people.names) - 1:,} more" if len(people.names) > 1 else ""
    return InputError(
        f"Nobody was enrolled as {people.names[0].item()!r}{more}: {NO_MAJORITY}. "
        "Give each person's photos a name of their own.",
        "photos_disagree",
    )


def _decide(subject: str, score: np.float32, threshold: Threshold) -> Decision:
    match = float(score) >= threshold.value
    return Decision(subject, float(score), threshold.value, threshold.extrapolated, match)
