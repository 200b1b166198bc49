# mypy: ignore-errors
# distutils: extra_compile_args = --param=max-completely-peel-times=8
# (GCC vectorises a loop of 16 only if it has not unrolled it first.)
"""The lapped transform, and transforms across planes, as sums of whole rows.

Coefficients lie band by band: ``bands[u * size + v, block]``, with blocks in raster order. Each
band must have `CHUNK` spare numbers after its last block.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t, uint8_t, uint16_t
from cython.cimports.libc.string import memcpy

sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)
Floats = cython.typedef(cython.pointer[cython.float])
Weights = cython.typedef(cython.pointer[cython.const[cython.float]])
Words = cython.typedef(cython.pointer[uint16_t])
Index = cython.typedef(cython.Py_ssize_t)

CHUNK = 16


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
def _analyze_rows(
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
def _synthesize_rows(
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


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _inside(position: Index, padded: Index, count: Index) -> Index:
    """Mirror at the ends of the padded image, whose padding repeats the last pixel."""
    position = max(position, ~position)
    return min(position, 2 * padded - 1 - position, count - 1)


def analyze(
    pixels: cython.const[sample][:, ::1],
    low: int32_t,
    matrix: cython.const[cython.float][:, ::1],
    bands: cython.float[:, ::1],
    first_row: Index,
    end_row: Index,
    first_block: Index,
) -> None:
    """Transform these rows of blocks, less `low`, into `bands` from `first_block` on.

    `matrix` is half of each function: samples x frequencies.
    """
    size: Index = matrix.shape[1]
    half: Index = size // 2
    columns: Index = pixels.shape[1]
    down: Index = (pixels.shape[0] + size - 1) // size
    across: Index = (columns + size - 1) // size
    line: Index = across + 8 & ~7  # a row is kept phase by phase, with half a block on each side
    width: Index = size * line
    rows: cython.float[:, ::1] = np.zeros((3 * size, width + 16), np.float32)
    spare: uint16_t[:, ::1] = np.zeros((2, width), np.uint16)
    weights: Weights = cython.address(matrix[0, 0])
    sources = cython.declare(Floats[64])
    block_row: Index
    u: Index
    i: Index
    x: Index
    with cython.nogil:
        for block_row in range(first_row, end_row):
            for i in range(2 * size):
                y: Index = block_row * size + i
                row: Floats = cython.address(rows[y % (2 * size), 0])
                sources[min(2 * i, 4 * size - 1 - 2 * i)] = row
                if i < size and block_row > first_row:
                    continue
                source: cython.pointer[cython.const[sample]] = cython.address(
                    pixels[_inside(y - half, down * size, pixels.shape[0]), 0]
                )
                words: Words = cython.address(spare[0, 0])
                for x in range(half):
                    words[x] = source[_inside(x - half, across * size, columns)] - low
                for x in range(columns):
                    words[half + x] = source[x] - low
                for x in range(columns, across * size + half):
                    words[half + x] = source[_inside(x, across * size, columns)] - low
                words = _separate(words, words + width, size, width >> 1)
                for x in range(width):
                    row[x] = words[x]
            _analyze_rows(
                weights, size, sources, cython.address(rows[2 * size, 0]), width + 16, width
            )
            for u in range(size):
                for i in range(size):
                    sources[2 * i] = cython.address(rows[2 * size + u, i * line])
                    sources[2 * (size - i) - 1] = sources[2 * i] + 1
                target: Floats = cython.address(
                    bands[u * size, first_block + (block_row - first_row) * across]
                )
                _analyze_rows(weights, size, sources, target, bands.shape[1], across)


def synthesize(
    bands: cython.float[:, ::1],
    matrix: cython.const[cython.float][:, ::1],
    step: cython.float,
    low: int32_t,
    high: int32_t,
    pixels: sample[:, ::1],
    first_seam: Index,
    end_seam: Index,
) -> None:
    """Write the pixels around these seams, scaled, added to `low` and clipped.

    Seam 0 is the top edge. `matrix` is as `_pairs` takes it, for the two blocks that meet at one.
    """
    size: Index = matrix.shape[1]
    weights: Weights = cython.address(matrix[0, 0])
    down: Index = (pixels.shape[0] + size - 1) // size
    across: Index = (pixels.shape[1] + size - 1) // size
    line: Index = across + 2  # with a mirrored block on each side
    pitch: Index = (size * line + 31) // 32 * 32 + 16
    rows: cython.float[:, ::1] = np.zeros((2 * size, pitch), np.float32)
    rounded: uint16_t[:, ::1] = np.empty((2, size * pitch), np.uint16)
    sources = cython.declare(Floats[64])
    flipped = cython.declare(cython.float[1024])  # as for the mirror image of a block
    seam: Index
    y: Index
    x: Index
    u: Index
    v: Index
    with cython.nogil:
        for x in range(size * size):
            flipped[x] = -weights[x] if x & size else weights[x]
        for seam in range(first_seam, end_seam):
            turn: cython.float = -1 if 0 < seam < down else 1  # past an edge lies the mirror image
            for v in range(size):
                for u in range(size):
                    band: Floats = cython.address(bands[u * size + v, 0])
                    sources[2 * u] = band + max(seam - 1, 0) * across
                    sources[2 * u + 1] = band + min(seam, down - 1) * across
                row: Floats = cython.address(rows[v, 0])
                _synthesize_rows(
                    weights if seam else flipped, size, sources, turn, row + 1, line, across
                )
                for y in range(size):
                    ends: Floats = row + y * line
                    ends[0] = -ends[1] if v & 1 else ends[1]
                    ends[across + 1] = -ends[across] if v & 1 else ends[across]
            for v in range(size):
                sources[2 * v] = cython.address(rows[v, 0])
                sources[2 * v + 1] = sources[2 * v] + 1
            row = cython.address(rows[size, 0])
            _synthesize_rows(weights, size, sources, -1, row, pitch, pitch - 16)
            a, b = cython.address(rounded[0, 0]), cython.address(rounded[1, 0])
            _round(row, size * pitch, step, low, high, a)
            a = _interleave(a, b, size, size * pitch >> 1)
            top: Index = seam * size - size // 2
            for y in range(max(top, 0), min(top + size, pixels.shape[0])):
                b = a + (y - top) * line * size + size // 2
                out: cython.pointer[sample] = cython.address(pixels[y, 0])
                for x in range(pixels.shape[1]):
                    out[x] = b[x]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _round(
    values: Floats, count: Index, step: cython.float, low: int32_t, high: int32_t, out: Words
) -> cython.void:
    span: cython.float = high - low
    half: cython.float = 0.5
    zero: cython.float = 0
    x: Index
    for x in range(count):
        value: cython.float = values[x] * step + half
        value = value if value > zero else zero  # also where it is not a number
        out[x] = cython.cast(int32_t, value if value < span else span) + low


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _separate(a: Words, b: Words, phases: Index, half: Index) -> Words:
    """The inverse of `_interleave`."""
    x: Index
    while phases > 1:
        for x in range(half):
            b[x], b[half + x] = a[2 * x], a[2 * x + 1]
        a, b, phases = b, a, phases >> 1
    return a


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _interleave(a: Words, b: Words, phases: Index, half: Index) -> Words:
    """From phase by phase in `a` to pixel by pixel, by perfect shuffles; gives `a` or `b`."""
    x: Index
    while phases > 1:
        for x in range(half):
            b[2 * x], b[2 * x + 1] = a[x], a[half + x]
        a, b, phases = b, a, phases >> 1
    return a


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
