# mypy: ignore-errors
"""The lapped transform of a plane, and its inverse.

Coefficients lie band by band: ``bands[u * size + v, block]``, with blocks in raster order. Each
band must have `rows_kernel.CHUNK` spare numbers after its last block.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t, uint8_t, uint16_t
from cython.cimports.tsvq_codec.arithmetic import clip, round_up
from cython.cimports.tsvq_codec.pointers import OwnWords
from cython.cimports.tsvq_codec.vectors.rows_kernel import (
    analyze_rows,
    prefetch_rows,
    synthesize_rows,
)

from tsvq_codec.vectors.rows_kernel import aligned

sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)
Floats = cython.typedef(cython.pointer[cython.float])
Weights = cython.typedef(cython.pointer[cython.const[cython.float]])
Words = cython.typedef(cython.pointer[uint16_t])
Index = cython.typedef(cython.Py_ssize_t)


@cython.cfunc
@cython.inline
@cython.nogil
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
    # A row is kept phase by phase, with half a block on each side.
    line: Index = round_up(across + 1, 8)
    width: Index = size * line
    rows: cython.float[:, ::1] = aligned((3 * size, width + 16), zeroed=True)
    spare: uint16_t[:, ::1] = aligned((2, width), np.uint16, zeroed=True)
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
                words = _shuffle(words, words + width, size, width // 2, True)
                for x in range(width):
                    row[x] = words[x]
            analyze_rows(
                weights, size, sources, cython.address(rows[2 * size, 0]), width + 16, width
            )
            for u in range(size):
                for i in range(size):
                    sources[2 * i] = cython.address(rows[2 * size + u, i * line])
                    sources[2 * (size - i) - 1] = sources[2 * i] + 1
                target: Floats = cython.address(
                    bands[u * size, first_block + (block_row - first_row) * across]
                )
                prefetch_rows(target + size * bands.shape[1], size, bands.shape[1], across)
                analyze_rows(weights, size, sources, target, bands.shape[1], across)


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

    Seam 0 is the top edge. `matrix` is as `lapped.folded` gives it.
    """
    size: Index = matrix.shape[1]
    weights: Weights = cython.address(matrix[0, 0])
    down: Index = (pixels.shape[0] + size - 1) // size
    across: Index = (pixels.shape[1] + size - 1) // size
    line: Index = across + 2  # with a mirrored block on each side
    pitch: Index = round_up(size * line, 32) + 16
    rows: cython.float[:, ::1] = aligned((2 * size, pitch), zeroed=True)
    rounded: uint16_t[:, ::1] = aligned((2, size * pitch), np.uint16)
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
                coming: Floats = cython.address(bands[(v + 2) % size, 0])
                coming += (seam + (v + 2 >= size)) * across
                prefetch_rows(coming, size, size * bands.shape[1], across)
                synthesize_rows(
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
            synthesize_rows(weights, size, sources, -1, row, pitch, pitch - 16)
            a, b = cython.address(rounded[0, 0]), cython.address(rounded[1, 0])
            _round(row, size * pitch, step, low, high, a)
            a = _shuffle(a, b, size, size * pitch // 2, False)
            top: Index = seam * size - size // 2
            for y in range(max(top, 0), min(top + size, pixels.shape[0])):
                b = a + (y - top) * line * size + size // 2
                out: cython.pointer[sample] = cython.address(pixels[y, 0])
                for x in range(pixels.shape[1]):
                    out[x] = b[x]


@cython.cfunc
@cython.inline
@cython.nogil
def _round(
    values: Floats, count: Index, step: cython.float, low: int32_t, high: int32_t, out: Words
) -> cython.void:
    span: cython.float = high - low
    half: cython.float = 0.5
    x: Index
    for x in range(count):  # vectorised
        out[x] = cython.cast(int32_t, clip(values[x] * step + half, 0, span)) + low


@cython.cfunc
@cython.inline
@cython.nogil
def _shuffle(a: Words, b: Words, phases: Index, half: Index, undo: cython.bint) -> Words:
    """Take `a` from phase by phase to pixel by pixel, or back. The result is `a` or `b`."""
    while phases > 1:
        if undo:
            _deal(a, b, b + half, half)
        else:
            _interleave(a, a + half, b, half)
        a, b, phases = b, a, phases >> 1
    return a


@cython.cfunc
@cython.inline
@cython.nogil
def _deal(source: OwnWords, even: OwnWords, odd: OwnWords, half: Index) -> cython.void:
    x: Index
    for x in range(half):  # vectorised
        even[x], odd[x] = source[2 * x], source[2 * x + 1]


@cython.cfunc
@cython.inline
@cython.nogil
def _interleave(even: OwnWords, odd: OwnWords, target: OwnWords, half: Index) -> cython.void:
    x: Index
    for x in range(half):  # vectorised
        target[2 * x], target[2 * x + 1] = even[x], odd[x]
