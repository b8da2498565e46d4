"""Scaling for the views whose columns are principal axes."""

import dataclasses

import numpy as np

from nfr_jax.evaluation.attacker import Task

VIEWS = ("axes", "reconstruction")


def whitened(task: Task, whiten: float) -> Task:
    """`task` with each column scaled by about variance ** (-whiten / 2).

    0 keeps the columns' proportions, and 1 gives them equal variance. All are then scaled so that
    the variances sum to one.
    """
    variances = task.train.var(0) + 1e-20
    scale = (variances + 1e-4 * variances.mean()) ** (-whiten / 2)
    scale /= np.sqrt(variances @ scale**2)
    scaled = {name: getattr(task, name) * scale for name in ("train", "test", "copies")}
    return dataclasses.replace(task, **scaled)
