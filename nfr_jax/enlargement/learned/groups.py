"""Expresses the differences between demographic groups as a small matrix, for the leak loss.

The loss is a weighted sum, over groups, of the squared difference between the group's average and
the overall average. Each difference is linear in the cells' averages M, so the sum is |C M|^2 for
some matrix C, whose rows are called *contrasts*. To save time, C is cut down to a low rank.
"""

import numpy as np


def differences(mix: np.ndarray, tables: list[np.ndarray], *, pair_weight: float) -> np.ndarray:
    """The (groups, cells) contrasts: sqrt(group weight) * (the group's cell proportions - `mix`).

    Args:
        mix: (cells,), the overall cell proportions, summing to one.
        tables: for each attribute, the (cells, classes) fraction of each cell in each class.
        pair_weight: the weight of a crossed group such as "women from 34", where "women" has 1.
            The attribute with the fewest classes is crossed with each other one.
    """
    weighted = [(1.0, table) for table in tables]
    if pair_weight:
        first, *others = sorted(tables, key=lambda table: (table.shape[1], -mix @ table.sum(1)))
        crossed = ((first[:, :, None] * table[:, None]).reshape(len(mix), -1) for table in others)
        weighted += [(pair_weight, table) for table in crossed]
    rows = []
    for weight, table in weighted:
        members = (mix[:, None] * table).T
        members = members[members.sum(1) > 1e-6]
        sizes = members.sum(1, keepdims=True)
        # An attacker counts a small class as much as a large one, but learns it less well.
        weights = weight * sizes.sum() * np.sqrt(sizes) / np.sqrt(sizes).sum()
        rows.append(np.sqrt(weights) * (members / sizes - mix))
    return np.vstack(rows)


def strongest(contrasts: np.ndarray, count: int) -> np.ndarray:
    """A matrix R of `count` rows with |R @ M|^2 close to |contrasts @ M|^2, by truncated SVD.

    If `contrasts` has too few rows or columns, R is padded with rows of zeros.
    """
    _, values, rows = np.linalg.svd(contrasts, full_matrices=False)
    kept = (values[:, None] * rows)[:count]
    return np.pad(kept, ((0, count - len(kept)), (0, 0)))
