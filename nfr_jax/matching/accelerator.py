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
from nfr_jax.common.devices import COMPILER
from nfr_jax.common.parallel import spans
from nfr_jax.core.templates import share_of
from nfr_jax.matching import histogram, product
from nfr_jax.matching.packing import Layout

PROBE_BLOCK = 4096
FEW_PROBES = 8  # up to this many, XOR and popcount beat unpacking the references for a product
TILE_COLUMNS = 1 << 29  # int8 entries of one-hot references per device
MAX_TILE = 1 << 16  # references per device
GROUP = 128  # references that a search passes over at once, if their best is not good enough
PADDING = -1  # the subject number of a padded row


def distances(layout: Layout, probes: jax.Array, packed: jax.Array) -> jax.Array:
    """(n, m) int32: NHD × L between packed probes and packed references."""
    if len(probes) > FEW_PROBES:
        return product.differing(layout.unpack(probes), layout.unpack(packed), layout.bins)
    planes = jnp.unstack(probes.view(jnp.uint32)[:, None] ^ packed.view(jnp.uint32), axis=2)
    return jax.lax.population_count(functools.reduce(jnp.bitwise_or, planes)).sum(-1, jnp.int32)


def _all(layout: Layout, found: jax.Array, own: jax.Array, stored: jax.Array) -> jax.Array:
    return found


def _best(
    top: int, layout: Layout, found: jax.Array, own: jax.Array, stored: jax.Array
) -> jax.Array:
    """Each probe's `top` (distance, position) pairs. `stored` holds the references' positions.

    They lie in the `top` groups with the highest maxima, so only those groups are sorted.
    """
    size = min(GROUP, len(stored))
    groups, places = found.reshape(len(found), -1, size), stored.reshape(-1, size)
    maxima = groups.max(-1, where=places != PADDING, initial=-1).astype(jnp.float32)
    chosen = jax.lax.top_k(maxima, min(top, len(places)))[1].sort()  # the first wins a tie
    values = jnp.take_along_axis(groups, chosen[..., None], 1).reshape(len(found), -1)
    places = places[chosen].reshape(values.shape)
    values = jnp.where(places == PADDING, -1, values)
    columns = jax.lax.top_k(values.astype(jnp.float32), min(top, values.shape[1]))[1]
    return jnp.stack([jnp.take_along_axis(side, columns, 1) for side in (values, places)], -1)


def _counts(layout: Layout, found: jax.Array, own: jax.Array, stored: jax.Array) -> jax.Array:
    """(2, 1, L + 1) histograms of the distances in `found`, for genuine and impostor pairs.

    `own` and `stored` are the subject numbers of the probes and of the references.
    """
    size = layout.length + 1
    cells = jnp.where(stored == PADDING, 2 * size, found + size * (own[:, None] != stored))
    counts = histogram.by_row(cells, 2 * size).sum(0, where=own[:, None] != PADDING)
    return counts.reshape(2, 1, size)


@functools.cache
def _kernel(mesh: Mesh, layout: Layout, reduce: Callable, *settings: int) -> Callable:
    """A jitted function that applies `reduce` on each device, and joins the results on axis 1."""

    def local(probes: jax.Array, own: jax.Array, packed: jax.Array, stored: jax.Array) -> jax.Array:
        return reduce(*settings, layout, distances(layout, probes, packed), own, stored)

    inputs = (Spec(), Spec(), Spec("references"), Spec("references"))
    specs: Any = {"in_specs": inputs, "out_specs": Spec(None, "references"), "check_vma": False}
    return jax.jit(jax.shard_map(local, mesh=mesh, **specs), compiler_options=COMPILER)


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
        kernel = _kernel(self.mesh, self.layout, _counts)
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
            sides = padded(self.layout.pack(probes[rows]), count), padded(own[rows], count, PADDING)
            block, numbers = jax.device_put(sides, NamedSharding(self.mesh, Spec()))
            yield (
                rows,
                map(
                    functools.partial(kernel, block, numbers), self.tiles, stored or self.positions
                ),
            )
