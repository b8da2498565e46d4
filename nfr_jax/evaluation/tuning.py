"""Bayesian optimisation of hyperparameters. No other module imports scikit-optimize."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import skopt


def maximise(
    objective: Callable[[dict[str, Any]], float],
    space: Mapping[str, Any],
    start: Mapping[str, Any],
    trials: int,
    seed: int,
) -> dict[str, Any]:
    """The best of `trials` points, of which `start` is the first and wins ties.

    A space of choices alone that has no more than `trials` points is tried whole.
    """
    first = [start[name] for name in space]
    choices = all(isinstance(dimension, list) for dimension in space.values())
    if choices and len(grid := list(itertools.product(*space.values()))) <= trials:
        points = sorted(grid, key=lambda point: list(point) != first)
        return max((dict(zip(space, point, strict=True)) for point in points), key=objective)

    def named(point: list) -> dict[str, Any]:
        return {name: np.asarray(value).item() for name, value in zip(space, point, strict=True)}

    optimiser = skopt.Optimizer(
        [
            skopt.space.Categorical(dimension) if isinstance(dimension, list) else dimension
            for dimension in space.values()
        ],
        base_estimator="GP",
        n_initial_points=max(trials // 2, 4),
        acq_func="EI",
        acq_optimizer="sampling",
        acq_optimizer_kwargs={"n_points": 512},
        random_state=seed,
    )
    optimiser.base_estimator_.set_params(n_restarts_optimizer=0)  # a dozen points need none
    for trial in range(trials):
        point = optimiser.ask() if trial else first
        optimiser.tell(point, -objective(named(point)), fit=trial < trials - 1)
    return named(optimiser.Xi[int(np.argmin(optimiser.yi))])
