"""What the two noise baselines of section 4.6 share."""

from nfr_jax.core.templates import Array
from nfr_jax.model.base import Model
from nfr_jax.model.randomness import Key, substream


class NoiseModel(Model):
    """Adds noise to the reference, and also to the probe if the option `noise_probe` is set."""

    def transform(self, embeddings: Array, key: Key) -> Array:
        if self.options["noise_probe"]:
            return self.protect(embeddings, substream(key, 0))
        return embeddings
