"""The CPU kernel for many probes: each bit of a vector belongs to another reference.

For one position and one symbol, a vector says which of 512 references differ from that symbol. A
probe picks one such vector per position, and adds them up in binary, with a vector for each binary
digit. That takes half the operations of XOR and popcount, but the references must be turned on
their side first.
"""

import collections
import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from nfr_jax.common.native import compiled

LANES = 512  # references in a vector
CHUNK = 128  # positions whose vectors stay in the first-level cache together
MAX_LENGTH = 1 << 15  # so that a sum has at most 16 digits
CHUNK_DIGITS = CHUNK.bit_length() - 1
# Truth tables of three bits: whether their sum is odd, and its carry from two of them and that.
ODD, CARRY = 0b10010110, 0b11010100

_VECTOR, _ADDRESS = ir.VectorType(ir.IntType(64), LANES // 64), ir.IntType(64)
_COUNTS = ir.VectorType(ir.IntType(16), 32)


def prepared(probes: np.ndarray) -> np.ndarray:
    """(n, chunks, CHUNK): where each symbol's row of the table starts, in 64-bit words.

    They are stored so that all the probes' parts of a chunk are adjacent.
    """
    padded = np.pad(probes, ((0, 0), (0, -probes.shape[1] % CHUNK))).reshape(len(probes), -1, CHUNK)
    return np.multiply(padded.swapaxes(0, 1), 8 * CHUNK, dtype=np.uint16, order="C").swapaxes(0, 1)


def distances(probes: np.ndarray, references: np.ndarray, bins: int) -> np.ndarray:
    """The number of differing symbols between `prepared` probes and packed references.

    The columns of the result are padded to a multiple of `LANES`.
    """
    out = np.empty((len(probes), -(-len(references) // LANES) * LANES), np.int32)
    digits = (probes.shape[1] * CHUNK).bit_length()
    table, sums = (_aligned(*shape) for shape in ((bins, CHUNK), (len(probes), digits)))
    symbols = probes.ctypes.data, probes.strides[1], probes.shape[1]
    _distances(symbols, references.view(np.uint64), table, sums, out)
    return out


def _aligned(rows: int, columns: int) -> np.ndarray:
    """(rows, columns) vectors, none of which straddles two cache lines."""
    words = np.empty((rows * columns + 1) * 8, np.uint64)
    return words[-words.ctypes.data % 64 // 8 :][: rows * columns * 8].reshape(rows, columns, 8)


@compiled
def _distances(
    symbols: tuple, words: np.ndarray, table: np.ndarray, sums: np.ndarray, out: np.ndarray
) -> None:
    (start, stride, chunks), digits = symbols, sums.shape[1]
    turned = np.empty((words.shape[1], 64 * 8), np.uint64)
    for first in range(0, len(words), LANES):
        sums[:] = 0
        for chunk in range(chunks):
            for half in range(CHUNK // 64):
                _turn(words[first : first + LANES], chunk * (CHUNK // 64) + half, turned)
                _fill(table.reshape(len(table), -1), half * 64 * 8, turned)
            for probe in range(len(sums)):
                own = sums.ctypes.data + probe * digits * 64
                _add(own, digits, table.ctypes.data, start + chunk * stride + 2 * probe * CHUNK)  # type: ignore
        for probe in range(len(sums)):
            row = out.ctypes.data + probe * out.strides[0] + 4 * first
            _read(row, sums.ctypes.data + probe * digits * 64, digits)  # type: ignore


@compiled
def _turn(words: np.ndarray, word: int, turned: np.ndarray) -> None:
    """For 64 positions, writes each plane's bit of every reference as one vector."""
    for plane in range(len(turned)):
        bits = turned[plane]
        for reference in range(len(words)):
            bits[np.uint64((reference & 63) * 8 + (reference >> 6))] = words[reference, plane, word]
        # Transposes eight matrices of 64 by 64 bits, by swapping ever smaller blocks.
        size, mask = np.uint64(32), np.uint64(0xFFFFFFFF)
        while size:
            run = 8 * np.int64(size)
            for block in range(0, len(bits), 2 * run):
                for at in range(block, block + run, 8):
                    _swap(bits.ctypes.data + 8 * at, 8 * run, size, mask)  # type: ignore
            size >>= np.uint64(1)
            mask ^= mask << size


@compiled
def _fill(table: np.ndarray, start: int, turned: np.ndarray) -> None:
    for symbol in range(len(table)):
        differs = table[symbol, start : start + turned.shape[1]]
        differs[:] = 0
        for plane in range(len(turned)):
            own, bits = np.uint64(-(symbol >> plane & 1)), turned[plane]
            for at in range(len(differs)):
                differs[at] |= bits[at] ^ own


def _at(builder: ir.IRBuilder, address: ir.Value, offset: Any, kind: ir.Type = _VECTOR) -> ir.Value:
    offset = _ADDRESS(offset) if isinstance(offset, int) else offset
    return builder.inttoptr(builder.add(address, offset), kind.as_pointer())


def _full_adder(builder: ir.IRBuilder, avx512: bool, *three: ir.Value) -> tuple[ir.Value, ...]:
    """The low and the high bit of the sum of three bits, in every lane."""
    if avx512:  # one instruction each, by their truth tables. LLVM would take twice as many.
        kind = ir.FunctionType(_VECTOR, [*[_VECTOR] * 3, ir.IntType(32)])
        call = cgutils.get_or_insert_function(
            builder.module, kind, "llvm.x86.avx512.pternlog.q.512"
        )
        # The instruction overwrites an input. This order needs no copy of one.
        odd = builder.call(call, [*three, ir.IntType(32)(ODD)])
        return odd, builder.call(call, [*three[1:], odd, ir.IntType(32)(CARRY)])
    either, both = builder.xor(*three[1:]), builder.and_(*three[1:])
    return builder.xor(three[0], either), builder.or_(both, builder.and_(three[0], either))


@intrinsic
def _swap(_: Any, address: Any, gap: Any, size: Any, mask: Any) -> Any:
    """Swaps the high blocks of bits in one vector with the low blocks in another."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        everywhere = ir.VectorType(ir.IntType(32), _VECTOR.count)(None)
        firsts = (builder.insert_element(_VECTOR(None), arg, _ADDRESS(0)) for arg in args[2:])
        shift, low = (builder.shuffle_vector(one, one, everywhere) for one in firsts)
        places = _at(builder, args[0], 0), _at(builder, args[0], args[1])
        first, second = (builder.load(place, align=8) for place in places)
        moved = builder.and_(builder.xor(builder.lshr(first, shift), second), low)
        builder.store(builder.xor(first, builder.shl(moved, shift)), places[0], align=8)
        builder.store(builder.xor(second, moved), places[1], align=8)

    return numba.void(address, gap, size, mask), generate


@intrinsic
def _add(_: Any, sums: Any, digits: Any, table: Any, symbols: Any) -> Any:
    """Adds to the binary `sums` the vector of `table` for each of `CHUNK` symbols."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        add = functools.partial(
            _full_adder, builder, "+avx512f" in context.codegen().magic_tuple()[2]
        )
        waiting: dict[int, list] = collections.defaultdict(list)  # vectors, by binary digit

        def push(digit: int, vector: ir.Value) -> None:
            if not (vectors := waiting[digit]) and digit < CHUNK_DIGITS:
                vectors.append(builder.load(_at(builder, args[0], 64 * digit)))
            vectors.append(vector)
            if len(vectors) == 3:
                total, carry = add(*vectors)
                waiting[digit] = [total]
                push(digit + 1, carry)

        def picked(position: int) -> ir.Value:
            symbol = builder.load(_at(builder, args[3], 2 * position, ir.IntType(16)))
            row = builder.mul(builder.zext(symbol, _ADDRESS), _ADDRESS(8))
            return builder.load(_at(builder, builder.add(args[2], row), 64 * position))

        # Three at a time, so that fewer additions have to wait for the running sum.
        for position in range(0, CHUNK - 2, 3):
            for digit, vector in enumerate(add(*map(picked, range(position, position + 3)))):
                push(digit, vector)
        for position in range(CHUNK - CHUNK % 3, CHUNK):
            push(0, picked(position))
        for digit in range(CHUNK_DIGITS):
            builder.store(waiting[digit][0], _at(builder, args[0], 64 * digit))
        carry = cgutils.alloca_once_value(builder, waiting[CHUNK_DIGITS][0])
        with cgutils.for_range(builder, args[1], _ADDRESS(CHUNK_DIGITS)) as loop:
            place = _at(builder, args[0], builder.mul(loop.index, _ADDRESS(64)))
            old, added = builder.load(place), builder.load(carry)
            builder.store(builder.xor(old, added), place)
            builder.store(builder.and_(old, added), carry)

    return numba.void(sums, digits, table, symbols), generate


@intrinsic
def _read(_: Any, out: Any, sums: Any, digits: Any) -> Any:
    """Stores binary `sums` of up to 16 digits as `LANES` ordinary integers."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        flags, wide = (ir.VectorType(ir.IntType(bits), _COUNTS.count) for bits in (1, 32))
        with cgutils.for_range(builder, _ADDRESS(LANES // _COUNTS.count)) as part:
            total = cgutils.alloca_once_value(builder, _COUNTS(None))
            start = builder.add(args[1], builder.mul(part.index, _ADDRESS(_COUNTS.count // 8)))
            with cgutils.for_range(builder, args[2]) as loop:
                digit = builder.sub(builder.sub(args[2], loop.index), _ADDRESS(1))
                place = _at(builder, start, builder.mul(digit, _ADDRESS(64)), ir.IntType(32))
                bits = builder.sext(builder.bitcast(builder.load(place), flags), _COUNTS)
                builder.store(builder.sub(builder.add(*[builder.load(total)] * 2), bits), total)
            place = _at(builder, args[0], builder.mul(part.index, _ADDRESS(4 * wide.count)), wide)
            builder.store(builder.zext(builder.load(total), wide), place, align=4)

    return numba.void(out, sums, digits), generate
