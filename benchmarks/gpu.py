"""Pairs into the histogram against a plain bf16 one-hot product in PyTorch.

Without a GPU it runs small on the CPU, which only shows that the benchmark works.
"""

import jax
import numpy as np
import torch

from benchmarks.measure import LENGTH, Result, model, seconds, symbols

TARGET_RATE = 50e9  # on an H100


def run():
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    size, count = (8192, 1 << 19) if device == "cuda" else (128, 2048)
    probes, references = symbols(size, 3, seed=1), symbols(count, 3)
    index, subjects = model().index(references), np.arange(count)

    def one_hot(templates):
        values = torch.from_numpy(templates).to(device)
        return torch.cat([values == value for value in range(3)], 1).bfloat16()

    left, tiles = one_hot(probes), one_hot(references).split(16_384)

    def peer():  # bf16 rounds counts above 256, so this is fast but not exact
        matches = ((left @ tile.T).float() for tile in tiles)
        return sum(torch.histc(tile, LENGTH + 1, 0, LENGTH) for tile in matches).cpu()

    ours = seconds(lambda: index.histograms(probes, subjects[:size], subjects))
    case, note = f"histogram on {device}", f"{size * count / ours / 1e9:.2f} billion/s"
    yield Result(case, ours, "PyTorch bf16", seconds(peer), 2 if device == "cuda" else None, note)
    if device == "cuda":
        yield Result(case, ours, "50 billion a second", size * count / TARGET_RATE, 1)
