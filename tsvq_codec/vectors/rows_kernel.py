# mypy: ignore-errors
# distutils: extra_compile_args = --param=max-completely-peel-times=8
# (GCC vectorises a loop of 16 only if it has not unrolled it first.)
"""Small matrices times long rows of numbers, of which every transform here is made."""

import math

import cython
import numpy as np
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.arithmetic import float_bits, prefetch

Floats = cython.typedef(cython.pointer[cython.float])
Weights = cython.typedef(cython.pointer[cython.const[cython.float]])
Index = cython.typedef(cython.Py_ssize_t)

CHUNK = 16  # a row is read up to a multiple of this


def aligned(shape: tuple, dtype: type = np.float32, zeroed: bool = False) -> np.ndarray:
    """A new array that starts a cache line. NumPy's own make every other vector straddle two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize + 64
    memory = np.zeros(size, np.uint8) if zeroed else np.empty(size, np.uint8)
    view: uint8_t[::1] = memory
    return np.ndarray(shape, dtype, memory, -cython.cast(Index, cython.address(view[0])) & 63)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _pairs(
    matrix: Weights,
    size: Index,
    sources: cython.pointer[Floats],
    turn: cython.float,
    unfold: cython.bint,
    target: Floats,
    pitch: Index,
    length: Index,
) -> cython.void:
    """A matrix of symmetric functions times rows, of which sources 2i and 2i + 1 are a pair.

    Even outputs take a pair's sum and odd ones its difference; the second of an odd pair is first
    multiplied by `turn`. To `unfold`, outputs 2j and 2j + 1 become rows j and size - 1 - j, as
    their sum and their difference. Sources are read, but targets not written, to a multiple of 16.
    """
    pairs = cython.declare(cython.float[1024])  # 16 sums and 16 differences for each pair
    sums = cython.declare(cython.float[64])
    start: Index
    first: Index
    i: Index
    j: Index
    x: Index
    for start in range(0, length, 16):
        # High frequencies are mostly quantized to zero, and leaving them out changes no sum.
        terms: Index = size
        while unfold and terms > 4 and _all_zero(sources + 2 * (terms - 4), start):
            terms -= 4
        sign: cython.float = 1
        for i in range(terms):
            one: Floats = sources[2 * i] + start
            other: Floats = sources[2 * i + 1] + start
            for x in range(16):
                a: cython.float = one[x]
                b: cython.float = other[x] * sign
                pairs[32 * i + x], pairs[32 * i + 16 + x] = a + b, a - b
            sign *= turn
        for first in range(0, size, 4):
            weights: Weights = matrix + first
            for x in range(16):
                a, b = pairs[x], pairs[16 + x]
                for j in range(4):
                    sums[16 * j + x] = weights[j] * (b if j & 1 else a)
            for i in range(1, terms):
                pair: Floats = pairs + 32 * i
                weights += size
                for x in range(16):  # vectorised
                    a, b = pair[x], pair[16 + x]
                    for j in range(4):
                        sums[16 * j + x] += weights[j] * (b if j & 1 else a)
            for j in range(2):
                row: Index = (first >> 1) + j if unfold else first + 2 * j
                partner: Index = size - 1 - row if unfold else row + 1
                rows: Floats = target + start
                _put_pair(
                    sums + 32 * j,
                    unfold,
                    rows + row * pitch,
                    rows + partner * pitch,
                    length - start,
                )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _put_pair(
    sums: Floats, unfold: cython.bint, one: Floats, other: Floats, count: Index
) -> cython.void:
    """Write two rows of 16 sums, or to `unfold` their sum and difference, cut to `count`."""
    # The address of `sums` must not reach memcpy, or GCC no longer keeps them in registers.
    last = cython.declare(cython.float[32])
    x: Index
    first: Floats = one if count >= 16 else cython.address(last[0])
    second: Floats = other if count >= 16 else cython.address(last[16])
    for x in range(16):
        first[x] = sums[x] + sums[16 + x] if unfold else sums[x]
    for x in range(16):
        second[x] = sums[x] - sums[16 + x] if unfold else sums[16 + x]
    if count < 16:
        memcpy(one, last, 4 * count)
        memcpy(other, last + 16, 4 * count)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _all_zero(rows: cython.pointer[Floats], start: Index) -> cython.bint:
    """Whether eight rows hold 16 zeros each from `start`, of either sign."""
    either: uint32_t = 0
    row: Index
    x: Index
    for x in range(16):
        for row in range(8):
            either |= float_bits(rows[row][start + x])
    return either << 1 == 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def prefetch_rows(first: Floats, count: Index, pitch: Index, length: Index) -> cython.void:
    """Start to bring rows into the cache. There are too many bands for a CPU to foresee them."""
    row: Index
    line: Index
    for row in range(count):
        for line in range(length // 16 + 1):  # a cache line holds 16 numbers
            prefetch(first + row * pitch + 16 * line)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def analyze_rows(
    matrix: Weights,
    size: Index,
    sources: cython.pointer[Floats],
    target: Floats,
    pitch: Index,
    length: Index,
) -> cython.void:
    _pairs(matrix, size, sources, 1, False, target, pitch, length)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def synthesize_rows(
    matrix: Weights,
    size: Index,
    sources: cython.pointer[Floats],
    turn: cython.float,
    target: Floats,
    pitch: Index,
    length: Index,
) -> cython.void:
    _pairs(matrix, size, sources, turn, True, target, pitch, length)


def mix_planes(
    planes: cython.float[:, :], matrix: cython.const[cython.float][:, ::1], start: Index, end: Index
) -> None:
    """Plane j becomes the sum, in order, of ``matrix[i, j]`` times plane i.

    This works in place, between two multiples of 16. `matrix` has its columns padded to a multiple
    of 4, and there are at most 16 planes.
    """
    inputs = cython.declare(cython.float[256])
    sums = cython.declare(cython.float[64])
    count: Index = planes.shape[0]
    pitch: Index = planes.strides[0] // 4
    place: Index
    first: Index
    i: Index
    j: Index
    x: Index
    with cython.nogil:
        for place in range(start, end, 16):
            numbers: Floats = cython.address(planes[0, place])
            if not _gather(numbers, count, pitch, inputs):
                continue
            for first in range(0, count, 4):
                weights: Weights = cython.address(matrix[0, first])
                for x in range(16):
                    for j in range(4):
                        sums[16 * j + x] = weights[j] * inputs[x]
                for i in range(1, count):
                    source: Floats = inputs + 16 * i
                    weights += matrix.shape[1]
                    for x in range(16):  # vectorised
                        value: cython.float = source[x]
                        for j in range(4):
                            sums[16 * j + x] += weights[j] * value
                for j in range(4):
                    if first + j < count:
                        for x in range(16):
                            numbers[(first + j) * pitch + x] = sums[16 * j + x]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _gather(numbers: Floats, count: Index, pitch: Index, out: Floats) -> cython.bint:
    """Copy 16 numbers from each row, and tell whether any is not zero."""
    either = cython.declare(uint32_t[16])
    bits: uint32_t = 0
    row: Index
    x: Index
    for x in range(16):
        either[x] = 0
    for row in range(count):
        prefetch(numbers + row * pitch + 128)
        for x in range(16):
            out[16 * row + x] = numbers[row * pitch + x]
            either[x] |= float_bits(numbers[row * pitch + x])
    for x in range(16):
        bits |= either[x]
    return bits << 1 != 0
