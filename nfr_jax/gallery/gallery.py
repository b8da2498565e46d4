"""Enrol, verify and identify (sections 3.1 and 3.2)."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.atomic import PathLike
from nfr_jax.data.dataset import as_embeddings, as_subjects
from nfr_jax.errors import InputError
from nfr_jax.gallery import thresholds
from nfr_jax.gallery.enrolment import require_negative, templates_by_person
from nfr_jax.gallery.store import Record, Store
from nfr_jax.gallery.thresholds import Threshold
from nfr_jax.matching.index import PackedIndex
from nfr_jax.model.base import Model
from nfr_jax.model.negative import NegativeModel
from nfr_jax.parallel import spans

MAX_SUBJECT_LENGTH = 1024


@dataclasses.dataclass(frozen=True)
class Decision:
    """One probe against one person. It is true when they match."""

    subject: str
    score: float
    threshold: float
    extrapolated: bool
    match: bool

    def __bool__(self) -> bool:
        return self.match


@dataclasses.dataclass(frozen=True)
class Identification:
    """One probe against everybody. `subject` is None for nobody; `candidates` are best first."""

    subject: str | None
    threshold: float
    extrapolated: bool
    candidates: tuple[Decision, ...]


class Gallery:
    """A file of negative templates, and the model that made them.

    The file is made by the first enrolment. Threads and processes may share it. Where a method
    takes `extractor`, that is `Dataset.extractor`: if given, it must be the model's.
    """

    def __init__(self, path: PathLike, model: Model) -> None:
        require_negative(type(model), model.method)
        assert isinstance(model, NegativeModel)
        self.model = model
        self._store = Store(Path(path).expanduser(), model.fingerprint)
        self._loaded: tuple[str, list[str], PackedIndex] | None = None

    def enroll(
        self,
        embeddings: ArrayLike,
        subjects: ArrayLike,
        *,
        replace: bool = False,
        extractor: str = "",
    ) -> dict[str, int]:
        """Stores one template for each subject, all or none, and counts `added` and `replaced`."""
        faces = self._faces(embeddings, extractor)
        names = as_subjects(subjects, len(faces))
        if np.strings.str_len(names).max() > MAX_SUBJECT_LENGTH:
            raise InputError(f"A subject has at most {MAX_SUBJECT_LENGTH} characters.")
        sizes = []

        def batches() -> Iterator[list[Record]]:
            for people, templates in templates_by_person(self.model, faces, names):
                sizes.append(len(people))
                packed = map(np.ndarray.tobytes, self.model.layout.pack(templates))
                yield list(zip(people.tolist(), packed, strict=True))

        replaced = self._store.put(batches(), replace)
        self._loaded = None
        return {"added": sum(sizes) - replaced, "replaced": replaced}

    def verify(self, embeddings: ArrayLike, subject: str, *, extractor: str = "") -> Decision:
        """Whether the face is `subject`. Of several faces the worst decides: all must match."""
        probes = self.model.probe(self._faces(embeddings, extractor))
        stored = np.frombuffer(self._store.get(str(subject)), np.uint8)
        negative = self.model.layout.unpack(stored.reshape(1, *self.model.layout.shape))
        # Equation 1 on the host: one pair does not pay for loading a kernel.
        differing = np.sum(probes != negative, axis=1, dtype=np.float32)
        return _decide(str(subject), differing.min() / negative.size, self.threshold())

    def identify(
        self, embeddings: ArrayLike, top: int = 5, *, extractor: str = ""
    ) -> list[Identification]:
        """Who each face is, if anybody, at a threshold that allows for the gallery's size."""
        faces, (subjects, index) = self._faces(embeddings, extractor), self._index()
        threshold, answers = self.threshold(len(subjects)), []
        for rows in spans(len(faces), 8192):
            found = index.search(self.model.probe(faces[rows]), top)
            for scores, positions in zip(*found, strict=True):
                pairs = zip(positions, scores, strict=True)
                ranked = tuple(_decide(subjects[at], score, threshold) for at, score in pairs)
                best = ranked[0].subject if ranked and ranked[0].match else None
                answers.append(
                    Identification(best, threshold.value, threshold.extrapolated, ranked)
                )
        return answers

    def remove(self, subject: str) -> None:
        """Erases a person and their template."""
        self._store.remove(str(subject))
        self._loaded = None

    def subjects(self) -> list[str]:
        """Everybody enrolled, sorted."""
        return self._store.subjects()

    def threshold(self, size: int = 1) -> Threshold:
        """The threshold for a search of `size` people; 1 is verification."""
        if not self.model.calibration:
            raise InputError(
                "This model has no thresholds. Fit it with `nfr fit` or fit_calibrated."
            )
        return thresholds.for_gallery(self.model.calibration, size)

    def _faces(self, embeddings: ArrayLike, extractor: str) -> np.ndarray:
        faces = as_embeddings(embeddings, self.model.width)
        self.model.check_extractor(extractor)
        if not len(faces):
            raise InputError("There are no embeddings.")
        return faces

    def _index(self) -> tuple[list[str], PackedIndex]:
        """Every template, kept in memory until the file changes."""
        with self._store.scan() as (revision, count, records):
            if (loaded := self._loaded) is None or loaded[0] != revision:
                loaded = self._loaded = None  # the old index goes before the new one is read
                packed, subjects = self.model.layout.empty(count), []
                room, start = packed.reshape(-1).data, 0
                for subject, template in records:
                    room[start : (start := start + len(template))] = template
                    subjects.append(subject)
                index = PackedIndex(self.model.layout, packed[: len(subjects)])
                loaded = self._loaded = revision, subjects, index
        return loaded[1:]


def _decide(subject: str, score: np.float32, threshold: Threshold) -> Decision:
    match = float(score) >= threshold.value
    return Decision(subject, float(score), threshold.value, threshold.extrapolated, match)
