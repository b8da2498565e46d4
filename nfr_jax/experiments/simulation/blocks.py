"""Compares one block of a simulated gallery's people with all probes, each pair once."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

from nfr_jax.common.batching import joined, padded
from nfr_jax.common.devices import COMPILER
from nfr_jax.common.parallel import spans, thread_map
from nfr_jax.core.templates import Array
from nfr_jax.experiments.simulation.people import ENROLLED_PHOTO, LIVE_PHOTO, GeneratedPeople
from nfr_jax.matching import accelerator, product
from nfr_jax.matching.packing import Layout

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


def block_size(probes: int) -> int:
    """People per block. It ignores the devices, so that results are the same on any of them."""
    return min(BLOCK, MAX_STEP_PAIRS // probes)


def prepare(people: GeneratedPeople, subjects: np.ndarray) -> Step:
    """The `Step` for this device, whose probes are a new photo of each of `subjects`."""
    placed, templates = jax.device_put(people), GeneratedPeople.templates
    if can_jit := people.can_jit():
        templates = jax.jit(templates, compiler_options=COMPILER)

    def draw(numbers: np.ndarray, photo: int = ENROLLED_PHOTO) -> list[np.ndarray]:
        sides = templates(placed if can_jit else people, padded(numbers, CPU_ROWS), photo)
        return [np.asarray(side)[: len(numbers)] for side in sides]

    probes = joined(lambda rows: draw(subjects[rows], LIVE_PHOTO)[1], len(subjects), CPU_ROWS)
    if can_jit and jax.default_backend() != "cpu":
        return on_accelerator(people, probes, subjects)
    return on_cpu(draw, people.model.layout, probes, subjects)


def on_accelerator(people: GeneratedPeople, probes: np.ndarray, subjects: np.ndarray) -> Step:
    """A `Step` that starts one jitted call per kind, sharded over this host's devices."""
    mesh = Mesh(np.array(jax.local_devices()), ("references",))
    everywhere = NamedSharding(mesh, Spec())
    fixed = jax.device_put(
        (people, product.widen(probes, people.model.layout.bins), subjects), everywhere
    )
    rows = -(-block_size(len(probes)) // mesh.size)

    def step(block: range, kinds: int) -> list[Totals]:
        calls = (np.array([block.start, block.stop, kind], np.int32) for kind in range(kinds))
        return [device_step(mesh, rows, *fixed, jax.device_put(one, everywhere)) for one in calls]

    return step


@functools.partial(jax.jit, static_argnums=(0, 1))
def device_step(mesh: Mesh, rows: int, *inputs: Any) -> Totals:
    """The `Totals` of one block. Each device generates and compares `rows` of its people."""

    def local(people: GeneratedPeople, probes: Any, subjects: Array, block: Array) -> Totals:
        start, stop, kind = block
        numbers = start + rows * jax.lax.axis_index("references") + jnp.arange(rows)
        found = product.differing(probes, jax.lax.select_n(kind, *people.templates(numbers)))
        stored = jnp.where(numbers < stop, numbers, accelerator.PADDING)
        counts = accelerator.count(people.model.layout, found, subjects, stored)[:, 0]
        genuine = subjects[:, None] == numbers
        highest = [
            found.max(1, where=side & (numbers < stop), initial=0) for side in (genuine, ~genuine)
        ]
        return Totals(
            jax.lax.psum(counts, "references"), jax.lax.pmax(jnp.stack(highest), "references")
        )

    sharded = jax.shard_map(local, mesh=mesh, in_specs=Spec(), out_specs=Spec(), check_vma=False)
    return sharded(*inputs)


def on_cpu(draw: Callable, layout: Layout, probes: np.ndarray, subjects: np.ndarray) -> Step:
    """A `Step` that compares the templates from `draw` by popcount, which suits CPUs."""
    from nfr_jax.matching.cpu import CpuMatcher  # an accelerator needs no Numba

    packed_probes = layout.pack(probes)

    def step(block: range, kinds: int) -> list[Totals]:
        numbers = np.array(block, np.int32)
        matchers = [CpuMatcher(layout, layout.empty(len(block))) for _ in range(kinds)]

        def fill(rows: slice) -> None:
            for matcher, kind in zip(matchers, draw(numbers[rows]), strict=False):
                matcher.packed[rows] = layout.pack(kind)

        thread_map(fill, spans(len(block), CPU_ROWS))
        return [Totals(*matcher.totals(packed_probes, subjects, numbers)) for matcher in matchers]

    return step
