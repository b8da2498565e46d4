"""Removes demographic structure from embeddings, using identities but no attribute labels.

A Gaussian mixture, the *gate*, divides people into overlapping *parts*, such as "mostly older men".
A face's *shares* say how much it belongs to each part. Each part has a shift and a linear map that
give it the same mean and covariance as the other parts, and a face is transformed by their average,
weighted by its shares. README.md, beside this file, has the equations.

Applying an equaliser needs only JAX. The fitting modules are imported when one is fitted.
"""

import functools
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from nfr_jax.common.batching import by_rows
from nfr_jax.common.errors import InputError
from nfr_jax.core.vectors import unit, unit_of_any_length
from nfr_jax.enlargement.moments import image_weights, training_sample

Params = Mapping[str, jax.Array | np.ndarray]

MAX_ROWS = 100_000
SPARE_AXES = 64  # extra input axes, so that the maps can avoid the directions that leak most


def fit_equaliser(
    rng: np.random.Generator,
    embeddings: np.ndarray,
    subjects: np.ndarray,
    *,
    rank: int | None = None,
    patterns: int = 1,
    strict: bool = False,
) -> dict[str, np.ndarray]:
    """Fit the float32 arrays that `equalise` applies.

    `rank` is the output width: a lower one leaks less and recognises worse. By default it is the
    lowest that keeps most of the face model's separation, or at most two thirds when `strict`.
    """
    from nfr_jax.enlargement import discriminant
    from nfr_jax.enlargement.equaliser.parts import fit_gate
    from nfr_jax.enlargement.equaliser.transport import fit_transport

    chosen, people = training_sample(rng, subjects, MAX_ROWS)
    rows = unit(embeddings[chosen].astype(np.float64))
    mean, axes, ratios, unseen_ratios = discriminant.fit_discriminant(rows, people)
    demographic = discriminant.count_demographic(unseen_ratios)
    dropped, enough = discriminant.choose_axes(unseen_ratios, strict, patterns)
    if rank is None:
        rank = enough
    elif not 2 <= rank <= len(ratios) - demographic:
        raise InputError(
            f"rank must be from 2 to {len(ratios) - demographic} for these embeddings, not {rank}."
        )

    faces, rows = rows, rows @ axes - mean @ axes
    gate = fit_gate(rng, rows, people, demographic)
    if gate.wide:  # attributes lie on all axes, so dropping ordinary ones would hide nothing
        dropped = discriminant.count_outstanding(unseen_ratios)
    dropped = min(dropped, len(ratios) - rank)
    kept = slice(dropped, dropped + rank + SPARE_AXES)
    shifts, maps = fit_transport(rows[:, kept], people, gate.shares, ratios[kept], rank)
    params = {
        "mean": mean,
        "gate_axes": axes[:, : gate.mixture.centres.shape[1]],
        "kept_axes": axes[:, kept],
        "part_centres": gate.mixture.centres,
        "part_whiteners": gate.mixture.whiteners,
        "part_offsets": gate.mixture.offsets,
        "part_shifts": shifts,
        "part_maps": maps,
    }
    params = {name: np.array(value, np.float32, order="C") for name, value in params.items()}
    if patterns == 1:
        return params
    outputs = by_rows(functools.partial(jax.jit(equalise), params), faces.astype(np.float32))
    weights = image_weights(people)
    return params | {
        "output_mean": np.average(outputs, 0, weights).astype(np.float32),
        "output_covariance": np.cov(outputs.T, aweights=weights).astype(np.float32),
    }


def equalise(params: Params, embeddings: ArrayLike) -> jax.Array:
    """Maps (n, width) embeddings of any norm to (n, rank) unit vectors, row by row.

    For a normalised and centred embedding x with shares p, the result is the unit vector along

        sum_j p_j (x @ kept_axes - p @ part_shifts) @ part_maps[j]
    """
    rows = unit_of_any_length(jnp.asarray(embeddings, dtype=jnp.float32)) - params["mean"]
    offsets = (rows @ params["gate_axes"])[:, None, :] - params["part_centres"]
    white = jnp.einsum("npi,pij->npj", offsets, params["part_whiteners"])
    shares = jax.nn.softmax(params["part_offsets"] - jnp.sum(white**2, axis=-1))
    centred = rows @ params["kept_axes"] - shares @ params["part_shifts"]
    moved = jnp.einsum("ni,pij->npj", centred, params["part_maps"])
    return unit_of_any_length(jnp.sum(shares[:, :, None] * moved, axis=1))
