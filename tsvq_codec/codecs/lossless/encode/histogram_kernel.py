# mypy: ignore-errors
"""Counts a group's values, and weighs up the gaps between those that it uses."""

import cython
import numpy as np
from cython.cimports.libc.math import floor, log2
from cython.cimports.libc.stdint import int8_t, int16_t, int64_t, uint8_t, uint16_t, uint32_t

sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)
Index = cython.typedef(cython.Py_ssize_t)


def count_values(
    rows: cython.const[sample][:, :],
    hidden: cython.const[uint8_t][:, :] | None,
    low: cython.int,
    size: Index,
) -> np.ndarray:
    """How often each of `size` values from `low` is shown. Each row must be contiguous."""
    # Even and odd columns are counted apart, so that a run of one value does not wait on itself.
    halves: uint32_t[:, ::1] = np.zeros((2, size + 1), np.uint32)
    even, odd = cython.address(halves[0, 0]), cython.address(halves[1, 0])
    counts = np.empty(size, np.int64)
    view: int64_t[::1] = counts
    columns: Index = rows.shape[1]
    # Values out of range, hidden ones and the end of a row of odd length all count as `size`.
    line: uint32_t[::1] = np.full(columns + 1, size, np.uint32)
    indices = cython.address(line[0])
    beyond: uint32_t = size
    y: Index
    x: Index
    with cython.nogil:
        for y in range(rows.shape[0]):
            row = cython.address(rows[y, 0])
            for x in range(columns):
                indices[x] = min(cython.cast(uint32_t, row[x] - low), beyond)
            if hidden is not None:
                marks = cython.address(hidden[y, 0])
                for x in range(columns):
                    indices[x] = beyond if marks[x] else indices[x]
            for x in range(0, columns, 2):
                even[indices[x]] += 1
                odd[indices[x + 1]] += 1
        for x in range(size):
            view[x] = even[x] + cython.cast(int64_t, odd[x])
    return counts


def weigh_gaps(counts: cython.const[int64_t][::1], max_error: Index) -> tuple[float, float]:
    """The bits a pixel that coding ranks would save, and roughly the bits of the list of levels."""
    used: int64_t[::1] = np.flatnonzero(counts)
    last: Index = used.shape[0] - 1
    if last < 1 or last == counts.shape[0] - 1:
        return 0.0, 0.0
    saved: cython.double = 0
    list_bits: cython.double = 0
    pixels: int64_t = 0
    index: Index
    for index in range(last + 1):
        below: int64_t = used[max(index, 1)] - used[max(index, 1) - 1]
        above: int64_t = used[min(index + 1, last)] - used[min(index + 1, last) - 1]
        pixels += counts[used[index]]
        if below + above > 2:
            # Rare values have wide gaps, so the spacing is capped at 1.5 times the narrower gap.
            pitch: cython.double = min(below + above, 3 * min(below, above)) / 2.0
            width: cython.double = pitch * (floor(2 * max_error / pitch) + 1) / (2 * max_error + 1)
            saved += counts[used[index]] * log2(width)
        if index < last and above > 1:
            list_bits += 1.5 * log2(above) + 1
    return saved / pixels, list_bits
