"""Fits the equaliser of `nfr_learned`: a closed-form initialisation, then training with Optax."""

from typing import Any

import jax
import numpy as np
from scipy.linalg import eigh

from nfr_jax.common.batching import padded, padded_count
from nfr_jax.common.errors import InputError
from nfr_jax.data.dataset import Dataset
from nfr_jax.enlargement.learned import sampling, training
from nfr_jax.enlargement.learned.dial import Dial, chosen
from nfr_jax.enlargement.learned.maps import equalised
from nfr_jax.enlargement.moments import mean_weights, training_sample
from nfr_jax.enlargement.population import Population


def fit_learned(
    rng: np.random.Generator,
    own: Dataset,
    population: Population,
    privacy: float,
    given: Dial,
    gate_units: int,
    steps: int,
    maps: int = 8,
    gate_temperature: float = 4.0,  # soft cells give two photos of one person nearly the same map
) -> tuple[dict[str, Any], Dial]:
    """The arrays that `equalise_learned` and `with_rotations` take, and the settings used."""
    sample, people = training_sample(rng, own.subjects, sampling.MAX_ROWS)
    rows, trust = population.coordinates(own.embeddings[sample]), sampling.own_trust(people)
    data, pooled, within = sampling.prepare(rng, population, rows, people)
    ratios, axes = eigh(pooled, within)
    dial = chosen(given, privacy, ratios[::-1], trust)
    if (rank := dial.rank) > len(ratios):
        raise InputError(f"rank must be at most {len(ratios)} for this population, not {rank}.")

    # Training starts from the cells, taken halfway to their adapted copies. The gate starts as
    # their linear discriminant, scaled down to be less confident.
    mix, means = np.add(*np.split(data.chances, 2)), np.add(*np.split(data.means, 2)) / 2
    linear, placed = 0.7 * np.linalg.solve(pooled, means.T), jax.device_put(data)
    gate = {
        "linear": linear,
        "units": rng.standard_normal((len(axes), gate_units)) / np.sqrt(len(axes)),
        "readout": np.zeros((gate_units, len(mix))),
        "bias": np.log(mix) - np.sum(means * linear.T, axis=1) / 2,
    }
    gate_steps = min(steps, 300)
    gate = training.train_gate(gate, placed, *_plan(rng, data, gate_steps), gate_temperature)
    start = {
        "gate": gate,
        "shifts": means,
        "blends": 0.3 * rng.standard_normal((len(mix), maps)),  # small, so the maps move slowly
        "shared": axes[:, -rank:] / np.sqrt(ratios[-rank:].mean()),
        "maps": np.zeros((len(axes), maps * rank)),
    }
    plan = _plan(rng, data, steps)
    equaliser, losses = training.train_maps(start, placed, *plan, dial.margin, dial.leak_weight)

    drawn, real = jax.device_get(_outputs(equaliser, placed, sampling.batches(rng, data, 16)))
    own_mean = mean_weights(people) @ real[: len(rows)]
    arrays = {
        "centre": population.centre,
        "whitener": population.axes / population.spreads,
        "equaliser": equaliser,
        "output_mean": (1 - trust) * drawn.mean(0) + trust * own_mean,
        "output_covariance": np.cov(drawn.T),
        "losses": np.asarray(losses)[:steps],
    }
    return jax.tree.map(lambda array: np.array(array, np.float32, order="C"), arrays), dial


def _plan(
    rng: np.random.Generator, data: sampling.TrainingSet, steps: int
) -> tuple[sampling.Batch, int]:
    """Batches for `steps` steps, and `steps`. They are padded, so that few shapes are compiled."""
    count, batches = max(padded_count(steps), 2048), sampling.batches(rng, data, steps)
    return jax.tree.map(lambda array: padded(array, count), batches), steps


@jax.jit
def _outputs(arrays: Any, data: sampling.TrainingSet, batches: Any) -> tuple[jax.Array, jax.Array]:
    """The equaliser's outputs for the faces that `batches` draw, and for the own rows."""
    faces = jax.lax.map(lambda batch: sampling.draw_pairs(data, batch), batches)
    return equalised(arrays, faces.reshape(-1, faces.shape[-1])), equalised(arrays, data.own_rows)
