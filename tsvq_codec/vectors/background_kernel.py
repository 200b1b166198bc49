# mypy: ignore-errors
"""Single passes over a plane of pixels and its mask. A mask holds one byte a pixel, 0 or 1."""

import cython
from cython.cimports.libc.stdint import (
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)
from cython.cimports.libc.string import memchr, memset

sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)
# Images of two types are compared in 32 bits.
any_sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t, int32_t)


def extent(
    pixels: cython.const[sample][::1], mask: cython.const[uint8_t][::1], marked: uint8_t
) -> tuple[int, int] | None:
    """The lowest and the highest pixel where the mask equals `marked`, if there are any."""
    top: sample = -1
    if sample is int8_t or sample is int16_t:
        top = (1 << 8 * cython.sizeof(top) - 1) - 1
    low: sample = top
    high: sample = ~top
    values: cython.pointer[cython.const[sample]] = cython.address(pixels[0])
    marks: cython.pointer[cython.const[uint8_t]] = cython.address(mask[0])
    index: cython.Py_ssize_t
    with cython.nogil:
        for index in range(min(pixels.shape[0], mask.shape[0])):
            # Written with bit masks, which compilers vectorise where they would not a branch.
            skip: sample = -(marks[index] ^ marked)
            kept: sample = values[index] & ~skip
            above: sample = kept | top & skip
            below: sample = kept | ~top & skip
            low, high = min(low, above), max(high, below)
    return (low, high) if low <= high else None


def finish(
    pixels: sample[::1], low: cython.int, high: cython.int, first: cython.int, last: cython.int
) -> None:
    """Clip, and move values from `first` to `last` (none if first > last) to the nearer side."""
    values: cython.pointer[sample] = cython.address(pixels[0])
    least: sample = low
    most: sample = high
    index: cython.Py_ssize_t
    with cython.nogil:
        for index in range(pixels.shape[0]):
            values[index] = min(max(values[index], least), most)
        if first <= last:
            for index in range(pixels.shape[0]):
                value: cython.int = values[index]
                moved: cython.int = first - 1 if 2 * value <= first + last else last + 1
                values[index] = moved if (first <= value) & (value <= last) else value


def paint(pixels: sample[::1], mask: cython.const[uint8_t][::1], value: cython.int) -> None:
    """Set the marked pixels to a value."""
    values: cython.pointer[sample] = cython.address(pixels[0])
    marks: cython.pointer[cython.const[uint8_t]] = cython.address(mask[0])
    index: cython.Py_ssize_t
    with cython.nogil:
        for index in range(min(pixels.shape[0], mask.shape[0])):
            marked: sample = -marks[index]
            values[index] = values[index] & ~marked | value & marked


def error(
    original: cython.const[any_sample][::1], other: cython.const[any_sample][::1]
) -> tuple[int, int]:
    """The sum of the squared differences, and the largest difference."""
    a: cython.pointer[cython.const[any_sample]] = cython.address(original[0])
    b: cython.pointer[cython.const[any_sample]] = cython.address(other[0])
    squared: uint64_t = 0
    largest: uint32_t = 0
    index: cython.Py_ssize_t
    with cython.nogil:
        for index in range(min(original.shape[0], other.shape[0])):
            distance: uint32_t = max(a[index], b[index]) - min(a[index], b[index])
            squared += cython.cast(uint64_t, distance) * distance
            largest = max(largest, distance)
    return squared, largest


def keep_long_runs(
    plane: cython.const[sample][:, ::1], mask: uint8_t[:, ::1], shortest: cython.Py_ssize_t
) -> tuple[int, int, int]:
    """Clear the mask's short runs, unless they touch a side.

    Returns the area that stays, its number of inner run ends, and the sum of the steps in value
    across those.
    """
    columns: cython.Py_ssize_t = mask.shape[1]
    area: int64_t = 0
    ends: int64_t = 0
    steps: int64_t = 0
    y: cython.Py_ssize_t
    with cython.nogil:
        for y in range(mask.shape[0]):
            row: cython.pointer[uint8_t] = cython.address(mask[y, 0])
            done: cython.Py_ssize_t = 0
            probe: cython.Py_ssize_t = 0  # every run that stays holds one of the probed columns
            while probe < columns:
                start: cython.Py_ssize_t = probe
                stop: cython.Py_ssize_t = _end_of_run(row, probe, columns)
                while stop > probe and start > 0 and row[start - 1]:
                    start -= 1
                if stop > probe and (stop - start >= shortest or start == 0 or stop == columns):
                    memset(row + done, 0, start - done)
                    area, done = area + stop - start, stop
                    if start > 0:
                        ends += 1
                        steps += abs(cython.cast(cython.int, plane[y, start - 1]) - plane[y, start])
                    if stop < columns:
                        ends += 1
                        steps += abs(cython.cast(cython.int, plane[y, stop]) - plane[y, start])
                probe = min(stop + shortest, columns - 1) if stop < columns - 1 else columns
            memset(row + done, 0, columns - done)
    return area, ends, steps


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _end_of_run(
    row: cython.pointer[uint8_t], start: cython.Py_ssize_t, stop: cython.Py_ssize_t
) -> cython.Py_ssize_t:
    if not row[start]:
        return start
    found = cython.cast(cython.pointer[uint8_t], memchr(row + start, 0, stop - start))
    return found - row if found else stop
