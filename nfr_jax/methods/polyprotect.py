"""PolyProtect (Krivokuća Hahn and Marcel 2022): a secret polynomial of each run of five values."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.core.templates import Array
from nfr_jax.core.vectors import unit
from nfr_jax.data.dataset import Dataset
from nfr_jax.model.base import Params
from nfr_jax.model.personal import PersonalModel
from nfr_jax.model.randomness import Key, substream, uniform

RUN = 5
LARGEST = 50  # absolute value of a coefficient
NEWTON_STEPS = 2  # a unit embedding's values are small, so the polynomial is nearly linear


@functools.partial(jax.jit, static_argnums=2)
def _polynomials(values: Array, secrets: Array, overlap: int) -> jax.Array:
    """Σ c v^e over each run of five values v, with secret coefficients c and exponents e.

    Runs lie along the last axis and share `overlap` values. The last run is padded with zeros.
    """
    step, width = RUN - overlap, values.shape[-1]
    starts = np.arange(0, width - overlap, step)
    padded = jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, starts[-1] + RUN - width)])
    runs = padded[..., starts[:, None] + np.arange(RUN)]
    coefficients, exponents = secrets[..., None, :RUN], secrets[..., None, RUN:]
    powers = sum(jnp.where(exponents == power, runs**power, 0) for power in range(1, RUN + 1))
    return jnp.sum(coefficients * powers, axis=-1)


@functools.partial(jax.jit, static_argnums=3)
def _solved(params: Params, encodings: Array, secrets: Array, overlap: int) -> jax.Array:
    """The most likely embedding for each encoding, by Gauss-Newton steps with a Gaussian prior."""
    mean, covariance = params["mean"], params["covariance"]

    def solve(record: tuple[jax.Array, jax.Array]) -> jax.Array:
        encode, face = functools.partial(_polynomials, secrets=record[1], overlap=overlap), mean
        for _ in range(NEWTON_STEPS):
            slopes = jax.jacfwd(encode)(face)
            spread = slopes @ covariance
            gram = spread @ slopes.T
            gram += 1e-3 * jnp.trace(gram) / len(gram) * jnp.eye(len(gram))
            gap = record[0] - encode(face) + slopes @ (face - mean)
            face = mean + jax.scipy.linalg.solve(gram, gap, assume_a="pos") @ spread
        return face

    return jax.lax.map(solve, (encodings, secrets), batch_size=16)


class PolyProtect(PersonalModel):
    @classmethod
    def train(cls, rng: np.random.Generator, data: Dataset, *, overlap: int = 2) -> Params:
        """The mean and covariance of the embeddings, which only `invert` uses.

        `overlap` is the number of values that neighbouring runs share.
        """
        if not 0 <= overlap < RUN or data.width < RUN:
            raise InputError(f"overlap must be from 0 to {RUN - 1}, and the width at least {RUN}.")
        faces = unit(data.embeddings)
        covariance = np.cov(faces, rowvar=False, bias=True) + 1e-8 * np.eye(faces.shape[1])
        return {"mean": faces.mean(0), "covariance": covariance.astype(np.float32)}

    def new_secrets(self, count: int, key: Key) -> Array:
        """Five distinct coefficients from -50 to 50 without 0, and an order of the exponents."""
        picks = uniform(key, count, 2 * LARGEST).argsort(stable=True)[:, :RUN] - LARGEST
        exponents = uniform(substream(key, 1), count, RUN).argsort(stable=True) + 1
        return jnp.hstack([picks + (picks >= 0), exponents]).astype(jnp.float32)

    def encode(self, embeddings: Array, secrets: Array) -> Array:
        return _polynomials(unit(embeddings), secrets, self.options["overlap"])

    def invert(self, references: Array) -> Array:
        return _solved(self.params, *self.split(references), self.options["overlap"])


METHOD = PolyProtect
