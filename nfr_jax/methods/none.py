"""No protection: the embedding is stored as it is, and compared by cosine."""

from nfr_jax.model.base import Model

METHOD = Model
