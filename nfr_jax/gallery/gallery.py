"""Enrol, verify and identify (sections 3.1 and 3.2)."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common.atomic import PathLike, check_output
from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import prefetched, spans
from nfr_jax.core.templates import nhd
from nfr_jax.data.dataset import as_embeddings, as_subjects
from nfr_jax.gallery import database, sealing, thresholds
from nfr_jax.gallery.agreement import agreeing
from nfr_jax.gallery.enrolment import People
from nfr_jax.gallery.screening import OTHERS, Screen
from nfr_jax.gallery.sealing import ModelKey
from nfr_jax.gallery.search import Block, read_blocks, search
from nfr_jax.gallery.store import Store
from nfr_jax.gallery.thresholds import Threshold
from nfr_jax.matching.index import PackedIndex
from nfr_jax.model import model_file
from nfr_jax.model.base import Model
from nfr_jax.model.negative import NegativeModel, require
from nfr_jax.model.profile import check_extractor

MAX_SUBJECT_LENGTH = 1024
STREAMED_PROBES = 256  # the most probes to search straight from the file, which blocks writers
NO_MAJORITY = "the photos show different people, with no clear majority"


@dataclasses.dataclass(frozen=True)
class Decision:
    """The result of comparing one probe with one person. It is truthy if they match.

    `extrapolated` is true if the threshold lies beyond the impostor scores that were measured.
    """

    subject: str
    score: float
    threshold: float
    extrapolated: bool
    match: bool

    def __bool__(self) -> bool:
        return self.match


@dataclasses.dataclass(frozen=True)
class Identification:
    """The result of searching the gallery for one probe.

    `subject` is the best match, or None if nobody matches. `candidates` are sorted best first.
    """

    subject: str | None
    threshold: float
    extrapolated: bool
    candidates: tuple[Decision, ...]


class Enrolment(dict[str, int]):
    """A dict of the counts `added` and `replaced`. Its attributes list what was not enrolled.

    Attributes:
        left_out: the indices of rows whose photo does not match its person's other photos.
        skipped: the people whose photos have no clear majority.
        existing: the people who were already enrolled, and were kept because of `skip_existing`.
    """

    left_out: Sequence[int] = ()
    skipped: Sequence[str] = ()
    existing: Sequence[str] = ()

    def __repr__(self) -> str:
        return repr(self | {name: value for name, value in vars(self).items() if value})


class Gallery:
    """A file of encrypted negative templates, and the model that made them.

    The first enrolment creates the file. Threads and processes may share it.

    Several methods take `extractor`, the name of the face model as in `Dataset.extractor`. If
    given, it must equal the model's. Some take `fmr`, which overrides the false match rate that the
    model was fitted for.

    With `cache`, `identify` keeps every template in memory until the file changes.
    """

    def __init__(self, path: PathLike, model: Model, *, cache: bool = True) -> None:
        self.model: NegativeModel = require(model, 1, "A gallery")
        self._store = Store(Path(path).expanduser(), ModelKey.of(model))
        self._cache = cache
        self._loaded: tuple[str, list[Block]] | None = None  # a revision, and its people

    def enroll(
        self,
        embeddings: ArrayLike,
        subjects: ArrayLike,
        *,
        replace: bool = False,
        skip_existing: bool = False,
        extractor: str = "",
    ) -> Enrolment:
        """Stores one template per subject, in one transaction.

        A photo that does not match its person's other photos is left out. A person is skipped if
        no clear majority of their photos match each other. Skipping everybody raises `InputError`.
        """
        if replace and skip_existing:
            raise InputError("Known people can be replaced or skipped, but not both.")
        faces = self._faces(embeddings, extractor)
        names = _names(subjects, len(faces))
        people, existing = People.of(names), set()
        if skip_existing and database.exists(self._store.path):
            existing = self._store.known(everybody := people.names.tolist())
            new = [name not in existing for name in everybody]
            people = people.keep(np.repeat(new, people.sizes))
        agree = agreeing(self.model, self._screen.profile, faces, people.rows, people.sizes)
        kept, doubted = people.keep(agree), people.rows[~agree]
        if not len(kept.names) and not existing:
            more = f" or {len(people.names) - 1:,} more" if len(people.names) > 1 else ""
            raise InputError(
                f"Nobody was enrolled as {people.names[0].item()!r}{more}: {NO_MAJORITY}. "
                "Give each person's photos a name of their own.",
                "photos_disagree",
            )
        if len(kept.names):
            self._check_newcomers(faces, kept)
        added, met = self._store.put(
            self._records(faces, kept),
            "replace" if replace else "skip" if skip_existing else "refuse",
        )
        self._loaded = None
        result = Enrolment(added=added, replaced=len(met) if replace else 0)
        enrolled = np.isin(names[doubted], kept.names) if doubted.size else np.zeros(0, bool)
        result.left_out = sorted(doubted[enrolled].tolist())
        result.skipped = np.unique(names[doubted[~enrolled]]).tolist()
        result.existing = [] if replace else sorted(existing.union(met))
        return result

    def verify(
        self, embeddings: ArrayLike, subject: str, *, fmr: float | None = None, extractor: str = ""
    ) -> Decision:
        """Whether the face is `subject`. With several faces, the lowest score decides."""
        probes = self.model.probe(self._faces(embeddings, extractor))
        name, template = self._store.get(str(subject))
        references = self._unpacked([template, *self._store.latest(OTHERS)])
        # Score in NumPy: for so few pairs, loading a compiled kernel would take longer.
        scores = np.array([nhd(probe, references) for probe in probes])
        self._screen.check_probes(scores[:, 1:])
        return _decide(name, scores[:, 0].min(), self.threshold(fmr=fmr))

    def identify(
        self, embeddings: ArrayLike, top: int = 5, *, fmr: float | None = None, extractor: str = ""
    ) -> list[Identification]:
        """One `Identification` per face, with its `top` candidates.

        The threshold rises with the gallery's size, so that `fmr` holds for the search as a whole.
        """
        faces, answers = self._faces(embeddings, extractor), []
        latest = PackedIndex(self.model.layout, self._stacked(self._store.latest(OTHERS)))
        loaded = self._load() if self._cache or len(faces) > STREAMED_PROBES else None
        for rows in spans(len(faces), 8192):
            probes = self.model.probe(faces[rows])
            self._screen.check_probes(latest.scores(probes))
            blocks = loaded or read_blocks(self._store, self.model.layout, whole=False)
            subjects, *found = search(blocks, probes, top)
            threshold = self.threshold(len(subjects), fmr=fmr)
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
        """The sorted names of all enrolled people."""
        return self._store.subjects()

    def threshold(self, size: int = 1, *, fmr: float | None = None) -> Threshold:
        """The threshold for a search of `size` people; 1 is verification."""
        if not self.model.calibration:
            raise InputError(
                "This model has no thresholds. Fit it with `nfr fit` or fit_calibrated."
            )
        if fmr is not None:
            thresholds.check_fmr(fmr)
        return thresholds.for_gallery(self.model.calibration, size, fmr)

    def backup(self, output: PathLike) -> None:
        """Copies the gallery, which may be in use, to a file that opens with the same model."""
        self._store.backup(Path(output).expanduser())

    def rotate(self, output: PathLike) -> None:
        """Re-encrypts the gallery under a new key, and saves the model with that key to `output`.

        The model is saved first, so after an interruption either the old or the new model opens the
        gallery, and calling this again finishes the work. Afterwards `self.model` is the new model.
        """
        path, old = Path(output).expanduser(), ModelKey.of(self.model)
        if not path.exists():
            self._store.revision()  # fail on a wrong model or gallery before writing a file
            check_output(path)
            self._with_secret(sealing.next_secret(old)).save(path)
        secret = ""
        with contextlib.suppress(InputError):
            secret = model_file.read(path)["extras"].secret
        if not sealing.follows(secret, old):
            raise InputError(f"{path} exists. Choose another name for the new model.", "exists")
        model = self._with_secret(secret)
        store = Store(self._store.path, new := ModelKey.of(model))
        try:
            self._store.rekey(new)
        except InputError as error:
            if error.code != "wrong_model":
                raise
            store.revision()  # succeeds if an earlier call already changed the key
        self.model, self._store = model, store

    def _with_secret(self, secret: str) -> NegativeModel:
        return dataclasses.replace(self.model, extras=self.model.extras._replace(secret=secret))

    @functools.cached_property
    def _screen(self) -> Screen:
        return Screen.of(self.model)

    def _faces(self, embeddings: ArrayLike, extractor: str) -> np.ndarray:
        faces = as_embeddings(embeddings, self.model.width)
        check_extractor(self.model, extractor)
        if not len(faces):
            raise InputError("There are no embeddings.")
        self._screen.check_rows(faces)
        return faces

    def _check_newcomers(self, faces: np.ndarray, people: People) -> None:
        """Checks a sample of the people to be enrolled for signs of another face model."""
        firsts = people.rows[people.starts]
        self._screen.check_directions(faces[firsts[:: len(firsts) // 2048 + 1]])
        sample = faces[firsts[:: -(-len(firsts) // (2 * OTHERS))]]
        stored = self._store.latest(OTHERS) if database.exists(self._store.path) else []
        references = np.vstack([self.model.reference(sample), self._unpacked(stored)])
        scores = nhd(self.model.probe(sample)[:, None], references)
        np.fill_diagonal(scores[:, : len(sample)], 1)  # each face against its own reference
        self._screen.check_newcomers(scores)

    def _records(self, faces: np.ndarray, people: People) -> Iterator[dict[str, bytes]]:
        """Yields batches of packed templates by subject, computing the next one in a thread."""
        layout, batches = self.model.layout, people.templates(self.model, faces)
        packed = ((names, layout.pack(templates)) for names, templates in batches)
        for names, rows in prefetched(packed):
            yield dict(zip(names.tolist(), map(np.ndarray.tobytes, rows), strict=True))

    def _stacked(self, templates: list[bytes]) -> np.ndarray:
        return np.frombuffer(b"".join(templates), np.uint8).reshape(-1, *self.model.layout.shape)

    def _unpacked(self, templates: list[bytes]) -> np.ndarray:
        return self.model.layout.unpack(self._stacked(templates))

    def _load(self) -> list[Block]:
        revision = self._store.revision()
        if (loaded := self._loaded) is None or loaded[0] != revision:
            loaded = self._loaded = None  # free the old templates before reading the new ones
            loaded = revision, list(read_blocks(self._store, self.model.layout, whole=True))
            self._loaded = loaded if self._cache else None
        return loaded[1]


def _names(subjects: ArrayLike, count: int) -> np.ndarray:
    names = as_subjects(subjects, count)
    if np.strings.str_len(names).max() > MAX_SUBJECT_LENGTH:
        raise InputError(f"A subject has at most {MAX_SUBJECT_LENGTH} characters.")
    codes = np.ascontiguousarray(names).view(np.uint32)
    if codes.max() >= 0xD800 and np.any(codes >> 11 == 0xD800 >> 11):  # surrogates
        raise InputError("A subject's name has bytes that are not UTF-8. Rename it.")
    return names


def _decide(subject: str, score: np.float32, threshold: Threshold) -> Decision:
    match = float(score) >= threshold.value
    return Decision(subject, float(score), threshold.value, threshold.extrapolated, match)
