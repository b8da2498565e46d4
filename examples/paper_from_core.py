"""The paper's method from `nfr_jax.core` alone: enlarge, discretise, negate, compare.

The people are synthetic, and a random projection stands in for the trained network.
"""

import jax
import jax.numpy as jnp

import nfr_jax
from nfr_jax.core.templates import bin_edges, discretise, negate, nhd
from nfr_jax.core.vectors import unit

BINS, LENGTH = 3, 2048  # the paper's k and L
planes_key, draws_key = jax.random.split(jax.random.key(0))
faces = nfr_jax.synthetic_people(people=600, images=2).embeddings
train, enrolled, live = faces[:800], faces[800::2], faces[801::2]
planes = jax.random.normal(planes_key, (faces.shape[1], LENGTH))


def enlarge(embeddings):
    return jnp.tanh(unit(embeddings) @ planes)


edges = bin_edges(enlarge(train), BINS)
positives = discretise(enlarge(enrolled), edges)
# A key is for experiments only: whoever has these draws can undo the negation.
draws = jax.random.randint(draws_key, positives.shape, 0, BINS - 1)
negatives = negate(positives, draws)
scores = nhd(discretise(enlarge(live), edges)[:, None], negatives)

same = jnp.eye(len(live), dtype=bool)
eer = nfr_jax.metrics.eer(genuine=scores[same], impostor=scores[~same])
print(f"Synthetic people: mean genuine score {scores[same].mean():.3f}, EER {eer:.2%}")
