"""Decision trees (CART, with the Gini index) on features that have few levels.

scikit-learn sorts every feature that it tries at every node. Counting the classes at each level
finds the same split several times as fast.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nfr_jax.common.native import compiled
from nfr_jax.evaluation.attacker import LEVELS

# One integer holds two counts, so that one addition updates both: distinct rows in its high half,
# and draws in its low half.
ROW = 1 << 32
DRAWS = ROW - 1
AT_ONCE = 16  # features
_lowest_bit: Any = trailing_zeros


@compiled
def add_votes(
    votes: np.ndarray,
    test: np.ndarray,
    asked: np.ndarray,
    columns: np.ndarray,
    labels: np.ndarray,
    draws: np.ndarray,
    leaf: int,
    tried: int,
    rng: np.random.Generator,
) -> None:
    """Grows a tree, and adds to each test row's `votes` the class shares of the leaf it falls in.

    The test rows are sent down the tree while it grows, so it is never stored.

    Args:
        votes: (m, classes).
        test: (m, features) levels.
        asked: the numbers of the test rows to vote on.
        columns: (features, n) levels of the training rows.
        labels: (n,) class numbers.
        draws: (n,), how often each training row is in this tree's sample.
        leaf: the fewest distinct rows in a leaf.
        tried: how many random features a node tries. It goes on until one of them can split it.
        rng: draws the features.
    """
    classes, features = votes.shape[1], np.arange(len(columns))
    counts, totals = np.zeros((LEVELS, classes), np.int64), np.zeros(classes, np.int64)
    left, nodes = np.zeros(classes, np.int64), [(np.flatnonzero(draws).astype(np.uint32), asked)]
    gathered = np.empty((AT_ONCE, len(labels)), np.uint8)
    while nodes:
        rows, asked = nodes.pop()
        kinds, weights = labels[rows].astype(np.uint32), ROW + draws[rows]
        totals[:] = 0
        for i in range(len(rows)):
            totals[kinds[i]] += weights[i]
        whole, best, feature, cut = totals.sum(), 0.0, 0, 0
        divisible = len(asked) and len(rows) >= 2 * leaf and totals[kinds[0]] < whole
        for turn in range(len(features) if divisible else 0):
            if turn >= tried and best:
                break
            if turn % AT_ONCE == 0:  # read ahead, so that the waits for memory overlap
                for ahead in range(turn, min(turn + AT_ONCE, len(features))):
                    place = ahead + int(rng.random() * (len(features) - ahead))
                    features[ahead], features[place] = features[place], features[ahead]
                for ahead in range(turn, min(turn + AT_ONCE, len(features))):
                    column, into = columns[features[ahead]], gathered[ahead - turn]
                    for i in range(len(rows)):
                        into[i] = column[rows[i]]
            levels, present = gathered[turn % AT_ONCE], 0  # a bit for each level in this node
            for i in range(len(rows)):
                counts[levels[i], kinds[i]] += weights[i]
                present |= 1 << levels[i]
            left[:] = 0
            while present:
                level = np.uint8(_lowest_bit(present))
                present &= present - 1
                below, left_squares, right_squares = 0, 0, 0
                for kind in range(classes):
                    left[kind] += counts[level, kind]
                    counts[level, kind] = 0
                    below += left[kind]
                    left_squares += (left[kind] & DRAWS) ** 2
                    right_squares += ((totals[kind] - left[kind]) & DRAWS) ** 2
                above = whole - below
                if below >= leaf * ROW and above >= leaf * ROW:
                    purity = left_squares / (below & DRAWS) + right_squares / (above & DRAWS)
                    if purity > best:
                        best, feature = purity, features[turn]
                        cut = (level + _lowest_bit(present)) // 2
        if best:
            lower, asked_lower = columns[feature][rows] <= cut, test[:, feature][asked] <= cut
            nodes.append((rows[lower], asked[asked_lower]))
            nodes.append((rows[~lower], asked[~asked_lower]))
            continue
        for row in asked:
            for kind in range(classes):
                votes[row, kind] += (totals[kind] & DRAWS) / (whole & DRAWS)
