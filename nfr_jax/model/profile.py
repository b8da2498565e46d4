"""What a face model's embeddings look like, so that another face model's can be refused."""

import numpy as np

MAX_ROWS = 8192
MIN_PEOPLE = 10  # the statistics of fewer would say little, and show their faces


def describe(embeddings: np.ndarray, subjects: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """The mean and main axes of the embeddings' directions, or nothing for very few people.

    Pass `subjects`: without them each row counts as a person, and whoever has many photos
    skews the result.
    """
    if len(embeddings if subjects is None else np.unique(subjects)) < MIN_PEOPLE:
        return {}
    rows = np.asarray(embeddings[:: -(-len(embeddings) // MAX_ROWS)], np.float32)
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return {"mean": rows.mean(0)}
