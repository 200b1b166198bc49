# mypy: ignore-errors
"""Turns pixels into numbers in a table of their different values, and back."""

import cython
import numpy as np
from cython.cimports.libc.stdint import uint8_t, uint16_t, uint32_t, uint64_t

word = cython.fused_type(uint8_t, uint16_t, uint32_t, uint64_t)
Index = cython.typedef(cython.Py_ssize_t)

HASH = cython.declare(uint64_t, 0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
MOST_PROBES = cython.declare(Index, 200)  # only values that were made to collide need so many


def look_up(
    ranks: cython.const[uint16_t][::1], table: cython.const[word][::1], out: word[::1]
) -> None:
    """The caller vouches that each rank is within the table."""
    index: Index
    with cython.nogil:
        for index in range(ranks.shape[0]):
            out[index] = table[ranks[index]]


def number_values(
    pixels: cython.const[word][:, :, ::1], most: Index
) -> tuple[np.ndarray, np.ndarray] | None:
    """Number the different values of slices x channels x pixels, unless there are over `most`.

    A value is a pixel's channels, 16 bits apart with the first highest. Returns the values as they
    first occur, and each pixel's number. `most` is at most 65,536.
    """
    values = np.empty(most, np.uint64)
    numbers = np.empty((pixels.shape[0], pixels.shape[2]), np.uint16)
    known: uint64_t[::1] = values
    out: uint16_t[:, ::1] = numbers
    slots: uint32_t[::1] = np.zeros((1 << 18) + MOST_PROBES, np.uint32)  # a number plus one
    count: Index = 0
    index: Index
    channel: Index
    x: Index
    with cython.nogil:
        for index in range(pixels.shape[0]):
            for x in range(pixels.shape[2]):
                value: uint64_t = pixels[index, 0, x]
                for channel in range(1, pixels.shape[1]):
                    value = value << 16 | pixels[index, channel, x]
                first: Index = (value ^ value >> 29) * HASH >> 46
                slot: Index = first
                while slots[slot] and known[slots[slot] - 1] != value:
                    slot += 1
                if not slots[slot]:
                    if count == most or slot - first >= MOST_PROBES - 1:
                        with cython.gil:
                            return None
                    known[count] = value
                    count += 1
                    slots[slot] = count
                out[index, x] = slots[slot] - 1
    return values[:count], numbers
