# mypy: ignore-errors
"""Fills the hidden pixels of a plane smoothly, so that a transform spends little on them."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int16_t, uint8_t, uint16_t
from cython.cimports.libc.string import memchr

sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)
Index = cython.typedef(cython.Py_ssize_t)


def fill(pixels: sample[:, ::1], hidden: cython.const[uint8_t][:, ::1], low: cython.int) -> None:
    """In place: halve the plane until no hole is left, and interpolate back into the holes.

    A plane that is all hidden becomes `low`.
    """
    rows: Index = pixels.shape[0]
    columns: Index = pixels.shape[1]
    last: Index = (columns - 1) // 2
    if rows * columns == 1:
        if hidden[0, 0]:
            pixels[0, 0] = low
        return
    half = np.empty(((rows + 1) // 2, last + 1), pixels.base.dtype)
    holes = np.empty(half.shape, np.uint8)
    coarse: sample[:, ::1] = half
    empty: uint8_t[:, ::1] = holes
    sums: cython.int[::1] = np.zeros(columns + 1, np.intc)
    counts: cython.int[::1] = np.zeros(columns + 1, np.intc)
    unfilled: cython.int = 0
    y: Index
    x: Index
    with cython.nogil:
        for y in range(coarse.shape[0]):
            below: Index = min(2 * y + 1, rows - 1)
            for x in range(columns):
                upper: cython.int = hidden[2 * y, x] - 1
                lower: cython.int = hidden[below, x] - 1
                sums[x] = (pixels[2 * y, x] & upper) + (pixels[below, x] & lower)
                counts[x] = -upper - lower
            for x in range(last + 1):
                count: cython.int = counts[2 * x] + counts[2 * x + 1]
                total: cython.float = sums[2 * x] + sums[2 * x + 1]
                coarse[y, x] = cython.cast(cython.int, total / max(count, 1))
                empty[y, x] = count == 0
                unfilled |= count == 0
    if unfilled:
        fill(half, holes, low)
    with cython.nogil:
        for y in range(rows):
            far: Index = min(max(y // 2 + (1 if y & 1 else -1), 0), coarse.shape[0] - 1)
            marks = cython.address(hidden[y, 0])
            hole = cython.cast(cython.pointer[uint8_t], memchr(marks, 1, columns))
            while hole:
                x = hole - marks
                while x < columns and marks[x]:
                    side: Index = min(max((x >> 1) + 2 * (x & 1) - 1, 0), last)
                    near: cython.int = 3 * coarse[y >> 1, x >> 1] + coarse[far, x >> 1]
                    pixels[y, x] = 3 * near + 3 * coarse[y >> 1, side] + coarse[far, side] + 8 >> 4
                    x += 1
                hole = cython.cast(cython.pointer[uint8_t], memchr(marks + x, 1, columns - x))
