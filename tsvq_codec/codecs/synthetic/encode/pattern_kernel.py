# mypy: ignore-errors
"""Looks through a few rows of a group for what a linear predictor codes badly."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t, uint8_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy

sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)
Index = cython.typedef(cython.Py_ssize_t)
Integers = cython.typedef(cython.pointer[int32_t])

MATCH_BITS = cython.declare(int32_t, 16)  # about what a dictionary coder pays to name a repeat
TABLE_BITS = cython.declare(int32_t, 13)
HASH_FACTOR = cython.declare(uint32_t, 0x61C88647)  # odd, and near 2**32 over the golden ratio²


def measure_rows(
    pixels: cython.const[sample][:, :, :, ::1], tops: cython.const[Index][::1]
) -> tuple[int, int, int, int, int, int]:
    """Measure the two rows below each of `tops`, which must exist, in every slice.

    Returns rough counts of: the bits that a linear predictor spends; those of them that a
    dictionary coder would save; those that go on jumps across nearly all the range; the pixels
    that cost any; the rows that cost some and equal the row above; and the columns that equal the
    one to their left but not the one to their right.
    """
    slices: Index = pixels.shape[0]
    channels: Index = pixels.shape[1]
    columns: Index = pixels.shape[3]
    scratch: int32_t[:, ::1] = np.zeros((6, columns), np.int32)
    seen: uint32_t[::1] = np.zeros(1 << TABLE_BITS, np.uint32)
    row: Integers = cython.address(scratch[0, 0])
    residuals: Integers = cython.address(scratch[1, 0])  # of the channel before
    costs: Integers = cython.address(scratch[2, 0])  # of each pixel, in bits
    keys: Integers = cython.address(scratch[3, 0])  # a hash of each pixel's channels
    moved: Integers = cython.address(scratch[4, 0])  # nonzero where the slice before differs
    changes: Integers = cython.address(scratch[5, 0])  # nonzero where some row has a step
    total: cython.longlong = 0
    repeated: cython.longlong = 0
    wrapped: cython.longlong = 0
    busy: Index = 0
    doubled_rows: Index = 0
    doubled_columns: Index = 0
    low: int32_t = 1 << 16
    high: int32_t = -(1 << 16)
    index: Index
    number: Index
    channel: Index
    x: Index
    with cython.nogil:
        for index in range(slices):
            for number in range(2 * tops.shape[0]):
                y: Index = tops[number >> 1] + 1 + (number & 1)
                for x in range(columns):
                    costs[x] = keys[x] = residuals[x] = 0
                    moved[x] = index == 0
                new_row: int32_t = 0
                for channel in range(channels):
                    own = cython.address(pixels[index, channel, y, 0])
                    above = cython.address(pixels[index, channel, y - 1, 0])
                    before = cython.address(pixels[max(index - 1, 0), channel, y, 0])
                    for x in range(columns):
                        row[x] = own[x]
                        new_row |= own[x] ^ above[x]
                        low, high = min(low, row[x]), max(high, row[x])
                    for x in range(1, columns):
                        # A channel is predicted alone, or with the residual of the one before.
                        residual: int32_t = row[x] - (row[x - 1] + above[x] >> 1)
                        costs[x] += _bits(
                            min(_distance(residual, 0), _distance(residual, residuals[x]))
                        )
                        residuals[x] = residual
                    for x in range(1, columns):
                        keys[x] = keys[x] * 65599 + row[x]
                        changes[x] |= row[x] ^ row[x - 1]
                        moved[x] |= row[x] ^ before[x]
                    wrapped += _wrapped_bits(row, columns, 1 << _length(high - low))
                row_bits: cython.longlong = 0
                for x in range(columns):
                    costs[x] = costs[x] if moved[x] else 0  # what the slice before predicts is free
                    row_bits += costs[x]
                    busy += costs[x] > 0
                total += row_bits
                doubled_rows += row_bits > 0 and not new_row
                repeated += _repeated_bits(
                    keys, costs, columns, channels > 1, cython.address(seen[0])
                )
        for x in range(1, columns - 1):
            doubled_columns += changes[x] == 0 and changes[x + 1] != 0
    return total, repeated, wrapped, busy, doubled_rows, doubled_columns


@cython.cfunc
@cython.inline
@cython.nogil
def _distance(a: int32_t, b: int32_t) -> int32_t:
    return max(a, b) - min(a, b)


@cython.cfunc
@cython.inline
@cython.nogil
def _length(value: int32_t) -> int32_t:
    """The number of binary digits of a value from 0, read from a float's exponent."""
    real: cython.float = 2 * value + 1
    bits: int32_t = 0
    memcpy(cython.address(bits), cython.address(real), 4)
    return (bits >> 23) - 127


@cython.cfunc
@cython.inline
@cython.nogil
def _bits(magnitude: int32_t) -> int32_t:
    """Roughly what a residual of this size costs."""
    return _length(2 * magnitude)


@cython.cfunc
@cython.inline
@cython.nogil
def _wrapped_bits(row: Integers, columns: Index, modulus: int32_t) -> cython.longlong:
    """What it would save to take the jumps across nearly all the range the short way round."""
    saved: cython.longlong = 0
    x: Index
    for x in range(1, columns):
        jump: int32_t = _distance(row[x], row[x - 1])
        gain: int32_t = _bits(jump) - _bits(modulus - jump)
        saved += gain if 4 * jump > 3 * modulus else 0
    return saved


@cython.cfunc
@cython.nogil
def _repeated_bits(
    keys: Integers,
    costs: Integers,
    columns: Index,
    colour: cython.bint,
    seen: cython.pointer[uint32_t],
) -> cython.longlong:
    """What it would save to name the runs of a row that were seen before, and not predict them.

    A run starts with three grey pixels or two coloured ones. `seen` holds the hashes of those.
    """
    saved: cython.longlong = 0
    run: int32_t = 0  # the cost of the repeat that reaches this pixel, or 0
    x: Index
    for x in range(2, columns):
        hashed: uint32_t = 0 if colour else keys[x - 2]
        hashed = ((hashed * HASH_FACTOR + keys[x - 1]) * HASH_FACTOR + keys[x] + 1) * HASH_FACTOR
        slot: uint32_t = hashed >> 32 - TABLE_BITS
        found: int32_t = -cython.cast(int32_t, seen[slot] == hashed)
        seen[slot] = hashed
        start: int32_t = costs[x - 1] + (0 if colour else costs[x - 2])
        saved += max(run - MATCH_BITS, 0) & ~found
        run = (max(run, start) + costs[x]) & found
    return saved + max(run - MATCH_BITS, 0)
