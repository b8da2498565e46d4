"""An enlargement that is trained end to end, through the expected score against negative templates.

It runs on synthetic people. The file is also a method: nfr --config.methods=./end_to_end.py
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

import nfr_jax

EDGES = jnp.array([[-0.43], [0.43]])  # a standard normal's thirds, for training only


class Network(nn.Module):
    length: int

    @nn.compact
    def __call__(self, x):
        x = nn.Dense(self.length)(x / jnp.linalg.norm(x, axis=-1, keepdims=True))
        return nn.LayerNorm(use_scale=False, use_bias=False)(x)


class EndToEnd(nfr_jax.NegativeModel):
    late_options = ("bins",)  # training ignores k, so a study may share it between values of k
    trial_options = {"steps": 2}

    @classmethod
    def train(cls, rng, data, *, bins=3, length=256, steps=200):
        order = np.argsort(data.subjects)
        pairs = np.c_[order[:-1], order[1:]]
        pairs = pairs[data.subjects[pairs[:, 0]] == data.subjects[pairs[:, 1]]]
        network, optimiser = Network(length), optax.adam(3e-3)
        # A JAX key has only 64 bits. If the model must stay secret, draw its weights from `rng`.
        weights = network.init(jax.random.key(rng.integers(2**31)), data.embeddings[:1])

        def loss(weights, faces):  # each probe should pick its own person's reference
            soft = nfr_jax.soft_bins(network.apply(weights, faces), EDGES.repeat(length, 1), 0.2)
            scores = nfr_jax.expected_nhd(soft[:, None, 0], soft[None, :, 1])
            return -jnp.diag(jax.nn.log_softmax(40 * scores)).mean()

        @jax.jit
        def step(weights, state, faces):
            value, slopes = jax.value_and_grad(loss)(weights, faces)
            updates, state = optimiser.update(slopes, state)
            return optax.apply_updates(weights, updates), state, value

        state, losses = optimiser.init(weights), []
        for _ in range(steps):
            weights, state, value = step(weights, state, data.embeddings[rng.choice(pairs, 64)])
            losses.append(value)
        return cls.with_edges({"weights": weights, "losses": np.array(losses)}, data, bins, length)

    @staticmethod
    def enlarge(params, embeddings):
        length = len(params["weights"]["params"]["Dense_0"]["bias"])
        return Network(length).apply(params["weights"], embeddings)


if __name__ == "__main__":
    data = nfr_jax.synthetic_people(people=1500, images=2)
    # Four values vary from photo to photo, as with lighting. Training can learn to ignore them.
    data.embeddings[:, :4] += np.random.default_rng(0).normal(0, 0.3, (len(data), 4))
    train, test = nfr_jax.split(data, (4, 1))
    same = np.eye(len(test) // 2, dtype=bool)
    for steps in (0, 200):
        model = nfr_jax.fit(train.embeddings, train.subjects, EndToEnd, seed=0, steps=steps)
        references = model.reference(test.embeddings[::2], jax.random.key(0))
        scores = model.scores(model.probe(test.embeddings[1::2]), references)
        eer = nfr_jax.metrics.eer(genuine=scores[same], impostor=scores[~same])
        print(f"Synthetic people, after {steps} steps: EER {eer:.2%}")
