"""Bayesian optimisation of hyperparameters. No other module imports scikit-optimize."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import skopt
from skopt.learning import GaussianProcessRegressor
from skopt.learning.gaussian_process.kernels import Matern

Point = dict[str, Any]

# The surrogate's prior, on a space scaled to the unit cube. It is fixed, since a dozen noisy points
# are too few to estimate it from.
KERNEL = Matern(length_scale=0.5, nu=2.5)
NOISE = 0.05  # as a share of the variance of the objective


def search(
    objective: Callable[[Point], float],
    space: Mapping[str, Any],
    start: Mapping[str, Any],
    trials: int,
    seed: int,
) -> list[Point]:
    """Tries `trials` points, and returns them from the highest `objective` to the lowest.

    `start` is tried first and wins ties. If every dimension is a list of choices and there are at
    most `trials` combinations, each combination is tried once.
    """

    def named(point: Sequence) -> Point:
        return {name: np.asarray(value).item() for name, value in zip(space, point, strict=True)}

    first = [start[name] for name in space]
    choices = all(isinstance(dimension, list) for dimension in space.values())
    if choices and len(grid := list(itertools.product(*space.values()))) <= trials:
        points = sorted(grid, key=lambda point: list(point) != first)
        return sorted(map(named, points), key=objective, reverse=True)

    optimiser = skopt.Optimizer(
        [
            skopt.space.Categorical(dimension) if isinstance(dimension, list) else dimension
            for dimension in space.values()
        ],
        base_estimator=GaussianProcessRegressor(KERNEL, NOISE, None, normalize_y=True),
        n_initial_points=max(trials // 2, 4),
        acq_func="EI",
        acq_optimizer="sampling",
        acq_optimizer_kwargs={"n_points": 512},
        random_state=seed,
    )
    for trial in range(trials):
        point = optimiser.ask() if trial else first
        optimiser.tell(point, -objective(named(point)), fit=trial < trials - 1)
    return [named(optimiser.Xi[trial]) for trial in np.argsort(optimiser.yi, kind="stable")]
