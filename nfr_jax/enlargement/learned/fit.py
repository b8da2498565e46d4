"""Fits the equaliser of `nfr_learned`: a closed-form initialisation, then training with Optax."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from scipy.linalg import eigh
from scipy.special import betaincinv

from nfr_jax.enlargement.discriminant import separation
from nfr_jax.enlargement.learned import descent, groups
from nfr_jax.enlargement.learned.denoising import contrasts
from nfr_jax.enlargement.learned.losses import draw_pairs
from nfr_jax.enlargement.learned.material import Course, own_sample, own_trust, prepare
from nfr_jax.enlargement.learned.modules import Gate, GatedEqualiser
from nfr_jax.enlargement.moments import mean_weights
from nfr_jax.enlargement.population import Population

# These values hold at privacy = 1. `dialled` scales them for other settings.
RANKS = (40, 44)  # the rank is the lowest in this range that reaches AMPLE_SEPARATION
AMPLE_SEPARATION = 4.63
LEAK_WEIGHTS = (0.14, 0.26)  # for very few training people, and for very many
MOST_OF_AXES = 0.75  # the rank is at most this fraction of the axes

GATE_UNITS = 128
GATE_STEPS = 300
GATE_TEMPERATURE = 4.0  # soft cell boundaries give two photos of one person nearly the same map
MAPS = 8
BLEND_SCALE = 0.3  # makes Adam move the maps more slowly than the shared one
SAMPLE_BATCHES = 16  # batches sampled to estimate the initial shifts and the bin edges
SHIFT_RIDGE = 20


def fit_learned(
    rng: np.random.Generator,
    embeddings: np.ndarray,
    subjects: np.ndarray,
    population: Population,
    *,
    privacy: float,
    steps: int,
) -> dict[str, Any]:
    """The float32 arrays that `equalise_learned` and `output_edges` take, and each step's loss."""
    chosen, people = own_sample(rng, subjects)
    rows, trust = population.coordinates(embeddings[chosen]), own_trust(people)
    course = prepare(rng, population, rows, people)
    ratios = eigh(course.pooled, course.within, eigvals_only=True)[::-1]
    rank, leak_weight = dialled(privacy, ratios, trust)
    material = jax.device_put(course.material)

    gate_batches = course.batches(rng, min(steps, GATE_STEPS))
    gate = jax.device_get(descent.train_gate(_first_gate(rng, course), material, gate_batches))
    gate |= {name: gate[name] / GATE_TEMPERATURE for name in ("linear", "readout", "bias")}
    sample = course.batches(rng, SAMPLE_BATCHES)
    faces, chances = jax.device_get(_gated(gate, material, sample))
    start = _first_equaliser(course, gate, faces, chances, rank)
    equaliser, losses = descent.train_maps(start, material, course.batches(rng, steps), leak_weight)

    drawn, own = np.split(_outputs(equaliser, np.vstack([faces, rows])), [len(faces)])
    return _float32(
        {
            "centre": population.centre,
            "whitener": population.axes / population.spreads,
            "equaliser": equaliser,
            "output_mean": (1 - trust) * drawn.mean(0) + trust * mean_weights(people) @ own,
            "output_covariance": np.cov(drawn.T),
            "losses": losses,
        }
    )


def dialled(privacy: float, ratios: np.ndarray, trust: float) -> tuple[int, float]:
    """The equaliser's output rank and the weight of its leak loss, for a `privacy` setting.

    The rank scales with 1 / sqrt(privacy), and the weight with privacy^2. A face model with
    separation to spare gets a lower rank, which leaks less.

    With few training people the weight is lower. Most of the leak then comes from how users differ
    from the population, and a higher weight would harm recognition without removing that.

    Args:
        privacy: the user's setting; higher hides more.
        ratios: each axis's variance divided by its within-person variance, largest first.
        trust: from `own_trust`.
    """
    leak_weight = np.interp(trust, (0, 1), LEAK_WEIGHTS)
    ample = separation(ratios) >= AMPLE_SEPARATION
    enough = np.clip(ample.argmax() + 1 if ample.any() else RANKS[1], *RANKS)
    rank = min(enough, MOST_OF_AXES * len(ratios)) / np.sqrt(privacy)
    return int(np.clip(round(rank), 2, len(ratios))), float(leak_weight * privacy**2)


def output_edges(params: Mapping[str, Any], bins: int) -> np.ndarray:
    """The (k - 1, L) edges that cut each enlarged value into k equally likely bins.

    Empirical quantiles of a few people would be noisy enough to raise the EER. The outputs are
    nearly uniform on a sphere, where a coordinate has a beta distribution, so this uses the
    quantiles of that distribution.
    """
    rotations = params["rotations"]
    rank = len(rotations)
    quantiles = 2 * betaincinv((rank - 1) / 2, (rank - 1) / 2, np.arange(1, bins) / bins) - 1
    variances = np.sum(params["output_covariance"] @ rotations * rotations, axis=0)
    edges = params["output_mean"] @ rotations + np.outer(quantiles, np.sqrt(rank * variances))
    return edges.astype(np.float32)


def _first_gate(rng: np.random.Generator, course: Course) -> dict[str, np.ndarray]:
    """The initial gate: a linear discriminant of the cells, scaled down to be less confident."""
    cells, axes = course.cells, len(course.pooled)
    linear = 0.7 * np.linalg.solve(course.pooled, cells.means.T)
    return _float32(
        {
            "linear": linear,
            "units": rng.standard_normal((axes, GATE_UNITS)) / np.sqrt(axes),
            "readout": np.zeros((GATE_UNITS, len(cells.mix))),
            "bias": np.log(cells.mix) - np.sum(cells.means * linear.T, axis=1) / 2,
        }
    )


def _first_equaliser(
    course: Course, gate: dict[str, np.ndarray], faces: np.ndarray, chances: np.ndarray, rank: int
) -> dict[str, Any]:
    """The initial weights: least-squares shifts, within-cell discriminant axes, and zero maps."""
    cells = course.cells
    normal = chances.T @ chances + SHIFT_RIDGE * np.eye(len(cells.mix))
    shifts = cells.means + np.linalg.solve(normal, chances.T @ (faces - chances @ cells.means))

    ratios, axes = eigh(course.pooled, course.within)
    # Each map starts with one of the main patterns by which the cells' covariances differ.
    pooled = np.tensordot(cells.mix, cells.covariances, axes=1)
    differences = contrasts(cells.covariances, pooled).reshape(len(cells.mix), -1)
    patterns = groups.strongest(differences.T * np.sqrt(cells.mix), MAPS)
    strengths = np.linalg.norm(patterns, axis=1) + 1e-9
    return _float32(
        {
            "gate": gate,
            "shifts": shifts,
            "blends": BLEND_SCALE
            * patterns.T
            / np.sqrt(strengths * strengths[0] * cells.mix[:, None]),
            "shared": axes[:, -rank:] / np.sqrt(ratios[-rank:].mean()),
            "maps": np.zeros((len(axes), MAPS * rank)),
        }
    )


@jax.jit
def _gated(gate: Any, material: Any, batches: Any) -> tuple[jax.Array, jax.Array]:
    """Faces sampled for `batches`, and the gate's probability of each cell for each face."""
    faces = jax.lax.map(lambda batch: draw_pairs(material, batch), batches)
    faces = faces.reshape(-1, faces.shape[-1])
    return faces, jax.nn.softmax(Gate(gate)(faces))


def _outputs(equaliser: Any, rows: np.ndarray) -> np.ndarray:
    return np.asarray(jax.jit(lambda arrays, rows: GatedEqualiser(arrays)(rows))(equaliser, rows))


def _float32(arrays: dict[str, Any]) -> dict[str, Any]:
    return jax.tree.map(lambda array: np.array(array, np.float32, order="C"), arrays)
