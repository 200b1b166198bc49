# mypy: ignore-errors
# distutils: extra_compile_args = --param=max-completely-peel-times=8 -fschedule-insns -fsched-pressure -fno-tree-loop-distribute-patterns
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
    last_columns = cython.declare(cython.float[512])  # 16 for each row
    start: Index
    first: Index
    i: Index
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
            for x in range(16):  # vectorised
                a: cython.float = one[x]
                b: cython.float = other[x] * sign
                pairs[32 * i + x], pairs[32 * i + 16 + x] = a + b, a - b
            sign *= turn
        is_whole: cython.bint = start + 16 <= length
        rows: Floats = target + start if is_whole else cython.address(last_columns[0])
        for first in range(0, size, 4):
            _four_rows(matrix, size, first, pairs, terms, unfold, rows, pitch if is_whole else 16)
        if not is_whole:
            for i in range(size):
                memcpy(target + i * pitch + start, last_columns + 16 * i, 4 * (length - start))


@cython.cfunc
@cython.inline
@cython.nogil
def _four_rows(
    matrix: Weights,
    size: Index,
    first: Index,
    pairs: Floats,
    terms: Index,
    unfold: cython.bint,
    rows: Floats,
    pitch: Index,
) -> cython.void:
    """Outputs `first` to `first + 3`, for 16 columns. Their sums just fit in the registers."""
    sums = cython.declare(cython.float[64])
    weights: Weights = matrix + first
    a: cython.float
    b: cython.float
    last_pair: Floats = pairs + 32 * (terms - 1)
    j: Index
    x: Index
    for x in range(16):
        a, b = pairs[x], pairs[16 + x]
        for j in range(4):
            sums[16 * j + x] = weights[j] * (b if j & 1 else a)
    while True:  # a loop that might not run at all would leave the sums in memory
        pairs += 32
        weights += size
        for x in range(16):  # vectorised
            a, b = pairs[x], pairs[16 + x]
            for j in range(4):
                sums[16 * j + x] += weights[j] * (b if j & 1 else a)
        if pairs == last_pair:
            break
    if unfold:
        upper, lower = rows + first // 2 * pitch, rows + (size - 1 - first // 2) * pitch
        _put_sum(upper, sums, 1)
        _put_sum(lower, sums, -1)
        _put_sum(upper + pitch, sums + 32, 1)
        _put_sum(lower - pitch, sums + 32, -1)
    else:
        for j in range(4):
            for x in range(16):
                rows[(first + j) * pitch + x] = sums[16 * j + x]


@cython.cfunc
@cython.inline
@cython.nogil
def _put_sum(row: Floats, sums: Floats, sign: cython.float) -> cython.void:
    x: Index
    for x in range(16):
        row[x] = sums[x] + sign * sums[16 + x]


@cython.cfunc
@cython.inline
@cython.nogil
def _all_zero(rows: cython.pointer[Floats], start: Index) -> cython.bint:
    """Whether eight rows hold 16 zeros each from `start`, of either sign."""
    either: uint32_t = 0
    row: Index
    x: Index
    for x in range(16):
        for row in range(8):
            either |= float_bits(rows[row][start + x])
    return either << 1 == 0


def prefetch_rows(first: Floats, count: Index, pitch: Index, length: Index) -> cython.void:
    """Start to bring rows into the cache. There are too many bands for a CPU to foresee them."""
    row: Index
    line: Index
    for row in range(count):
        for line in range(length // 16 + 1):  # a cache line holds 16 numbers
            prefetch(first + row * pitch + 16 * line)


def analyze_rows(
    matrix: Weights,
    size: Index,
    sources: cython.pointer[Floats],
    target: Floats,
    pitch: Index,
    length: Index,
) -> cython.void:
    _pairs(matrix, size, sources, 1, False, target, pitch, length)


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
