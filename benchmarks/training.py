"""The enlargement network against PyTorch with the same recipe, compilation included."""

import itertools

import jax
import numpy as np
import torch

from benchmarks.measure import LENGTH, Result, faces, timed
from nfr_jax.common.parallel import cores
from nfr_jax.core.vectors import unit
from nfr_jax.enlargement.network import modules, training

HIDDEN, EPOCHS, BATCH = (256, 512), 50, 256


def peer(inputs, labels, length):
    sizes, layers = (inputs.shape[1], *HIDDEN, length), []
    activations = (torch.nn.ReLU, torch.nn.ReLU, torch.nn.Tanh)
    for (before, after), activation in zip(itertools.pairwise(sizes), activations, strict=True):
        norm = torch.nn.BatchNorm1d(after, modules.EPSILON, 1 - modules.MOMENTUM)
        layers += [torch.nn.Linear(before, after), activation(), norm, torch.nn.Dropout(0.5)]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(length, int(labels.max()) + 1))
    optimiser = torch.optim.Adadelta(model.parameters(), lr=0.5, rho=0.95, eps=1e-7)
    rng = np.random.default_rng(0)
    for _ in range(EPOCHS):
        for rows in np.resize(rng.permutation(len(inputs)), (-(-len(inputs) // BATCH), BATCH)):
            optimiser.zero_grad()
            logits = model(torch.from_numpy(inputs[rows]))
            torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels[rows])).backward()
            optimiser.step()


def compare(people, length):
    inputs, labels = unit(faces(people, 4).embeddings), np.arange(4 * people) // 4
    rng, optimiser = np.random.default_rng(0), training.optimiser_of("adadelta", 0.5)
    recipe = {"optimiser": optimiser, "epochs": EPOCHS, "batch_size": BATCH, "loss": "categorical"}

    def train():
        network = modules.Classifier(rng, (inputs.shape[1], *HIDDEN, length, people), 0.5)
        return training.train(rng, network, inputs, labels, **recipe)[0].folded()

    jax.clear_caches()
    ours, _ = timed(train)
    theirs, _ = timed(lambda: peer(inputs, labels, length))
    return Result(f"train on {people} people, L={length}", ours, "PyTorch", theirs, 1.5)


def run():
    torch.set_num_threads(cores())
    yield compare(190, 1024)
    yield compare(640, LENGTH)
