"""The CPU kernels that count differing symbols by XOR and popcount.

The inner tile is written as portable LLVM vector code, so that its sixteen popcount sums stay in
512-bit registers. LLVM lowers it for whatever processor it finds.
"""

import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from nfr_jax.common.native import compiled

TILE = 4  # a tile of 4 probes by 4 references is summed in registers
GROUP = 16  # references held in the first-level cache
POSITION_BITS = 40
LAST_POSITION = (1 << POSITION_BITS) - 1

_WORDS = ir.VectorType(ir.IntType(64), 8)
_LANES = ir.VectorType(ir.IntType(32), TILE * TILE)


def _joined(builder: ir.IRBuilder, sums: list[ir.Value]) -> ir.Value:
    """Adds neighbouring lanes, pairwise, until the vectors in `sums` are merged into one.

    Sixteen vectors would end as one lane each, holding that vector's total.
    """
    halves = [ir.Constant(_LANES, list(range(start, 2 * _LANES.count, 2))) for start in (0, 1)]
    vectors = [builder.bitcast(vector, _LANES) for vector in sums]
    while len(vectors) > 1:
        vectors = [
            builder.add(*(builder.shuffle_vector(first, second, half) for half in halves))
            for first, second in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return vectors[0]


def _prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    """Asks for memory that will soon be read. An address past its end is harmless."""
    hints = [ir.IntType(32)(hint) for hint in (0, 2, 1)]  # to read, second-level cache, data
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, *(hint.type for hint in hints)])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, *hints])


@intrinsic
def _tile(_: Any, out: Any, probes: Any, references: Any, planes: Any, vectors: Any) -> Any:
    """Stores at the address `out` the distances between two tuples of template addresses."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        *addresses, offsets = (cgutils.unpack_tuple(builder, arg) for arg in args[1:4])
        popcount = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_WORDS, [_WORDS]), "llvm.ctpop.v8i64"
        )

        def pointers(address: ir.Value, index: ir.Value) -> list[ir.Value]:
            starts = (builder.add(address, offset) for offset in offsets)
            return [builder.gep(builder.inttoptr(s, _WORDS.as_pointer()), [index]) for s in starts]

        def load(address: ir.Value, index: ir.Value) -> list[ir.Value]:
            return [builder.load(pointer, align=1) for pointer in pointers(address, index)]

        def counted(some_rows: list[ir.Value], ahead: ir.Value | None = None) -> ir.Value:
            sums = [cgutils.alloca_once_value(builder, _WORDS(None)) for _ in some_rows * TILE]
            with cgutils.for_range(builder, args[4]) as loop:
                rows, columns = (
                    [load(address, loop.index) for address in side]
                    for side in (some_rows, addresses[1])
                )
                for address in addresses[1] if ahead else ():
                    for pointer in pointers(builder.add(address, ahead), loop.index):
                        _prefetch(builder, pointer)
                for cell, total in enumerate(sums):
                    planes = map(builder.xor, rows[cell // TILE], columns[cell % TILE])
                    count = builder.call(popcount, [functools.reduce(builder.or_, planes)])
                    builder.store(builder.add(builder.load(total), count), total)
            return _joined(builder, [builder.load(total) for total in sums])

        rows, target = addresses[0], builder.inttoptr(args[0], _LANES.as_pointer())
        # The processor does not foresee reads from many places at once, so it is told of them.
        ahead = builder.mul(offsets[1], offsets[1].type(len(offsets) * GROUP))
        with builder.if_else(builder.icmp_unsigned("==", *rows[:2])) as (lone, several):
            with lone:  # the tile repeats one probe, which is counted only once
                builder.store(_joined(builder, [counted(rows[:1], ahead)] * TILE), target, align=1)
            with several:  # two at a time: the sums and inputs of four would not fit the registers
                halves = [counted(rows[:2], ahead), counted(rows[2:])]
                builder.store(_joined(builder, halves), target, align=1)

    return numba.void(out, probes, references, planes, vectors), generate


@compiled
def _addresses(start: int, stride: int, row: int, last: int) -> tuple[int, int, int, int]:
    """The addresses of four rows from `row` on. Past the end, the last row is repeated."""
    return (
        start + stride * row,
        start + stride * min(row + 1, last),
        start + stride * min(row + 2, last),
        start + stride * min(row + 3, last),
    )


@compiled
def _distances(
    probes: tuple[int, int],
    references: tuple[int, int],
    stride: int,
    planes: tuple[int, ...],
    out: np.ndarray,
    cells: np.ndarray,
) -> None:
    for group in range(0, references[1], GROUP):
        for i in range(0, probes[1], TILE):
            rows = _addresses(probes[0], stride, i, probes[1] - 1)
            for j in range(group, min(group + GROUP, references[1]), TILE):
                columns = _addresses(references[0], stride, j, references[1] - 1)
                _tile(cells.ctypes.data, rows, columns, planes, planes[1] // 64)  # type: ignore
                for row in range(TILE):
                    for column in range(TILE):
                        out[np.uint64(i + row), np.uint64(j + column)] = cells[row * TILE + column]


def distances(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The number of differing symbols for every pair of packed, C-contiguous templates.

    Both axes of the result are padded to a multiple of `TILE`.
    """
    _, planes, plane_bytes = probes.shape
    sides = [(side.ctypes.data, len(side)) for side in (probes, references)]
    out = np.empty([-(-count // TILE) * TILE for _, count in sides], np.int32)
    offsets = tuple(range(0, planes * plane_bytes, plane_bytes))
    cells = np.empty(TILE * TILE, np.int32)
    _distances(sides[0], sides[1], probes[0].nbytes, offsets, out, cells)
    return out


@compiled
def keep_best(heaps: np.ndarray, found: np.ndarray, first: int, columns: int) -> None:
    """Updates each probe's min-heap of best references from its row of distances, `found`.

    A key holds the distance in its high bits and the inverted position in its low bits, so the
    lower position wins a tie. Column 0 is at position `first`, which must rise from call to call.
    """
    for row in range(len(heaps)):
        heap = heaps[row]
        floor = heap[0] >> POSITION_BITS
        for start in range(0, columns, 256):
            run = found[row, start : min(start + 256, columns)]
            highest = np.int32(0)
            for index in range(len(run)):  # vectorised, and spares most runs the loop below
                highest = max(highest, run[index])
            if highest <= floor:
                continue
            for index in range(len(run)):
                if run[index] > floor:
                    position = first + start + index
                    _sift(heap, np.int64(run[index]) << POSITION_BITS | LAST_POSITION - position)
                    floor = heap[0] >> POSITION_BITS


@compiled
def _sift(heap: np.ndarray, key: Any) -> None:
    """Replaces the least key of a min-heap."""
    node, child = 0, 1
    while child < len(heap):
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= key:
            break
        heap[node] = heap[child]
        node, child = child, 2 * child + 1
    heap[node] = key


@compiled
def tally_pairs(
    counts: np.ndarray, found: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> None:
    """Adds each distance to histogram 0 if its two subjects are the same, and else to 1."""
    for i in range(len(rows)):
        subject, line = rows[i], found[i]
        for j in range(len(columns)):
            counts[np.uint64(subject != columns[j]), np.uint32(line[j])] += 1


@compiled
def tally_rows(
    counts: np.ndarray, highest: np.ndarray, found: np.ndarray, cohorts: np.ndarray, columns: int
) -> None:
    """Adds each row of distances to its cohort's histogram, and updates the row's `highest`."""
    for i in range(len(cohorts)):
        histogram, line, best = counts[cohorts[i]], found[i], highest[i]
        for j in range(columns):  # vectorised
            best = max(best, line[j])
        highest[i] = best
        for j in range(columns):
            histogram[np.uint32(line[j])] += 1
