# mypy: ignore-errors
"""Finds the stretches of an original codestream that the encoder's output holds too."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcmp, memcpy

Index = cython.typedef(cython.Py_ssize_t)
BytePointer = cython.typedef(cython.pointer[cython.const[uint8_t]])

SHORTEST_COPY = cython.declare(Index, 4)  # a shorter one would cost more than its bytes
SHORTEST_FAR_COPY = cython.declare(Index, 6)  # likewise, where its place must be spelt out
INDEX_STRIDE = cython.declare(Index, 8)  # a copy is found at such a place, and extended backwards
HASH_FACTOR = cython.declare(uint64_t, 0x1E3779B97F4A7C15)  # odd, with well mixed bits
NEAR = cython.declare(Index, 6)  # encoders end a code-block or a scan within so many bytes


@cython.cfunc
@cython.inline
@cython.nogil
def _slot(data: BytePointer, table_bits: cython.int) -> Index:
    """A multiplicative hash of four bytes."""
    word = cython.declare(uint32_t, 0)
    memcpy(cython.address(word), data, 4)
    return (word * HASH_FACTOR) >> (64 - table_bits)


@cython.cfunc
@cython.inline
@cython.nogil
def _common_length(first: BytePointer, second: BytePointer, most: Index) -> Index:
    length: Index = 0
    while length + 8 <= most and memcmp(first + length, second + length, 8) == 0:
        length += 8
    while length < most and first[length] == second[length]:
        length += 1
    return length


def find_copies(
    encoded: cython.const[uint8_t][::1],
    original: cython.const[uint8_t][::1],
    most_copies: Index,
    most_bytes: Index,
) -> list:
    """Each copy's place in `original`, its place in `encoded`, and its length, chosen greedily."""
    size: Index = encoded.shape[0]
    total: Index = original.shape[0]
    if min(size, total) < SHORTEST_COPY:
        return []
    table_bits: cython.int = max(10, int(2 * size // INDEX_STRIDE).bit_length())
    table: uint32_t[::1] = np.zeros(1 << table_bits, np.uint32)
    found = np.empty((min(most_copies, total // SHORTEST_COPY), 3), np.int64)
    copies: int64_t[:, ::1] = found
    source: BytePointer = cython.address(encoded[0])
    target: BytePointer = cython.address(original[0])
    count: Index = 0
    at: Index = 0
    done: Index = 0  # where the last copy ended in the original
    end: Index = 0  # and where in the encoder's output
    start: Index
    trial: Index
    with cython.nogil:
        for trial in range((size - SHORTEST_COPY) // INDEX_STRIDE, -1, -1):
            table[_slot(source + trial * INDEX_STRIDE, table_bits)] = trial * INDEX_STRIDE
        while at + SHORTEST_COPY <= total and count < copies.shape[0]:
            best: Index = 0
            length: Index = 0
            # Try the places just after the last copy, the one in step with it, and the index's.
            for trial in range(NEAR + 2):
                if trial < NEAR:
                    start = end + trial
                elif trial == NEAR:
                    start = end + at - done
                else:
                    start = table[_slot(target + at, table_bits)]
                if start < size and source[start] == target[at]:
                    common: Index = _common_length(
                        source + start, target + at, min(size - start, total - at)
                    )
                    if common > length:
                        best, length = start, common
            if length < SHORTEST_COPY:
                at += 1
                continue
            back: Index = 0
            while back < min(at - done, best) and source[best - back - 1] == target[at - back - 1]:
                back += 1
            if length + back < SHORTEST_FAR_COPY and best % INDEX_STRIDE == 0 and best != end:
                at += 1
                continue
            most_bytes -= length + back
            if most_bytes < 0:
                break
            copies[count, 0], copies[count, 1] = at - back, best - back
            copies[count, 2] = length + back
            count += 1
            at += length
            done, end = at, best + length
            if end + SHORTEST_COPY <= size:
                table[_slot(source + end, table_bits)] = end  # a later copy may go on from here
    return found[:count].tolist()
