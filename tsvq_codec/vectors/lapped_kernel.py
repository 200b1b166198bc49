# mypy: ignore-errors
# distutils: extra_compile_args = --param=max-completely-peel-times=8
# (GCC vectorises a loop of 16 only if it has not unrolled it first.)
"""The lapped transform, and transforms across planes, as sums of whole rows.

Coefficients lie band by band: ``bands[u * size + v, block]``, with blocks in raster order. Each band
must have `CHUNK` spare numbers after its last block.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t, uint8_t, uint16_t
from cython.cimports.libc.string import memcpy

sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)
Floats = cython.typedef(cython.pointer[cython.float])
Index = cython.typedef(cython.Py_ssize_t)

CHUNK = 16


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _mix(
    matrix: cython.pointer[cython.const[cython.float]],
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
                    sums[16 * j + x] = 0
            for i in range(inputs):
                source: Floats = sources[i] + start
                for j in range(4):
                    weight: cython.float = matrix[i * outputs + first + j]
                    for x in range(16):
                        sums[16 * j + x] += weight * source[x]
            for j in range(4):
                row: Floats = target + (first + j) * pitch + start
                if start + 16 <= length:
                    memcpy(row, sums + 16 * j, 64)
                else:
                    memcpy(row, sums + 16 * j, 4 * (length - start))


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
    matrix: cython.const[cython.float][:, ::1],
    bands: cython.float[:, ::1],
    first_row: Index,
    end_row: Index,
) -> None:
    """Transform these rows of blocks. `matrix` is 2 size x size, from samples to frequencies."""
    size: Index = matrix.shape[1]
    down: Index = (pixels.shape[0] + size - 1) // size
    across: Index = (pixels.shape[1] + size - 1) // size
    width: Index = size * (across + 1)  # a row is kept phase by phase, with half a block each side
    pitch: Index = (width + 31) // 32 * 32 + 16
    columns: int32_t[::1] = np.empty(width, np.int32)
    rows: cython.float[:, ::1] = np.zeros((3 * size, pitch), np.float32)
    weights = cython.declare(
        cython.pointer[cython.const[cython.float]], cython.address(matrix[0, 0])
    )
    sources = cython.declare(Floats[64])
    block_row: Index
    u: Index
    i: Index
    x: Index
    with cython.nogil:
        for i in range(size):
            for x in range(across + 1):
                columns[i * (across + 1) + x] = _inside(
                    x * size + i - size // 2, across * size, pixels.shape[1]
                )
        for block_row in range(first_row, end_row):
            for i in range(2 * size):
                y: Index = block_row * size + i
                row: Floats = cython.address(rows[y % (2 * size), 0])
                sources[i] = row
                if i >= size or block_row == first_row:
                    y = _inside(y - size // 2, down * size, pixels.shape[0])
                    for x in range(width):
                        row[x] = pixels[y, columns[x]]
            _mix(weights, 2 * size, size, sources, cython.address(rows[2 * size, 0]), pitch, width)
            for u in range(size):
                for i in range(size):
                    sources[i] = cython.address(rows[2 * size + u, i * (across + 1)])
                    sources[size + i] = sources[i] + 1
                target: Floats = cython.address(bands[u * size, block_row * across])
                _mix(weights, 2 * size, size, sources, target, bands.shape[1], across)


def synthesize(
    bands: cython.float[:, ::1],
    matrices: cython.const[cython.float][:, :, ::1],
    height: Index,
    width: Index,
    top: Index,
    left: Index,
    raster: cython.float[:, ::1],
) -> None:
    """Fill `raster` with the picture from (top, left) on; outside it, its edge is repeated.

    `matrices` take two blocks' frequencies to the samples between their centres: at the top edge,
    inside, and at the bottom edge.
    """
    size: Index = matrices.shape[2]
    down: Index = (height + size - 1) // size
    across: Index = (width + size - 1) // size
    line: Index = across + 2  # with a mirrored block on each side
    pitch: Index = (size * line + 31) // 32 * 32 + 48
    columns: int32_t[::1] = np.empty(raster.shape[1], np.int32)
    rows: cython.float[:, ::1] = np.zeros((2 * size, pitch), np.float32)
    sources = cython.declare(Floats[64])
    seam: Index = -1
    y: Index
    x: Index
    u: Index
    v: Index
    with cython.nogil:
        for x in range(raster.shape[1]):
            shifted: Index = min(max(left + x, 0), width - 1) + size // 2
            columns[x] = (shifted & size - 1) * pitch + cython.cast(int32_t, shifted) // size
        for y in range(raster.shape[0]):
            shifted = min(max(top + y, 0), height - 1) + size // 2
            if shifted // size != seam:
                seam = shifted // size
                edge: Index = 0 if seam == 0 else 2 if seam == down else 1
                for v in range(size):
                    for u in range(size):
                        band: Floats = cython.address(bands[u * size + v, 0])
                        sources[u] = band + max(seam - 1, 0) * across
                        sources[size + u] = band + min(seam, down - 1) * across
                    row: Floats = cython.address(rows[v, 0])
                    weights = cython.address(matrices[edge, 0, 0])
                    _mix(weights, 2 * size, size, sources, row + 1, line, across)
                    for u in range(size):
                        row[0] = -row[1] if v & 1 else row[1]
                        row[across + 1] = -row[across] if v & 1 else row[across]
                        row += line
                for v in range(size):
                    sources[v] = cython.address(rows[v, 0])
                    sources[size + v] = sources[v] + 1
                weights = cython.address(matrices[1, 0, 0])
                row = cython.address(rows[size, 0])
                _mix(weights, 2 * size, size, sources, row, pitch, size * line)
            row = cython.address(rows[size, shifted % size * line])
            for x in range(raster.shape[1]):
                raster[y, x] = row[columns[x]]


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
