"""Matching on an accelerator, with the references sharded over this host's devices.

References stay bit-packed on the device, and are unpacked one tile at a time for `product`. Both
sides are padded to powers of two, so there are few shapes to compile.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

from nfr_jax.common.batching import padded, padded_count
from nfr_jax.common.parallel import spans
from nfr_jax.core.templates import share_of
from nfr_jax.matching import product
from nfr_jax.matching.packing import Layout

PROBE_BLOCK = 8192
TILE_COLUMNS = 1 << 27  # int8 entries of one-hot references per device
MAX_TILE = 1 << 16  # references per device
LANES = 256  # copies of the histogram, so that atomic adds seldom collide
PADDING = -1  # the subject number of a padded row


def _distances(layout: Layout, widened: Any, packed: jax.Array) -> jax.Array:
    bits = jnp.unpackbits(packed, axis=-1, count=layout.length, bitorder="little")
    symbols = functools.reduce(jnp.add, (bits[:, n] << n for n in range(layout.shape[0])))
    return product.differing(widened, symbols)


def _all(layout: Layout, found: jax.Array, own: jax.Array, stored: jax.Array) -> jax.Array:
    return found


def _best(
    top: int, layout: Layout, found: jax.Array, own: jax.Array, stored: jax.Array
) -> jax.Array:
    """Each probe's `top` (distance, position) pairs. `stored` holds the references' positions."""
    real = jnp.where(stored == PADDING, -1, found).astype(jnp.float32)
    values, columns = jax.lax.top_k(real, min(top, len(stored)))
    return jnp.stack([values.astype(jnp.int32), stored[columns]], axis=-1)


def count(layout: Layout, found: jax.Array, own: jax.Array, stored: jax.Array) -> jax.Array:
    """(2, 1, L + 1) histograms of the distances in `found`, for genuine and impostor pairs.

    `own` and `stored` are the subject numbers of the probes and of the references.
    """
    size = layout.length + 1
    real = (own[:, None] != PADDING) & (stored != PADDING)
    cells = jnp.where(real, found + size * (own[:, None] != stored), 2 * size)
    lanes = jnp.arange(len(stored)) % LANES
    counts = jnp.zeros((LANES, 2 * size), jnp.int32).at[lanes, cells].add(1, mode="drop")
    return counts.sum(0).reshape(2, 1, size)


@functools.cache
def _kernel(mesh: Mesh, layout: Layout, reduce: Callable, *settings: int) -> Callable:
    """A jitted function that applies `reduce` on each device, and joins the results on axis 1."""

    def local(widened: Any, own: jax.Array, packed: jax.Array, stored: jax.Array) -> jax.Array:
        return reduce(*settings, layout, _distances(layout, widened, packed), own, stored)

    inputs = (Spec(), Spec(), Spec("references"), Spec("references"))
    output = Spec(None, "references")
    return jax.jit(jax.shard_map(local, mesh=mesh, in_specs=inputs, out_specs=output))


class AcceleratorMatcher:
    """Compares probes with packed references on a GPU or TPU. It is exact on any device."""

    def __init__(self, layout: Layout, packed: np.ndarray) -> None:
        self.layout, self.count = layout, len(packed)
        self.mesh = Mesh(np.array(jax.local_devices()), ("references",))
        most = min(TILE_COLUMNS // (layout.length * (layout.bins - 1)), MAX_TILE)
        each = min(most, -(-self.count // self.mesh.size))
        self.tile = padded_count(each, MAX_TILE) * self.mesh.size
        self.tiles = self._place(packed, 0)
        self.positions = self._place(np.arange(self.count, dtype=np.int32), PADDING)

    def scores(self, probes: np.ndarray, out: np.ndarray) -> None:
        """Writes the NHD of every pair to `out`."""
        for rows, results in self._run(_kernel(self.mesh, self.layout, _all), probes):
            for columns, found in zip(spans(self.count, self.tile), results, strict=True):
                target = out[rows, columns]
                target[:] = np.asarray(found)[: target.shape[0], : target.shape[1]]
        out /= self.layout.length

    def candidates(self, probes: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
        """NHD and positions of a superset of each probe's best `top` references."""
        kernel = _kernel(self.mesh, self.layout, _best, top)
        parts = [
            np.hstack(jax.device_get(list(results)))[: rows.stop - rows.start]
            for rows, results in self._run(kernel, probes)
        ]
        found = np.vstack(parts).astype(np.int64)
        return share_of(found[..., 0], self.layout.length), found[..., 1]

    def histograms(self, probes: np.ndarray, own: np.ndarray, stored: np.ndarray) -> np.ndarray:
        """(2, L + 1) counts of each distance, for genuine and impostor pairs.

        `own` and `stored` are the subject numbers of the probes and of the references.
        """
        kernel = _kernel(self.mesh, self.layout, count)
        counts = np.zeros((2, self.layout.length + 1), np.int64)
        for _, results in self._run(kernel, probes, own, self._place(stored, PADDING)):
            counts += np.hstack(jax.device_get(list(results))).sum(1, dtype=np.int64)
        return counts

    def _place(self, rows: np.ndarray, fill: int) -> list[jax.Array]:
        sharding = NamedSharding(self.mesh, Spec("references"))
        tiles = (padded(rows[span], self.tile, fill) for span in spans(len(rows), self.tile))
        return [jax.device_put(tile, sharding) for tile in tiles]

    def _run(
        self,
        kernel: Callable,
        probes: np.ndarray,
        own: np.ndarray | None = None,
        stored: list[jax.Array] | None = None,
    ) -> Iterator[tuple[slice, Iterator[jax.Array]]]:
        """For each block of probes, the kernel's result on each tile."""
        own = np.zeros(len(probes), np.int32) if own is None else own
        for rows in spans(len(probes), PROBE_BLOCK):
            count = padded_count(rows.stop - rows.start, PROBE_BLOCK)
            sides = padded(probes[rows], count), padded(own[rows], count, PADDING)
            block, numbers = jax.device_put(sides, NamedSharding(self.mesh, Spec()))
            compare = functools.partial(kernel, product.widen(block, self.layout.bins), numbers)
            yield rows, map(compare, self.tiles, stored or self.positions)
