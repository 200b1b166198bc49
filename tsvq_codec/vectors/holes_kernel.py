# mypy: ignore-errors
"""Down to half a plane's size and up again. `start` and `end` are rows of the half."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int16_t, uint8_t, uint16_t
from cython.cimports.libc.string import memchr, memmove

sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)
Index = cython.typedef(cython.Py_ssize_t)


def halve(
    pixels: cython.const[sample][:, ::1],
    hidden: cython.const[uint8_t][:, ::1],
    half: sample[:, ::1],
    holes: uint8_t[:, ::1],
    start: Index,
    end: Index,
) -> bool:
    """The mean of the shown pixels of each 2 x 2. Returns whether any had none."""
    columns: Index = pixels.shape[1]
    spare: cython.int[:, ::1] = np.zeros((2, columns + 1), np.intc)
    sums, counts = cython.address(spare[0, 0]), cython.address(spare[1, 0])
    unfilled: cython.int = 0
    y: Index
    x: Index
    with cython.nogil:
        for y in range(start, end):
            below: Index = min(2 * y + 1, pixels.shape[0] - 1)
            for x in range(columns):
                upper: cython.int = hidden[2 * y, x] - 1
                lower: cython.int = hidden[below, x] - 1
                sums[x] = (pixels[2 * y, x] & upper) + (pixels[below, x] & lower)
                counts[x] = -upper - lower
            for x in range(half.shape[1]):
                count: cython.int = counts[2 * x] + counts[2 * x + 1]
                total: cython.float = sums[2 * x] + sums[2 * x + 1]
                half[y, x] = cython.cast(cython.int, total / max(count, 1))
                holes[y, x] = count == 0
                unfilled |= count == 0
    return unfilled != 0


def expand(
    pixels: cython.const[sample][:, ::1],
    hidden: cython.const[uint8_t][:, ::1],
    half: cython.const[sample][:, ::1],
    out: sample[:, ::1],
    start: Index,
    end: Index,
) -> None:
    """Copy the shown pixels, and interpolate the hidden ones from the half."""
    columns: Index = pixels.shape[1]
    y: Index
    x: Index
    with cython.nogil:
        for y in range(2 * start, min(2 * end, pixels.shape[0])):
            memmove(
                cython.address(out[y, 0]),
                cython.address(pixels[y, 0]),
                columns * cython.sizeof(out[y, 0]),
            )
            far: Index = min(max(y // 2 + (1 if y & 1 else -1), 0), half.shape[0] - 1)
            marks = cython.address(hidden[y, 0])
            hole = cython.cast(cython.pointer[uint8_t], memchr(marks, 1, columns))
            while hole:
                x = hole - marks
                while x < columns and marks[x]:
                    side: Index = min(max((x >> 1) + 2 * (x & 1) - 1, 0), half.shape[1] - 1)
                    near: cython.int = 3 * half[y >> 1, x >> 1] + half[far, x >> 1]
                    out[y, x] = 3 * near + 3 * half[y >> 1, side] + half[far, side] + 8 >> 4
                    x += 1
                hole = cython.cast(cython.pointer[uint8_t], memchr(marks + x, 1, columns - x))
