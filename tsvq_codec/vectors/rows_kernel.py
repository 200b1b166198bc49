# mypy: ignore-errors
# distutils: extra_compile_args = --param=max-completely-peel-times=8
# (GCC vectorises a loop of 16 only if it has not unrolled it first.)
"""Small matrices times long rows of numbers, of which every transform here is made."""

import cython
from cython.cimports.libc.string import memcpy

Floats = cython.typedef(cython.pointer[cython.float])
Weights = cython.typedef(cython.pointer[cython.const[cython.float]])
Index = cython.typedef(cython.Py_ssize_t)

CHUNK = 16  # a row is read up to a multiple of this


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _mix(
    matrix: Weights,
    inputs: Index,
    outputs: Index,
    sources: cython.pointer[Floats],
    target: Floats,
    pitch: Index,
    length: Index,
) -> cython.void:
    """Target row j is the sum, in order, of ``matrix[i, j]`` times source row i.

    `outputs` is a multiple of 4. Sources are read, but targets not written, to a multiple of 16.
    """
    sums = cython.declare(cython.float[64])
    start: Index
    first: Index
    i: Index
    j: Index
    x: Index
    for start in range(0, length, 16):
        for first in range(0, outputs, 4):
            for j in range(4):
                for x in range(16):
                    sums[16 * j + x] = matrix[first + j] * sources[0][start + x]
            for i in range(1, inputs):
                source: Floats = sources[i] + start
                for j in range(4):
                    weight: cython.float = matrix[i * outputs + first + j]
                    for x in range(16):
                        sums[16 * j + x] += weight * source[x]
            for j in range(4):
                _store(target + (first + j) * pitch + start, sums + 16 * j, length - start)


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
    """`_mix` for symmetric functions, at half the work: sources 2i and 2i + 1 are a pair.

    Even outputs take a pair's sum and odd ones its difference; the second of an odd pair is first
    multiplied by `turn`. To `unfold`, outputs 2j and 2j + 1 become rows j and size - 1 - j, as
    their sum and their difference.
    """
    sums = cython.declare(cython.float[64])
    start: Index
    first: Index
    i: Index
    j: Index
    x: Index
    for start in range(0, length, 16):
        for first in range(0, size, 4):
            one: Floats = sources[0] + start
            other: Floats = sources[1] + start
            weights: Weights = matrix + first
            for x in range(16):
                a: cython.float = one[x] + other[x]
                b: cython.float = one[x] - other[x]
                for j in range(4):
                    sums[16 * j + x] = weights[j] * (b if j & 1 else a)
            sign: cython.float = 1
            for i in range(1, size):
                one, other = sources[2 * i] + start, sources[2 * i + 1] + start
                weights, sign = weights + size, sign * turn
                for x in range(16):
                    a, b = one[x] + other[x] * sign, one[x] - other[x] * sign
                    for j in range(4):
                        sums[16 * j + x] += weights[j] * (b if j & 1 else a)
            for x in range(16 if unfold else 0):
                for j in range(0, 64, 32):
                    a, b = sums[j + x], sums[j + 16 + x]
                    sums[j + x], sums[j + 16 + x] = a + b, a - b
            for j in range(4):
                i = first + j
                if unfold:
                    i = size - 1 - (i >> 1) if j & 1 else i >> 1
                _store(target + i * pitch + start, sums + 16 * j, length - start)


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


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _store(row: Floats, values: Floats, room: Index) -> cython.void:
    x: Index
    if room >= 16:
        for x in range(16):
            row[x] = values[x]
    else:
        memcpy(row, values, 4 * room)


def mix_planes(
    planes: cython.float[:, :], matrix: cython.const[cython.float][:, ::1], start: Index, end: Index
) -> None:
    """In place, between two multiples of 16. `matrix` has its columns padded to a multiple of 4."""
    sources = cython.declare(Floats[16])
    mixed = cython.declare(cython.float[4096])
    count: Index = planes.shape[0]
    i: Index
    with cython.nogil:
        while start < end:
            length: Index = min(256, end - start)
            for i in range(count):
                sources[i] = cython.address(planes[i, start])
            _mix(cython.address(matrix[0, 0]), count, matrix.shape[1], sources, mixed, 256, length)
            for i in range(count):
                memcpy(sources[i], mixed + 256 * i, 4 * length)
            start += length
