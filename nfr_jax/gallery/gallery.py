"""A `Verifier`, with a file that stores its templates."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from nfr_jax.common.atomic import PathLike, check_output
from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import prefetched
from nfr_jax.gallery import database, sealing
from nfr_jax.gallery.cohort import MAX_PEOPLE, Cohort
from nfr_jax.gallery.decisions import Decision, Enrolment, Identification
from nfr_jax.gallery.enrolment import People
from nfr_jax.gallery.search import Block, read_blocks
from nfr_jax.gallery.store import Store
from nfr_jax.gallery.thresholds import Threshold
from nfr_jax.gallery.verifier import Verifier, disagreement
from nfr_jax.model import model_file
from nfr_jax.model.base import Model
from nfr_jax.model.negative import NegativeModel

STREAMED_PROBES = 256  # the most probes to search straight from the file, which blocks writers


class Gallery:
    """A file of encrypted negative templates, and the model that made them.

    The first enrolment creates the file. Threads and processes may share it. `fmr` and `extractor`
    are as for a `Verifier`.

    With `cache`, `identify` keeps every template in memory until the file changes.
    """

    def __init__(self, path: PathLike, model: Model, *, cache: bool = True) -> None:
        self._verifier = Verifier(model)
        self._store = Store(Path(path).expanduser(), self._verifier.key)
        self._cache = cache
        self._loaded: tuple[str, list[Block]] | None = None  # a revision, and its people
        self._sampled: tuple[str, Cohort] | None = None  # a revision, and some of its people

    @property
    def model(self) -> NegativeModel:
        """The model that opens the file."""
        return self._verifier.model

    def __contains__(self, subject: object) -> bool:
        return database.exists(self._store.path) and bool(self._store.known([str(subject)]))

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
        faces = self._verifier.faces(embeddings, extractor)
        people, existing = People.named(subjects, len(faces)), set()
        enrolled, agree = Cohort.of(self.model, {}), np.zeros(0, bool)
        if database.exists(self._store.path):
            enrolled = self._cohort()
            if skip_existing:
                existing = self._store.known(everybody := people.names.tolist())
                people = people.keep(
                    np.repeat([n not in existing for n in everybody], people.sizes)
                )
        if len(people.names):
            agree = self._verifier.admitted(faces, people, enrolled)
        if not len((kept := people.keep(agree)).names) and not existing:
            raise disagreement(people)
        added, met = self._store.put(
            self._records(faces, kept),
            "replace" if replace else "skip" if skip_existing else "refuse",
        )
        self._loaded = None
        result = Enrolment(added=added, replaced=len(met) if replace else 0)
        result.left_out, result.skipped = [], []
        if not agree.all():
            stays = np.logical_or.reduceat(agree, people.starts)
            result.left_out = sorted(people.rows[~agree & stays.repeat(people.sizes)].tolist())
            result.skipped = people.names[~stays].tolist()
        result.existing = [] if replace else sorted(existing.union(met))
        return result

    def verify(
        self, embeddings: ArrayLike, subject: str, *, fmr: float | None = None, extractor: str = ""
    ) -> Decision:
        """Whether the face is `subject`. Several faces must all match."""
        faces = self._verifier.faces(embeddings, extractor)
        claimed = Cohort.of(self.model, dict([self._store.get(str(subject))]))
        return self._verifier.decided(faces, claimed, self._cohort(), fmr)

    def identify(
        self, embeddings: ArrayLike, top: int = 5, *, fmr: float | None = None, extractor: str = ""
    ) -> list[Identification]:
        """One `Identification` per face, with its `top` candidates.

        The threshold rises with the gallery's size, so that `fmr` holds for the search as a whole.
        """
        faces, cohort = self._verifier.faces(embeddings, extractor), self._cohort()
        loaded = self._load() if self._cache or len(faces) > STREAMED_PROBES else None

        def blocks() -> Iterable[Block]:
            return loaded or read_blocks(self._store, self.model, whole=False)

        return self._verifier.searched(faces, blocks, cohort, top, fmr)

    def remove(self, subject: str) -> None:
        """Erases a person and their template."""
        self._store.remove(str(subject))
        self._loaded = self._sampled = None

    def subjects(self) -> list[str]:
        """The sorted names of all enrolled people."""
        return self._store.subjects()

    def threshold(self, size: int = 1, *, fmr: float | None = None) -> Threshold:
        """The lowest threshold that a face gets in a search of `size` people; 1 is verification."""
        return self._verifier.threshold(size, fmr=fmr)

    def backup(self, output: PathLike) -> None:
        """Copies the gallery, which may be in use, to a file that opens with the same model."""
        self._store.backup(Path(output).expanduser())

    def rotate(self, output: PathLike) -> None:
        """Re-encrypts the gallery under a new key, and saves the model with that key to `output`.

        The model is saved first, so after an interruption either the old or the new model opens the
        gallery, and calling this again finishes the work. Afterwards `self.model` is the new model.
        """
        path, secret = Path(output).expanduser(), ""
        if not path.exists():
            self._store.check_key()  # fail on a wrong model or gallery before writing a file
            check_output(path)
            self._verifier.rotated().model.save(path)
        with contextlib.suppress(InputError):
            secret = model_file.read(path)["extras"].secret
        if not sealing.follows(secret, self._verifier.key):
            raise InputError(f"{path} exists. Choose another name for the new model.", "exists")
        verifier = self._verifier.rotated(secret)
        store = Store(self._store.path, verifier.key)
        try:
            self._store.rekey(verifier.key)
        except InputError as error:
            if error.code != "wrong_model":
                raise
            store.revision()  # succeeds if an earlier call already changed the key
        self._verifier, self._store = verifier, store

    def _records(self, faces: np.ndarray, people: People) -> Iterator[dict[str, bytes]]:
        """Yields batches of packed templates by subject, computing the next one in a thread."""
        layout, batches = self.model.layout, people.templates(self.model, faces)
        packed = ((names, layout.pack(templates)) for names, templates in batches)
        for names, rows in prefetched(packed):
            yield dict(zip(names.tolist(), map(np.ndarray.tobytes, rows), strict=True))

    def _cohort(self) -> Cohort:
        revision = self._store.revision()
        if (sampled := self._sampled) is None or sampled[0] != revision:
            sampled = self._sampled = (
                revision,
                Cohort.of(self.model, self._store.sample(MAX_PEOPLE)),
            )
        return sampled[1]

    def _load(self) -> list[Block]:
        revision = self._store.revision()
        if (loaded := self._loaded) is None or loaded[0] != revision:
            loaded = self._loaded = None  # free the old templates before reading the new ones
            loaded = revision, list(read_blocks(self._store, self.model, whole=True))
            self._loaded = loaded if self._cache else None
        return loaded[1]
