"""The groups that must look alike, as a few contrasts that the leak loss can afford.

The loss is a weighted sum over groups of the squared difference between a group's average and
everybody's. Each such difference is linear in the cells' averages, so the sum is |C M|^2 for a
matrix C of contrasts and the cells' averages M. Only the strongest rows of C are kept.
"""

import numpy as np

PAIR_WEIGHT = 0.2  # of groups such as "women from 34", beside 1 for "women"


def differences(mix: np.ndarray, tables: list[np.ndarray], *, pairs: bool) -> np.ndarray:
    """(groups, cells): each group's mix of cells less `mix`, times the root of its weight.

    Args:
        mix: (cells,), summing to one.
        tables: for each attribute, the (cells, classes) share of each cell in each class.
        pairs: whether the classes of the attribute with the fewest are crossed with the others'.
    """
    weighted = [(1.0, table) for table in tables]
    if pairs:
        first, *others = sorted(tables, key=lambda table: (table.shape[1], -mix @ table.sum(1)))
        crossed = ((first[:, :, None] * table[:, None]).reshape(len(mix), -1) for table in others)
        weighted += [(PAIR_WEIGHT, table) for table in crossed]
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
    """`count` rows that give most of |contrasts @ M|^2 for any M. Spare rows are zero."""
    _, values, rows = np.linalg.svd(contrasts, full_matrices=False)
    kept = (values[:, None] * rows)[:count]
    return np.pad(kept, ((0, count - len(kept)), (0, 0)))
