# mypy: ignore-errors
"""The passes by which encoders find backgrounds and flat areas. No decoder needs them."""

import cython
import numpy as np
from cython.cimports.libc.stdint import (
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint64_t,
)
from cython.cimports.libc.string import memchr, memset

Index = cython.typedef(cython.Py_ssize_t)
sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)
word = cython.fused_type(uint16_t, int16_t)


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
    index: Index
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
    size: Index = pixels.shape[0]
    bottom: int32_t = -32768 if word is int16_t else 0
    count: int32_t = 0
    index: Index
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
def _least_from(
    values: cython.pointer[cython.const[word]],
    marks: cython.pointer[cython.const[uint8_t]],
    size: Index,
    floor: int32_t,
    enough: int32_t,
) -> int32_t:
    """The least unmarked value from `floor` up; it stops early at any value up to `enough`.

    If there is none, the result is above the type's range, to where the other values wrap round.
    """
    start: uint16_t = floor
    least: uint16_t = 65535
    block: Index
    index: Index
    for block in range(0, size, 4096):
        for index in range(block, min(block + 4096, size)):
            above: uint16_t = values[index] - start
            if marks:
                above |= -marks[index]
            least = min(least, above)
        if floor + least <= enough:
            break
    return floor + least


def commonest(colours: cython.const[sample][:, :]) -> tuple[list[int], int]:
    """The first of the commonest columns of a few hundred, and how often it occurs."""
    keys: uint64_t[::1] = np.zeros(colours.shape[1], np.uint64)  # room for four channels
    best: Index = 0
    most: Index = 0
    channel: Index
    index: Index
    other: Index
    for channel in range(colours.shape[0]):
        for index in range(keys.shape[0]):
            keys[index] = (keys[index] << 16) | cython.cast(uint16_t, colours[channel, index])
    for index in range(keys.shape[0]):
        count: Index = 0
        for other in range(index, keys.shape[0]):  # vectorised
            count += keys[other] == keys[index]
        if count > most:
            best, most = index, count
    return [colours[channel, best] for channel in range(colours.shape[0])], most


def keep_long_runs(
    plane: cython.const[sample][:, ::1], mask: uint8_t[:, ::1], shortest: Index
) -> tuple[int, int, int]:
    """Clear the mask's short runs, unless they touch a side.

    Returns the area that stays, its number of inner run ends, and the sum of the steps in value
    across those.
    """
    columns: Index = mask.shape[1]
    area: int64_t = 0
    ends: int64_t = 0
    steps: int64_t = 0
    y: Index
    with cython.nogil:
        for y in range(mask.shape[0]):
            row: cython.pointer[uint8_t] = cython.address(mask[y, 0])
            done: Index = 0
            probe: Index = 0  # every run that stays holds one of the probed columns
            while probe < columns:
                start: Index = probe
                stop: Index = _end_of_run(row, probe, columns)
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
def _end_of_run(row: cython.pointer[uint8_t], start: Index, stop: Index) -> Index:
    if not row[start]:
        return start
    found = cython.cast(cython.pointer[uint8_t], memchr(row + start, 0, stop - start))
    return found - row if found else stop
