"""Checks a method on a few embeddings, so that a faulty one fails before a long run starts."""

import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from nfr_jax.common.errors import InputError, users_code
from nfr_jax.model.registry import Method, load

ROWS = 12  # not a power of two, so that padding is exercised too


def rule(method: Method, text: str) -> AbstractContextManager:
    """Re-raises any error as an `InputError` that says which rule (`text`) the method broke."""
    return users_code(f"The method {method.name} breaks the rule that {text}.")


def try_model(method: Method, model: Any, embeddings: np.ndarray) -> None:
    """Raises if `model` breaks a rule that studies rely on. Each row is a different person."""
    faces, key = embeddings[:ROWS], jax.random.key(0)
    count, made = len(faces), []
    for name, function, call in (
        ("transform", model.transform, model.probe),
        ("protect", model.protect, model.reference),
    ):
        with rule(method, f"{name} gives a row of finite numbers per embedding"):
            _expect(function(faces.copy(), key), count)
            made.append(call(faces, key))
        with rule(method, f"{name} repeats for one key: draw through nfr_jax.model.randomness"):
            _alike(call(faces, key), made[-1])
        with rule(method, f"{name} treats each row by itself, whatever else is in the batch"):
            _alike(call(np.resize(faces[:2], faces.shape), key)[:2], made[-1][:2])
    probes, references = made
    with rule(method, "compare gives a finite score for each probe and each reference"):
        _expect(model.compare(probes[:3], references), 3, count)
        scores = model.scores(probes, references)
    with rule(method, "compare is higher for the same face than for others"):
        if np.mean(np.diag(scores)[:, None] < scores) > 0.8:
            raise InputError("These look like distances.")
    if hasattr(model, "unshuffle"):
        with rule(method, "unshuffle keeps the shape of the references"):
            _expect(model.unshuffle(references, probes), *references.shape)
    if hasattr(model, "invert"):
        with rule(method, "invert gives an embedding per reference"):
            _expect(model.invert(references), *faces.shape)
    whole = "a saved model is whole: keep all that it needs in what train returns"
    with rule(method, whole), tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        _alike(load(Path(folder, "model"), method).reference(faces, key), references)


def _expect(values: Any, rows: int, columns: int | None = None) -> None:
    array = np.asarray(values)
    if array.ndim != 2 or array.shape != (rows, columns or max(array.shape[1], 1)):
        raise InputError(f"Expected the shape ({rows}, {columns or 'any'}), got {array.shape}.")
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InputError(f"Got {array.dtype} values, which are not all finite real numbers.")


def _alike(found: np.ndarray, expected: np.ndarray) -> None:
    scale = np.abs(expected.astype(float)).max()
    if (share := np.mean(~np.isclose(found, expected, rtol=0, atol=1e-3 * scale))) > 0.01:
        raise InputError(f"{share:.0%} of the values changed.")
