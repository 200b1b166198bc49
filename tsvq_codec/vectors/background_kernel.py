# mypy: ignore-errors
"""Single passes over planes of pixels and their masks. A mask holds one byte a pixel, 0 or 1."""

import cython
import numpy as np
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
word = cython.fused_type(uint16_t, int16_t)
# Images of two types are compared in 32 bits.
any_sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t, int32_t)


def extent(
    pixels: cython.const[sample][::1], mask: cython.const[uint8_t][::1], marked: uint8_t
) -> tuple[int, int] | None:
    """The lowest and the highest pixel where the mask equals `marked`, if there are any."""
    top: sample = -1
    if sample is int8_t or sample is int16_t:
        top = (1 << (8 * cython.sizeof(top) - 1)) - 1
    low: sample = top
    high: sample = ~top
    values: cython.pointer[cython.const[sample]] = cython.address(pixels[0])
    marks: cython.pointer[cython.const[uint8_t]] = cython.address(mask[0])
    index: cython.Py_ssize_t
    with cython.nogil:
        for index in range(min(pixels.shape[0], mask.shape[0])):  # vectorised
            # Written with bit masks, which compilers vectorise where they would not a branch.
            skip: sample = -(marks[index] ^ marked)
            kept: sample = values[index] & ~skip
            above: sample = kept | (top & skip)
            below: sample = kept | (~top & skip)
            low, high = min(low, above), max(high, below)
    return (low, high) if low <= high else None


def lowest_values(
    pixels: cython.const[word][::1], mask: cython.const[uint8_t][::1] | None, gap: cython.int
) -> tuple[int, int, int, int] | None:
    """The lowest unmarked value, its number of pixels, and the next two values.

    It is None unless there are three values, and the second is more than `gap` above the lowest.
    """
    values: cython.pointer[cython.const[word]] = cython.address(pixels[0])
    marks: cython.pointer[cython.const[uint8_t]] = cython.NULL
    if mask is not None:
        marks = cython.address(mask[0])
    size: cython.Py_ssize_t = pixels.shape[0]
    bottom: int32_t = -32768 if word is int16_t else 0
    count: uint32_t = 0
    index: cython.Py_ssize_t
    with cython.nogil:
        low: int32_t = _least_from(values, marks, size, bottom, bottom)
        second: int32_t = _least_from(values, marks, size, low + 1, low + gap)
        third: int32_t = bottom + 65536
        if low + gap < second < third - 1:
            third = _least_from(values, marks, size, second + 1, second + 1)
            lowest: word = low
            for index in range(size):
                count += values[index] == lowest
    return (low, count, second, third) if third < bottom + 65536 else None


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _least_from(
    values: cython.pointer[cython.const[word]],
    marks: cython.pointer[cython.const[uint8_t]],
    size: cython.Py_ssize_t,
    floor: int32_t,
    enough: int32_t,
) -> int32_t:
    """The least unmarked value from `floor` up; it stops early at any value up to `enough`.

    If there is none, the result is above the type's range, to where the other values wrap round.
    """
    start: uint16_t = floor
    least: uint16_t = 65535
    block: cython.Py_ssize_t
    index: cython.Py_ssize_t
    for block in range(0, size, 4096):
        for index in range(block, min(block + 4096, size)):
            above: uint16_t = values[index] - start
            if marks:
                above |= -marks[index]
            least = min(least, above)
        if floor + least <= enough:
            break
    return floor + least


def finish(
    planes: sample[:, ::1],
    numbers: cython.const[int32_t][:, ::1],
    masks: cython.const[uint8_t][:, ::1] | None,
    first: cython.int,
    last: cython.int,
) -> None:
    """Clip each plane, move its values from `first` to `last` to the nearer side, and paint it.

    Each plane has three `numbers`: its lowest value, its highest, and that of its marked pixels.
    No value moves if first > last, and `masks` may be None.
    """
    count: cython.Py_ssize_t = planes.shape[1]
    masked: cython.bint = masks is not None
    plane: cython.Py_ssize_t
    index: cython.Py_ssize_t
    with cython.nogil:
        for plane in range(planes.shape[0]):
            values: cython.pointer[sample] = cython.address(planes[plane, 0])
            least: sample = numbers[plane, 0]
            most: sample = numbers[plane, 1]
            for index in range(count):  # vectorised
                values[index] = min(max(values[index], least), most)
            if first <= last:
                for index in range(count):
                    value: cython.int = values[index]
                    moved: cython.int = first - 1 if 2 * value <= first + last else last + 1
                    values[index] = moved if (first <= value) & (value <= last) else value
            if masked:
                _paint(values, cython.address(masks[plane, 0]), count, numbers[plane, 2])


def paint(pixels: sample[::1], mask: cython.const[uint8_t][::1], value: cython.int) -> None:
    """Set the marked pixels to a value."""
    count: cython.Py_ssize_t = min(pixels.shape[0], mask.shape[0])
    with cython.nogil:
        _paint(cython.address(pixels[0]), cython.address(mask[0]), count, value)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _paint(
    values: cython.pointer[sample],
    marks: cython.pointer[cython.const[uint8_t]],
    count: cython.Py_ssize_t,
    value: cython.int,
) -> cython.void:
    index: cython.Py_ssize_t
    for index in range(count):  # vectorised
        marked: sample = -marks[index]
        values[index] = (values[index] & ~marked) | (value & marked)


def errors(
    original: cython.const[any_sample][:, ::1],
    other: cython.const[any_sample][:, ::1],
    masks: cython.const[uint8_t][:, ::1] | None,
) -> np.ndarray:
    """For each row: the sum of squared differences, the unmarked samples, the largest difference.

    The three arrays have one shape, but `masks` may be None.
    """
    result = np.empty((original.shape[0], 3), np.int64)
    out: int64_t[:, ::1] = result
    count: cython.Py_ssize_t = original.shape[1]
    masked: cython.bint = masks is not None
    row: cython.Py_ssize_t
    index: cython.Py_ssize_t
    with cython.nogil:
        for row in range(original.shape[0]):
            a: cython.pointer[cython.const[any_sample]] = cython.address(original[row, 0])
            b: cython.pointer[cython.const[any_sample]] = cython.address(other[row, 0])
            squared: uint64_t = 0
            largest: uint32_t = 0
            marked: uint32_t = 0
            for index in range(count):  # vectorised
                distance: uint32_t = max(a[index], b[index]) - min(a[index], b[index])
                squared += cython.cast(uint64_t, distance) * distance
                largest = max(largest, distance)
            if masked:
                for index in range(count):
                    marked += masks[row, index]
            out[row, 0], out[row, 1], out[row, 2] = squared, count - marked, largest
    return result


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
