"""Embeds many images on every core, skipping those that the cache holds."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import Protocol

from ml_collections import ConfigDict

from nfr_jax.errors import InputError
from nfr_jax.faces.cache import open_cache
from nfr_jax.faces.outcome import Outcome
from nfr_jax.faces.settings import Extractor, resolve
from nfr_jax.parallel import cores, spans, thread_map

_BATCH = 16  # images a task, and a write to the cache
_IMAGES_A_WORKER = 48  # Fewer take less time than starting the worker does.

# The digest of the bytes that were embedded (empty if none could be read), and the outcome.
_Result = tuple[bytes, Outcome]


class ImageFile(Protocol):
    """Where an image lies. Worker processes are sent this, and read the bytes themselves."""

    def read(self) -> bytes: ...


def extract(
    entries: Sequence[ImageFile],
    config: ConfigDict,
    *,
    cache: bool,
    quality: bool = False,
    made_by: str = "",
) -> tuple[str, list[Outcome]]:
    """The extractor's identity, and the outcome of each image. Only `cache` touches the disk."""
    if config.workers < 0:
        raise InputError(f"extractor.workers must be 0 (every core) or more, not {config.workers}.")
    extractor, workers = resolve(config), config.workers or cores()
    if not cache:
        batches = _run(entries, extractor, workers)
        return extractor.identity, [outcome for batch in batches for _, outcome in batch]
    with open_cache(extractor.identity) as store:
        known = [store.get(digest) for digest in thread_map(_digest, entries)]
        missing = [entry for entry, outcome in zip(entries, known, strict=True) if not outcome]
        fresh: list[Outcome] = []
        for batch in _run(missing, extractor, workers):
            store.put({digest: outcome for digest, outcome in batch if digest})
            fresh += [outcome for _, outcome in batch]
    computed = iter(fresh)
    return extractor.identity, [outcome or next(computed) for outcome in known]


def _run(
    entries: Sequence[ImageFile], extractor: Extractor, workers: int
) -> Iterator[list[_Result]]:
    batches = [entries[span] for span in spans(len(entries), _BATCH)]
    if len(batches) <= 1:
        yield from (_embed(batch, extractor) for batch in batches)
        return
    import joblib  # One photo should not wait for these.
    from tqdm import tqdm

    # loky starts fresh interpreters: no fork of JAX's threads, no second run of the user's script.
    jobs = max(1, min(workers, len(entries) // _IMAGES_A_WORKER))
    pool = joblib.Parallel(jobs, "loky", return_as="generator", batch_size=1, max_nbytes=None)
    try:
        with tqdm(
            total=len(entries), desc="Embedding", unit=" images", delay=1, mininterval=1
        ) as progress:
            for results in pool(joblib.delayed(_embed)(batch, extractor) for batch in batches):
                progress.update(len(results))
                yield results
    except BrokenExecutor:
        raise InputError(
            "A worker process died, perhaps for lack of memory. Try fewer extractor.workers."
        ) from None


def _embed(entries: Sequence[ImageFile], extractor: Extractor) -> list[_Result]:
    from nfr_jax.faces.pipeline import embed_image  # imports dlib, which is optional

    results = []
    for entry in entries:
        try:
            content = entry.read()
        except OSError as error:
            results.append(
                (b"", Outcome(fault=f"cannot be read: {error.strerror}", code="unreadable"))
            )
        else:
            results.append((hashlib.sha256(content).digest(), embed_image(content, extractor)))
    return results


def _digest(entry: ImageFile) -> bytes:
    try:
        return hashlib.sha256(entry.read()).digest()
    except OSError:  # The worker meets the same error and reports it.
        return b""
