"""Compares one block of a simulated gallery's people with all probes, each pair once."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

from nfr_jax.core.templates import Array
from nfr_jax.devices import COMPILER
from nfr_jax.experiments.crowd import ENROLLED_PHOTO, LIVE_PHOTO, Crowd
from nfr_jax.matching import accelerator, product
from nfr_jax.model import host
from nfr_jax.parallel import spans, thread_map

BLOCK = 16_384  # people
MAX_STEP_PAIRS = 1 << 28  # per step on all devices: 1 GiB of distances, and int32 counts suffice
CPU_ROWS = 256  # drawn at a time, so that their enlargement stays in cache


class Totals(NamedTuple):
    """The summary of one block. Row 0 of each array is for genuine pairs, row 1 for impostors."""

    counts: Array  # (2, L + 1): the number of pairs at each distance, NHD × L
    highest: Array  # (2, probes): each probe's highest distance


# Takes the numbers of a block's people, and how many kinds of template to compare: 1 is the
# negative templates alone, and 2 adds the positive ones. Returns the totals of each kind.
Step = Callable[[range, int], list[Totals]]

_drawn = jax.jit(Crowd.both, compiler_options=COMPILER)  # for probes and references alike


def block_size(probes: int) -> int:
    """People per block. It ignores the devices, so that results are the same on any of them."""
    return min(BLOCK, MAX_STEP_PAIRS // probes)


def live_probes(crowd: Crowd, subjects: np.ndarray) -> np.ndarray:
    """The positive template of a new photo of each of `subjects`."""
    probes = np.empty((len(subjects), crowd.model.layout.length), np.uint8)
    placed = jax.device_put(crowd)
    host.by_blocks(lambda rows: _drawn(placed, rows, LIVE_PHOTO)[1], subjects, probes, CPU_ROWS)
    return probes


def on_accelerator(crowd: Crowd, probes: np.ndarray, subjects: np.ndarray) -> Step:
    """A `Step` that starts one jitted call per kind, sharded over this host's devices."""
    mesh = Mesh(np.array(jax.local_devices()), ("references",))
    everywhere = NamedSharding(mesh, Spec())
    fixed = jax.device_put(
        (crowd, product.widen(probes, crowd.model.layout.bins), subjects), everywhere
    )
    rows = -(-block_size(len(probes)) // mesh.size)

    def step(people: range, kinds: int) -> list[Totals]:
        calls = (np.array([people.start, people.stop, kind], np.int32) for kind in range(kinds))
        return [device_step(mesh, rows, *fixed, jax.device_put(one, everywhere)) for one in calls]

    return step


@functools.partial(jax.jit, static_argnums=(0, 1))
def device_step(
    mesh: Mesh, rows: int, crowd: Crowd, probes: product.WideProbes, subjects: Array, block: Array
) -> Totals:
    """The `Totals` of one block. Each device generates and compares `rows` of its people."""

    def local(crowd: Crowd, probes: product.WideProbes, subjects: Array, block: Array) -> Totals:
        start, stop, kind = block
        numbers = start + rows * jax.lax.axis_index("references") + jnp.arange(rows)
        found = product.differing(probes, jax.lax.select_n(kind, *crowd.both(numbers)))
        stored = jnp.where(numbers < stop, numbers, accelerator.PADDING)
        counts = accelerator.count(crowd.model.layout, found, subjects, stored)[:, 0]
        genuine = subjects[:, None] == numbers
        highest = [
            found.max(1, where=side & (numbers < stop), initial=0) for side in (genuine, ~genuine)
        ]
        return Totals(
            jax.lax.psum(counts, "references"), jax.lax.pmax(jnp.stack(highest), "references")
        )

    sharded = jax.shard_map(local, mesh=mesh, in_specs=Spec(), out_specs=Spec(), check_vma=False)
    return sharded(crowd, probes, subjects, block)


def on_cpu(crowd: Crowd, probes: np.ndarray, subjects: np.ndarray) -> Step:
    """A `Step` that generates templates in JAX and compares them by popcount, which suits CPUs."""
    from nfr_jax.matching.cpu import CpuMatcher  # an accelerator needs no Numba

    layout, placed = crowd.model.layout, jax.device_put(crowd)
    packed_probes = layout.pack(probes)

    def step(people: range, kinds: int) -> list[Totals]:
        numbers = np.array(people, np.int32)
        matchers = [CpuMatcher(layout, layout.empty(len(people))) for _ in range(kinds)]

        def fill(rows: slice) -> None:
            drawn = _drawn(placed, np.resize(numbers[rows], CPU_ROWS), ENROLLED_PHOTO)
            for matcher, kind in zip(matchers, drawn, strict=False):
                matcher.packed[rows] = layout.pack(np.asarray(kind)[: rows.stop - rows.start])

        thread_map(fill, spans(len(people), CPU_ROWS))
        return [Totals(*matcher.totals(packed_probes, subjects, numbers)) for matcher in matchers]

    return step
