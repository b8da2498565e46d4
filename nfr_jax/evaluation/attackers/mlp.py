"""A perceptron with one hidden layer, trained on balanced draws of fresh references."""

import numpy as np
from sklearn.neural_network import MLPClassifier

from nfr_jax.evaluation.attacker import Attacker, Task
from nfr_jax.evaluation.attackers._whitening import VIEWS, whitened

DRAWS = 8  # times the labelled faces


def predict(task: Task, *, whiten: float = 1.0, decay: float = 0.3) -> np.ndarray:
    task, rng = whitened(task, whiten), np.random.default_rng(task.seed)
    weights = task.weights / np.bincount(task.labels, task.weights)[task.labels]
    rows = rng.choice(len(weights), max(DRAWS * len(weights), 2048), p=weights / weights.sum())
    gain = np.float32(np.sqrt(task.test.shape[1]))
    network = MLPClassifier(
        (192,),
        alpha=decay,
        batch_size=256,
        learning_rate_init=4e-3,
        max_iter=4,
        random_state=task.seed,
    )
    network.fit(
        gain * task.copies[rng.integers(len(task.copies), size=len(rows)), rows], task.labels[rows]
    )
    return network.predict(gain * task.test)


SPACE = {"whiten": [0.0, 1.0], "decay": [0.05, 0.3, 2.0]}
ATTACKERS = [Attacker(f"{view}_mlp", view, predict, SPACE) for view in VIEWS]
