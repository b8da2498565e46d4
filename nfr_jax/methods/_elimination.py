"""The incremental variable elimination that `ive` and `multi_ive` share."""

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.common.parallel import cores
from nfr_jax.data.attributes import labelled
from nfr_jax.data.dataset import Dataset

TREES = 30  # as in the authors' code


def standardised(data: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The embeddings with mean 0 and variance 1 in each feature, their mean, and their spread."""
    mean, spread = data.embeddings.mean(0), data.embeddings.std(0)
    spread[spread == 0] = 1
    return (data.embeddings - mean) / spread, mean, spread


def kept_features(
    rng: np.random.Generator,
    data: Dataset,
    features: np.ndarray,
    drop: int,
    step: int,
    safe: int = 0,
) -> np.ndarray:
    """The columns of `features` left after dropping the `drop` that best predict `data`'s labels.

    The forests are fitted again after every `step` columns. The first `safe` are never dropped.
    """
    from sklearn.ensemble import RandomForestClassifier

    kept = np.arange(width := features.shape[1])
    if not 0 <= drop <= (most := width - max(safe, 1)) or step < 1 or safe < 0:
        raise InputError(f"IVE drops 0 to {most} features, not {drop}, in steps from 1.")
    while (left := drop - (width - len(kept))) > 0:
        importance = np.zeros(len(kept))
        for rows, classes in labelled(data):
            seed = int(rng.integers(2**31))
            forest = RandomForestClassifier(TREES, n_jobs=cores(), random_state=seed)
            importance += forest.fit(features[rows][:, kept], classes).feature_importances_
        kept = np.delete(kept, safe + np.argsort(-importance[safe:])[: min(step, left)])
    return kept
