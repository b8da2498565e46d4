"""Fits the equaliser of `nfr_learned`: closed forms give a start, and Optax does the rest."""

from typing import Any

import jax
import numpy as np
from scipy.linalg import eigh

from nfr_jax.enlargement.learned import descent, groups
from nfr_jax.enlargement.learned.denoising import contrasts
from nfr_jax.enlargement.learned.losses import draw_pairs
from nfr_jax.enlargement.learned.material import Course, own_sample, prepare
from nfr_jax.enlargement.learned.modules import Gate
from nfr_jax.enlargement.population import Population

GATE_UNITS = 128
GATE_STEPS = 300
GATE_TEMPERATURE = 3.0  # soft borders keep two photos of one person on nearly the same map
MAPS = 8
BLEND_SCALE = 0.3  # makes Adam move the maps more slowly than the shared one
SHIFT_BATCHES = 16
SHIFT_RIDGE = 20


def fit_learned(
    rng: np.random.Generator,
    embeddings: np.ndarray,
    subjects: np.ndarray,
    population: Population,
    *,
    rank: int,
    leak_weight: float,
    steps: int,
) -> dict[str, Any]:
    """The float32 arrays that `equalise_learned` applies, and each step's loss under "losses"."""
    chosen, people = own_sample(rng, subjects)
    course = prepare(rng, population, population.coordinates(embeddings[chosen]), people)
    material = jax.device_put(course.material)
    gate_batches = course.batches(rng, min(steps, GATE_STEPS))
    gate = jax.device_get(descent.train_gate(_first_gate(rng, course), material, gate_batches))
    gate |= {name: gate[name] / GATE_TEMPERATURE for name in ("linear", "readout", "bias")}
    start = _first_equaliser(rng, course, gate, rank)
    equaliser, losses = descent.train_maps(start, material, course.batches(rng, steps), leak_weight)
    whitener = population.axes / population.spreads
    return _float32(
        {
            "centre": population.centre,
            "whitener": whitener,
            "equaliser": equaliser,
            "losses": losses,
        }
    )


def _first_gate(rng: np.random.Generator, course: Course) -> dict[str, np.ndarray]:
    """A linear discriminant, a little less sure than it would be of Gaussians."""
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
    rng: np.random.Generator, course: Course, gate: dict[str, np.ndarray], rank: int
) -> dict[str, Any]:
    """Least-squares shifts, the axes that best tell people of one cell apart, and no maps yet."""
    cells = course.cells
    faces, chances = jax.device_get(
        _gated(gate, course.material, course.batches(rng, SHIFT_BATCHES))
    )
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
    """Drawn faces, and the gate's chance of each cell for them."""
    faces = jax.lax.map(lambda batch: draw_pairs(material, batch), batches)
    faces = faces.reshape(-1, faces.shape[-1])
    return faces, jax.nn.softmax(Gate(gate)(faces))


def _float32(arrays: dict[str, Any]) -> dict[str, Any]:
    return jax.tree.map(lambda array: np.array(array, np.float32, order="C"), arrays)
