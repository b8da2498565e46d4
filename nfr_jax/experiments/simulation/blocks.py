"""Compares a range of the crowd with all probes, block by block, and each pair once."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

from nfr_jax.common.batching import padded
from nfr_jax.common.devices import COMPILER
from nfr_jax.common.parallel import spans, thread_map
from nfr_jax.core.templates import Array
from nfr_jax.experiments.simulation.crowd import BATCH, Crowd
from nfr_jax.matching import histogram
from nfr_jax.model.negative import differing, patterns_of

BLOCK_VALUES = 1 << 28  # the most distances, or enlarged values, that a device holds at a time
MAX_BLOCK = 1 << 16  # people on each device
CPU_ROWS = 256  # drawn at a time, so that their enlargement stays in cache
THOROUGH = COMPILER | {"xla_backend_optimization_level": 3}  # slow to compile, a third faster
MANY = 100_000  # people, from which that pays


class Totals(NamedTuple):
    """The summary of comparing some of the crowd with the probes."""

    counts: np.ndarray  # (cohorts, L + 1): the number of pairs at each distance, NHD × L
    highest: np.ndarray  # (probes,): each probe's highest distance


# Takes the numbers of people in one `BATCH`, and how many kinds of template to compare: 1 is the
# negative templates alone, and 2 adds the positive ones. Returns the totals of each kind.
Step = Callable[[range, int], list[Totals]]


def prepare(crowd: Crowd, probes: np.ndarray, cohorts: np.ndarray, people: int = 0) -> Step:
    """The `Step` for this device, and a crowd of this many `people`.

    `cohorts` numbers the histogram that each probe adds to.
    """
    can_jit = crowd.can_jit()
    if can_jit and jax.default_backend() != "cpu":
        return on_devices(crowd, probes, cohorts)
    if not can_jit:
        return on_host(functools.partial(_drawn, crowd), crowd.model, probes, cohorts)
    options = THOROUGH if people >= MANY else COMPILER
    draw = jax.jit(_drawn, static_argnums=1, compiler_options=options)
    return on_host(functools.partial(draw, jax.device_put(crowd)), crowd.model, probes, cohorts)


def _drawn(crowd: Crowd, kinds: int, batch: int, places: np.ndarray) -> tuple[Array, ...]:
    return crowd.templates(batch, places)[:kinds]


def on_devices(crowd: Crowd, probes: np.ndarray, cohorts: np.ndarray) -> Step:
    """A `Step` that is one jitted call per kind, sharded over this host's devices."""
    mesh = Mesh(np.array(jax.local_devices()), ("references",))
    everywhere = NamedSharding(mesh, Spec())
    fixed = jax.device_put((crowd, probes, cohorts), everywhere)
    rows = min(MAX_BLOCK, 1 << (BLOCK_VALUES // max(probes.shape)).bit_length() - 1)

    def of_kind(people: range, positive: bool) -> Totals:
        numbers = np.array([*divmod(people.start, BATCH), len(people)], np.int32)
        sizes = rows, int(cohorts.max()) + 1, positive
        found = device_step(mesh, *sizes, *fixed, jax.device_put(numbers, everywhere))
        low, high, highest = jax.device_get(found)
        return Totals((high.astype(np.int64) << 32 | low).sum(0), highest.max(0))

    return lambda people, kinds: [of_kind(people, kind > 0) for kind in range(kinds)]


@jax.jit(static_argnums=(0, 1, 2, 3), compiler_options=COMPILER)
def device_step(mesh: Mesh, rows: int, histograms: int, positive: bool, *inputs: Any) -> tuple:
    """Each device's counts, as their low and high 32 bits, and each probe's highest distance.

    The devices take turns at blocks of `rows` people, which they generate and compare.
    """

    def local(crowd: Crowd, probes: Array, cohorts: Array, numbers: Array) -> tuple:
        (batch, first, count), size = numbers, crowd.model.layout.length + 1

        def add_block(turn: jax.Array, totals: tuple) -> tuple:
            places = rows * (turn * mesh.size + jax.lax.axis_index("references")) + jnp.arange(rows)
            found = differing(crowd.model, probes, crowd.templates(batch, first + places)[positive])
            by_probe = jax.lax.cond(  # masking reads every pair again, so only the last block does
                places[-1] < count,
                lambda: histogram.by_row(found, size),
                lambda: histogram.by_row(jnp.where(places < count, found, size), size),
            )
            low, high, highest = totals
            added = jax.ops.segment_sum(by_probe, cohorts, histograms).astype(jnp.uint32)
            seen = jnp.where(by_probe > 0, jnp.arange(size), 0).max(1)
            return low + added, high + (low + added < low), jnp.maximum(highest, seen)

        zeros = jnp.zeros((histograms, size), jnp.uint32)
        turns, start = -(-count // (rows * mesh.size)), jnp.zeros(len(probes), jnp.int32)
        totals = jax.lax.fori_loop(0, turns, add_block, (zeros, zeros, start))
        return tuple(total[None] for total in totals)

    specs: Any = {"in_specs": Spec(), "out_specs": Spec("references"), "check_vma": False}
    return jax.shard_map(local, mesh=mesh, **specs)(*inputs)


def on_host(draw: Callable, model: Any, probes: np.ndarray, cohorts: np.ndarray) -> Step:
    """A `Step` that compares the templates from `draw` by the kernels that suit CPUs."""
    from nfr_jax.matching.cpu import CpuMatcher  # an accelerator needs no Numba
    from nfr_jax.matching.pattern_matcher import PatternMatcher

    layout, patterns = model.layout, jax.device_put(patterns_of(model))

    def matcher(packed: np.ndarray) -> CpuMatcher:
        return PatternMatcher(layout, packed, patterns) if patterns else CpuMatcher(layout, packed)

    prepared = matcher(layout.empty(2 * CPU_ROWS)).prepared(probes)  # as for a whole block

    def step(people: range, kinds: int) -> list[Totals]:
        batch, first = divmod(people.start, BATCH)
        places = np.arange(first, first + len(people), dtype=np.int32)
        stored = [layout.empty(len(people)) for _ in range(kinds)]

        def fill(rows: slice) -> None:
            drawn = draw(kinds, batch, padded(places[rows], CPU_ROWS))
            for packed, kind in zip(stored, drawn, strict=True):
                packed[rows] = layout.pack(np.asarray(kind)[: rows.stop - rows.start])

        thread_map(fill, spans(len(people), CPU_ROWS))
        return [Totals(*matcher(packed).totals(prepared, cohorts)) for packed in stored]

    return step
