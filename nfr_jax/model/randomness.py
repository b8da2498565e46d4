"""Random draws for references.

With a key, row i of a call draws from `fold_in(key, i)`, and repeats exactly. Without one, every
bit comes from the operating system's generator, so that there is no seed to guess or to steal.
"""

import functools
import math
import os
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from nfr_jax.core.templates import digits, keyed_draws
from nfr_jax.errors import InputError

Key = jax.Array | None
ROWS = 256  # keyed rows a call, fixed so that one compilation serves every batch


def check_key(key: Key) -> None:
    """Refuses what is not a JAX key, such as a bare seed."""
    if key is not None and (not hasattr(key, "dtype") or np.shape(key) not in ((), (2,))):
        raise InputError("key must be None, or a key such as jax.random.key(0).")


def substream(key: Key, number: int) -> Key:
    """A key that is independent of every row of `key`."""
    return None if key is None else jax.random.fold_in(key, np.uint32(2**32 - 1 - number))


def draws(key: Key, rows: slice, length: int, bins: int) -> np.ndarray:
    """Uniform uint8 on 0..k-2, `length` for each of `rows`."""
    if key is not None:
        return _keyed(key, rows, keyed_draws, length, bins)
    return _system_digits((rows.stop - rows.start) * length, bins - 1).reshape(-1, length)


def uniform(key: Key, count: int, width: int) -> np.ndarray:
    """(count, width) float64, uniform inside the open interval from 0 to 1."""
    if key is None or not count:
        words = np.frombuffer(os.urandom(4 * count * width), np.uint32).reshape(count, width)
    else:
        words = _keyed(key, slice(0, count), _words, width)
    return (words + 0.5) / 2**32


def normal(key: Key, count: int, width: int) -> np.ndarray:
    """(count, width) float32 from the standard normal distribution."""
    from scipy.special import ndtri  # the gallery verbs start faster without SciPy

    return ndtri(uniform(key, count, width)).astype(np.float32)


def _system_digits(count: int, base: int) -> np.ndarray:
    """Exactly uniform digits. Bytes past the last whole multiple of base ** places are dropped."""
    places = max(places for places in range(1, 9) if base**places <= 256)
    rejected = bytes(range(256 - 256 % base**places, 256))
    needed, kept = math.ceil(count / places), b""
    while len(kept) < needed:
        fresh = os.urandom((needed - len(kept)) * 256 // (256 - len(rejected)) + 64)
        kept += fresh.translate(None, rejected) if rejected else fresh
    return digits(np.frombuffer(kept, np.uint8, needed), base, places)[:count]


def _words(key: jax.Array, width: int) -> jax.Array:
    return jax.random.bits(key, (width,), jnp.uint32)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _block(key: jax.Array, first: int, draw: Callable, settings: tuple[int, ...]) -> jax.Array:
    rows = first + jnp.arange(ROWS)
    return jax.vmap(lambda row: draw(jax.random.fold_in(key, row), *settings))(rows)


def _keyed(key: jax.Array, rows: slice, draw: Callable, *settings: int) -> np.ndarray:
    blocks = [_block(key, first, draw, settings) for first in range(rows.start, rows.stop, ROWS)]
    return np.concatenate(blocks)[: rows.stop - rows.start]
