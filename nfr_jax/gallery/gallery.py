"""Enrol, verify and identify (sections 3.1 and 3.2)."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.atomic import PathLike, check_output
from nfr_jax.core.templates import nhd
from nfr_jax.data.dataset import as_embeddings, as_subjects
from nfr_jax.errors import InputError
from nfr_jax.forks import check_not_forked
from nfr_jax.gallery import database, sealing, thresholds
from nfr_jax.gallery.agreement import agreeing
from nfr_jax.gallery.enrolment import People
from nfr_jax.gallery.screening import OTHERS, Screen
from nfr_jax.gallery.sealing import ModelKey
from nfr_jax.gallery.search import Found, Loaded, search_file
from nfr_jax.gallery.store import Store
from nfr_jax.gallery.thresholds import Threshold
from nfr_jax.matching.index import PackedIndex
from nfr_jax.model import model_file
from nfr_jax.model.base import Model
from nfr_jax.parallel import spans

MAX_SUBJECT_LENGTH = 1024
STREAMED_PROBES = 256  # at most, since writers wait while the file is searched
NO_MAJORITY = "the photos show different people, with no clear majority"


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


class Enrolment(dict[str, int]):
    """The counts `added` and `replaced`, with what was passed over as attributes.

    Attributes:
        left_out: the rows, from 0, whose photo disagrees with the others of its person.
        skipped: the people whose photos have no clear majority.
        existing: the people whom `skip_existing` left as they were.
    """

    left_out: Sequence[int] = ()
    skipped: Sequence[str] = ()
    existing: Sequence[str] = ()

    def __repr__(self) -> str:
        return repr(self | {name: value for name, value in vars(self).items() if value})


class Gallery:
    """A file of sealed negative templates, and the model that made them.

    The file is made by the first enrolment. Threads and processes may share it. Where a method
    takes `extractor`, that is `Dataset.extractor`: if given, it must be the model's. Where it
    takes `fmr`, that replaces the false match rate that the model was fitted for.

    With `cache`, `identify` keeps every template in memory until the file changes.
    """

    def __init__(self, path: PathLike, model: Model, *, cache: bool = True) -> None:
        self.model = model.as_negative("A gallery")
        self._store = Store(Path(path).expanduser(), ModelKey.of(model))
        self._cache = cache
        self._loaded: Loaded | None = None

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

        A photo that disagrees with its person's others is left out, and a person whose photos
        have no clear majority is skipped. If that leaves nobody, it is an error.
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
        """Whether the face is `subject`. Of several faces the worst decides: all must match."""
        probes = self.model.probe(self._faces(embeddings, extractor))
        name, template = self._store.get(str(subject))
        references = self._unpacked([template, *self._store.latest(OTHERS)])
        # Equation 1 on the host: a few pairs do not pay for loading a kernel.
        scores = np.array([nhd(probe, references) for probe in probes])
        self._screen.check_probes(scores[:, 1:])
        return _decide(name, scores[:, 0].min(), self.threshold(fmr=fmr))

    def identify(
        self, embeddings: ArrayLike, top: int = 5, *, fmr: float | None = None, extractor: str = ""
    ) -> list[Identification]:
        """Who each face is, if anybody, at a threshold that allows for the gallery's size."""
        faces, answers = self._faces(embeddings, extractor), []
        latest = PackedIndex(self.model.layout, self._stacked(self._store.latest(OTHERS)))
        search = self._search(len(faces))
        for rows in spans(len(faces), 8192):
            probes = self.model.probe(faces[rows])
            self._screen.check_probes(latest.scores(probes))
            subjects, *found = search(probes, top)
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
        """Everybody enrolled, sorted."""
        return self._store.subjects()

    def threshold(self, size: int = 1, *, fmr: float | None = None) -> Threshold:
        """The threshold for a search of `size` people; 1 is verification."""
        calibration = dict(self.model.calibration)
        if not calibration:
            raise InputError(
                "This model has no thresholds. Fit it with `nfr fit` or fit_calibrated."
            )
        if fmr is not None:
            thresholds.check_fmr(fmr)
            calibration["fmr"] = fmr
        return thresholds.for_gallery(calibration, size)

    def backup(self, output: PathLike) -> None:
        """Copies the gallery, which may be in use, to a file that opens with the same model."""
        self._store.backup(Path(output).expanduser())

    def rotate(self, output: PathLike) -> None:
        """Gives the gallery a new key, which only the model that is written to `output` has.

        That file is written first, so whenever this stops, one of the two models opens the
        gallery. Calling it again finishes the work. Afterwards `model` is the new one.
        """
        path, old = Path(output).expanduser(), ModelKey.of(self.model)
        if not path.exists():
            self._store.revision()  # a wrong model or gallery leaves no file behind
            check_output(path)
            dataclasses.replace(self.model, secret=sealing.next_secret(old)).save(path)
        secret = ""
        with contextlib.suppress(InputError):
            secret = model_file.read(path).get("secret", "")
        if not sealing.follows(secret, old):
            raise InputError(f"{path} exists. Choose another name for the new model.", "exists")
        model = dataclasses.replace(self.model, secret=secret)
        store = Store(self._store.path, new := ModelKey.of(model))
        try:
            self._store.rekey(new)
        except InputError as error:
            if error.code != "wrong_model":
                raise
            store.revision()  # it is no error if an earlier call got this far
        self.model, self._store = model, store

    @functools.cached_property
    def _screen(self) -> Screen:
        return Screen.of(self.model)

    def _faces(self, embeddings: ArrayLike, extractor: str) -> np.ndarray:
        check_not_forked()
        faces = as_embeddings(embeddings, self.model.width)
        self.model.check_extractor(extractor)
        if not len(faces):
            raise InputError("There are no embeddings.")
        self._screen.check_rows(faces)
        return faces

    def _check_newcomers(self, faces: np.ndarray, people: People) -> None:
        firsts = people.rows[people.starts]
        self._screen.check_directions(faces[firsts[:: len(firsts) // 2048 + 1]])
        probes = self.model.probe(faces[firsts[:: -(-len(firsts) // (2 * OTHERS))]])
        stored = self._store.latest(OTHERS) if database.exists(self._store.path) else []
        references = np.vstack([self.model.negate(probes), self._unpacked(stored)])
        self._screen.check_newcomers(nhd(probes[:, None], references))

    def _records(self, faces: np.ndarray, people: People) -> Iterator[dict[str, bytes]]:
        """Batches of templates. Each is made while the one before it is being stored."""
        layout, batches = self.model.layout, people.templates(self.model, faces)
        packed = ((names, layout.pack(templates)) for names, templates in batches)
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(next, packed, None)
            while batch := coming.result():
                coming, (names, rows) = pool.submit(next, packed, None), batch
                yield dict(zip(names.tolist(), map(np.ndarray.tobytes, rows), strict=True))

    def _stacked(self, templates: list[bytes]) -> np.ndarray:
        return np.frombuffer(b"".join(templates), np.uint8).reshape(-1, *self.model.layout.shape)

    def _unpacked(self, templates: list[bytes]) -> np.ndarray:
        return self.model.layout.unpack(self._stacked(templates))

    def _search(self, probes: int) -> Callable[[np.ndarray, int], Found]:
        if not self._cache and probes <= STREAMED_PROBES:
            return functools.partial(search_file, self._store, self.model.layout)
        if (loaded := self._loaded) is None or loaded.revision != self._store.revision():
            loaded = self._loaded = None  # the old templates go before the new ones are read
            loaded = Loaded.read(self._store, self.model.layout)
            self._loaded = loaded if self._cache else None
        return loaded.search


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
