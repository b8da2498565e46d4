"""Embeds many images in parallel, skipping those that are already cached."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError, brief
from nfr_jax.common.parallel import cores, spans, thread_map
from nfr_jax.faces.cache import GET, PUT, open_cache
from nfr_jax.faces.outcome import Outcome
from nfr_jax.faces.settings import Extractor, resolve

_BATCH = 16  # images per task, and per write to the cache
_THREAD_BATCH = 4
_IMAGES_PER_PROCESS = 48  # Fewer take less time than starting the process does.
_IMAGES_FOR_PROCESSES = 10_000

# The digest of the bytes that were embedded (empty if none could be read), and the outcome.
_Result = tuple[bytes, Outcome]


def extract(
    entries: Sequence,
    config: ConfigDict,
    *,
    cache: bool = False,
    quality: bool = False,
    closer: bool = True,
    made_by: str = "",
) -> tuple[str, list[Outcome]]:
    """The extractor's identity, and the outcome of each image.

    Args:
        entries: the images, each with a `read` that worker processes call for its bytes.
        config: the `extractor` section of a configuration.
        cache: whether outcomes are kept on disk. Nothing else is written.
        quality: whether to judge if each photo is too poor to tell people apart.
        closer: whether `quality` also takes the time to look for small bystanders.
        made_by: a stored model's extractor, which selects the pipeline that it was made with.
    """
    if config.workers < 0:
        raise InputError(f"extractor.workers must be 0 (every core) or more, not {config.workers}.")
    extractor, workers = resolve(config, made_by), config.workers or cores()
    if not cache:
        batches = _run(entries, extractor, (quality, closer), workers)
        return extractor.identity, [outcome for batch in batches for _, outcome in batch]
    with open_cache(
        extractor.cache_key + "-checked" * quality + "-close" * (quality and closer)
    ) as db:
        known = [db.execute(GET, [digest]).fetchone() for digest in thread_map(_digest, entries)]
        missing = [entry for entry, outcome in zip(entries, known, strict=True) if not outcome]
        fresh: list[Outcome] = []
        for batch in _run(missing, extractor, (quality, closer), workers):
            with db:  # commits, so that a killed run keeps what it had finished
                # An unreadable photo is tried again, since its decoder may be installed by then.
                rows = [(digest, *found) for digest, found in batch if found.code != "unreadable"]
                db.executemany(PUT, rows)
            fresh += [outcome for _, outcome in batch]
    computed = iter(fresh)
    return extractor.identity, [Outcome(*row) if row else next(computed) for row in known]


def _run(
    entries: Sequence, extractor: Extractor, how: tuple, workers: int
) -> Iterator[list[_Result]]:
    # Threads start faster than processes, but only help without dlib, which holds the GIL.
    threads = extractor.yunet and extractor.onnx and len(entries) < _IMAGES_FOR_PROCESSES
    size = _THREAD_BATCH if threads else _BATCH
    if len(entries) <= size:  # One batch should not wait for the imports below.
        yield from [_embed(entries, extractor, how)] if entries else []
        return
    import joblib
    from tqdm import tqdm

    from nfr_jax.faces import pipeline

    if threads:
        pipeline.loaded(extractor)  # once, not by each thread
    jobs = max(1, min(workers, len(entries) // (size if threads else _IMAGES_PER_PROCESS)))
    # loky starts fresh interpreters: no fork of JAX's threads, no second run of the user's script.
    backend = "threading" if threads else "loky"
    pool = joblib.Parallel(jobs, backend, return_as="generator", batch_size=1, max_nbytes=None)
    batches = (entries[span] for span in spans(len(entries), size))
    tasks = (joblib.delayed(_embed)(batch, extractor, how) for batch in batches)
    progress = tqdm(total=len(entries), desc="Embedding", unit=" images", delay=1, mininterval=1)
    try:
        with progress, warnings.catch_warnings():  # Threads may leave the filters changed.
            for results in pool(tasks):
                progress.update(len(results))
                yield results
    except BrokenExecutor:
        raise InputError(
            "A worker process died, perhaps for lack of memory. Try fewer extractor.workers."
        ) from None


def _embed(entries: Sequence, extractor: Extractor, how: tuple) -> list[_Result]:
    from nfr_jax.faces import pipeline  # imports optional packages

    embed, results = pipeline.loaded(extractor), []
    for entry in entries:
        try:
            content = entry.read()
        except OSError as error:
            fault = f"cannot be read: {brief(error)}"
            results.append((b"", Outcome(fault=fault, code="unreadable")))
        else:
            with warnings.catch_warnings(action="ignore"):  # odd EXIF, or large but legal sizes
                results.append((hashlib.sha256(content).digest(), embed(content, *how)))
    return results


def _digest(entry: Any) -> bytes:
    try:
        return hashlib.sha256(entry.read()).digest()
    except OSError:  # The worker meets the same error and reports it.
        return b""
