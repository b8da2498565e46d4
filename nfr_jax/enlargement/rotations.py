"""The enlargement of an equaliser's r outputs: random rotations, after a sign pattern if any."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.core.vectors import unit
from nfr_jax.enlargement.moments import matrix_power
from nfr_jax.matching.patterns import hadamard

MAX_PATTERNS = 1024


def stacked_rotations(rng: np.random.Generator, width: int, length: int) -> np.ndarray:
    """(width, length): uniformly random orthogonal matrices side by side, cut to `length`."""
    axes, triangles = np.linalg.qr(rng.standard_normal((-(-length // width), width, width)))
    signs = np.sign(np.diagonal(triangles, axis1=1, axis2=2))  # QR alone is not uniform
    return np.hstack(list(axes * signs[:, None]))[:, :length].astype(np.float32)


def check_patterns(count: int | None) -> None:
    """Refuses a number of sign patterns that is no size of a Hadamard matrix."""
    if count is not None and not (1 <= count <= MAX_PATTERNS and count.bit_count() == 1):
        raise InputError(f"patterns must be a power of two up to {MAX_PATTERNS:,}, not {count}.")


def with_rotations(
    rng: np.random.Generator, params: Mapping[str, Any], rank: int, length: int, patterns: int
) -> dict[str, Any]:
    """`params` and what `rotated` takes. Patterns need the outputs' moments in `params`."""
    added = {"rotations": stacked_rotations(rng, rank, length)}
    if half := patterns // 2:  # the other half are their opposites
        mean, covariance = params["output_mean"], params["output_covariance"]
        # Whitened, since any mean or correlation of the outputs would give the pattern away.
        whitener = matrix_power(covariance, -0.5, floor=0.1 * np.trace(covariance) / rank)
        added = {
            "rotations": np.rint(256 * added["rotations"]) / 256,  # so that decoding is exact
            "sign_patterns": hadamard(half, rng.permutation(max(half, rank))[:rank] % half),
            "white_mean": mean,
            "white_map": whitener @ stacked_rotations(rng, rank, rank),
            "output_mean": np.zeros(rank),
            "output_covariance": np.eye(rank) / rank,
        }
    return {**params} | {name: np.asarray(array, np.float32) for name, array in added.items()}


def rotated(params: Mapping[str, Any], outputs: jax.Array) -> jax.Array:
    """Maps (n, r) outputs to (n, L). At enrolment, `params["signs"]` is each row's pattern."""
    if "sign_patterns" in params:
        white = unit((outputs - params["white_mean"]) @ params["white_map"])
        outputs = white * params.get("signs", 1)
    return outputs @ params["rotations"]


def output_edges(params: Mapping[str, Any], bins: int) -> np.ndarray:
    """The (k - 1, L) edges that cut each enlarged value into k equally likely bins.

    Empirical quantiles of a few people would be noisy enough to raise the EER. The outputs are
    nearly uniform on a sphere, where a coordinate has a beta distribution, so this uses the
    quantiles of that distribution.
    """
    from scipy.special import betaincinv  # slow to import, and only fitting needs it

    rotations = params["rotations"]
    rank = len(rotations)
    quantiles = 2 * betaincinv((rank - 1) / 2, (rank - 1) / 2, np.arange(1, bins) / bins) - 1
    variances = np.sum(params["output_covariance"] @ rotations * rotations, axis=0)
    edges = params["output_mean"] @ rotations + np.outer(quantiles, np.sqrt(rank * variances))
    return edges.astype(np.float32)
