# mypy: ignore-errors
"""Fills the hidden pixels of a plane smoothly, so that a transform spends little on them."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t, uint8_t, uint16_t
from cython.cimports.libc.string import memchr, memmove

sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)
Index = cython.typedef(cython.Py_ssize_t)
Integers = cython.typedef(cython.pointer[int32_t])


def fill_holes(
    pixels: cython.const[sample][:, ::1],
    hidden: cython.const[uint8_t][:, ::1],
    low: int32_t,
    out: sample[:, ::1],
) -> None:
    """Halve the plane until no hole is left, and interpolate back into the holes.

    `out` may be `pixels`. A plane that is all hidden becomes `low`.
    """
    rows: Index = pixels.shape[0]
    columns: Index = pixels.shape[1]
    room: Index = rows * columns // 3 + 2 * (rows + columns) + 64  # for all the smaller planes
    halves: sample[::1] = np.empty(room, np.asarray(out).dtype)
    holes: uint8_t[::1] = np.empty(room, np.uint8)
    lines: int32_t[::1] = np.empty(2 * columns + 8, np.int32)
    source: cython.pointer[cython.const[sample]] = cython.address(pixels[0, 0])
    target: cython.pointer[sample] = cython.address(out[0, 0])
    half: cython.pointer[sample] = cython.address(halves[0])
    with cython.nogil:
        memmove(target, source, rows * columns * cython.sizeof(target[0]))
        _fill(
            target,
            cython.address(hidden[0, 0]),
            rows,
            columns,
            low,
            half,
            cython.address(holes[0]),
            cython.address(lines[0]),
        )


@cython.cfunc
@cython.nogil
def _fill(
    pixels: cython.pointer[sample],
    hidden: cython.pointer[cython.const[uint8_t]],
    rows: Index,
    columns: Index,
    low: int32_t,
    half: cython.pointer[sample],
    holes: cython.pointer[uint8_t],
    lines: Integers,
) -> cython.void:
    """Fill a plane in place. `half`, `holes` and `lines` are scratch space."""
    if rows * columns == 1:
        pixels[0] = low if hidden[0] else pixels[0]
        return
    height: Index = (rows + 1) >> 1
    width: Index = (columns + 1) >> 1
    size: Index = height * width
    y: Index
    for y in range(height):
        above: Index = 2 * y * columns
        below: Index = columns if 2 * y + 1 < rows else 0
        _halve_row(
            pixels + above,
            hidden + above,
            below,
            columns,
            half + y * width,
            holes + y * width,
            lines,
        )
    if memchr(holes, 1, size):
        _fill(half, holes, height, width, low, half + size, holes + size, lines)
    for y in range(rows):
        if memchr(hidden + y * columns, 1, columns):
            near: Index = (y >> 1) * width
            far: Index = min(max((y >> 1) + 2 * (y & 1) - 1, 0), height - 1) * width
            _interpolate_row(
                half + near, half + far, hidden + y * columns, columns, pixels + y * columns, lines
            )


@cython.cfunc
@cython.nogil
def _halve_row(
    pixels: cython.pointer[sample],
    hidden: cython.pointer[cython.const[uint8_t]],
    below: Index,
    columns: Index,
    half: cython.pointer[sample],
    holes: cython.pointer[uint8_t],
    lines: Integers,
) -> cython.void:
    """The mean of the shown pixels of each 2 x 2, and whether it has none.

    The second row starts `below` samples after the first.
    """
    sums: Integers = lines
    counts: Integers = lines + columns + 1
    x: Index
    for x in range(columns):
        upper: int32_t = hidden[x] - 1
        lower: int32_t = hidden[below + x] - 1
        sums[x] = (pixels[x] & upper) + (pixels[below + x] & lower)
        counts[x] = -upper - lower
    sums[columns] = counts[columns] = 0
    for x in range((columns + 1) >> 1):
        count: int32_t = counts[2 * x] + counts[2 * x + 1]
        total: cython.float = sums[2 * x] + sums[2 * x + 1]
        half[x] = cython.cast(int32_t, total / max(count, 1))
        holes[x] = count == 0


@cython.cfunc
@cython.nogil
def _interpolate_row(
    near: cython.pointer[sample],
    far: cython.pointer[sample],
    hidden: cython.pointer[cython.const[uint8_t]],
    columns: Index,
    out: cython.pointer[sample],
    lines: Integers,
) -> cython.void:
    """Give a row's hidden pixels the bilinear blend of the two nearest rows of the half."""
    width: Index = (columns + 1) >> 1
    coarse: Integers = lines  # with its end values repeated
    fine: Integers = lines + width + 2
    x: Index
    for x in range(width):
        coarse[x + 1] = 3 * near[x] + far[x]
    coarse[0], coarse[width + 1] = coarse[1], coarse[width]
    for x in range(width):
        fine[2 * x] = (3 * coarse[x + 1] + coarse[x] + 8) >> 4
        fine[2 * x + 1] = (3 * coarse[x + 1] + coarse[x + 2] + 8) >> 4
    for x in range(columns):
        marked: sample = -hidden[x]
        out[x] = (out[x] & ~marked) | (fine[x] & marked)
