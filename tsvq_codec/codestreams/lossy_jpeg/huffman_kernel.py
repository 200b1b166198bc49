# mypy: ignore-errors
"""Writes the Huffman-coded data of a sequential JPEG scan (ITU-T T.81, F.1.2)."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t, uint32_t, uint64_t
from cython.cimports.tsvq_codec.codestreams.bits import (
    BitWriter,
    leading_zeros,
    leading_zeros_64,
    put_bits,
)
from cython.cimports.tsvq_codec.codestreams.lossy_jpeg.units import (
    END_OF_BLOCK,
    MOST_BLOCKS,
    SIXTEEN_ZEROS,
    UnitBlock,
    list_blocks,
)

from tsvq_codec.codecs.coefficients.planes import ZIGZAG
from tsvq_codec.errors import FormatError

Index = cython.typedef(cython.Py_ssize_t)
Codes = cython.typedef(cython.pointer[cython.const[uint32_t]])

MOST_BLOCK_BYTES = cython.declare(Index, 264)  # 64 codes with their bits, and a write beyond them
PLACES = cython.declare(uint8_t[64], ZIGZAG.tolist())
# Each AC coefficient's bit in the two halves of a mask that has the zigzag order from the top down.
_BITS = [(1 << 63 - rank) % (1 << 63) for rank in np.argsort(ZIGZAG).tolist()]
HIGH_BITS = cython.declare(uint32_t[64], [bit >> 32 for bit in _BITS])
LOW_BITS = cython.declare(uint32_t[64], [bit & 0xFFFFFFFF for bit in _BITS])


@cython.cfunc
@cython.inline
@cython.nogil
def _put_value(
    writer: cython.pointer[BitWriter], codes: Codes, zeros: uint32_t, value: int32_t
) -> cython.void:
    size: uint32_t = (31 - leading_zeros(2 * max(value, -value) + 1)) & 15
    code: uint64_t = codes[16 * zeros + size]
    extra: uint64_t = (value + (value >> 31)) & ((1 << size) - 1)
    put_bits(writer, code >> 8 << size | extra, (code & 0xFF) + size)


@cython.cfunc
@cython.inline
@cython.nogil
def _put_ac(
    writer: cython.pointer[BitWriter], codes: Codes, block: cython.pointer[int16_t]
) -> cython.void:
    high: uint32_t = 0
    low: uint32_t = 0
    k: Index
    for k in range(48):
        high |= HIGH_BITS[k] & -cython.cast(uint32_t, block[k] != 0)
    for k in range(16, 64):
        low |= LOW_BITS[k] & -cython.cast(uint32_t, block[k] != 0)
    waiting: uint64_t = (cython.cast(uint64_t, high) << 32 | low) << 1
    k = 0
    while waiting:
        zeros: uint32_t = leading_zeros_64(waiting)
        waiting = waiting << zeros << 1
        k += zeros + 1
        while zeros > 15:
            put_bits(writer, codes[SIXTEEN_ZEROS] >> 8, codes[SIXTEEN_ZEROS] & 0xFF)
            zeros -= 16
        _put_value(writer, codes, zeros, block[PLACES[k]])
    if k < 63:
        put_bits(writer, codes[END_OF_BLOCK] >> 8, codes[END_OF_BLOCK] & 0xFF)


def write_scan(scan: object, planes: object, paddings: bytes, most_bytes: Index) -> list:
    """The data of each restart interval, without stuffed zeros."""
    blocks = cython.declare(UnitBlock[MOST_BLOCKS])
    count: Index = list_blocks(scan, planes, blocks)
    columns: Index = scan.columns
    units: Index = scan.rows * columns
    interval_units: Index = scan.restart_units or units
    codes: cython.const[uint32_t][::1] = np.concatenate(scan.codes)
    padding: cython.const[uint8_t][::1] = paddings
    most_bytes = min(most_bytes, units * count * MOST_BLOCK_BYTES)
    data: uint8_t[::1] = np.empty(most_bytes + count * MOST_BLOCK_BYTES, np.uint8)
    start = cython.address(data[0])
    ends: Index[::1] = np.zeros(len(paddings) + 1, np.intp)
    writer: BitWriter = BitWriter(start, 0, 0)
    last_dc = cython.declare(int16_t[4])
    interval: Index
    unit: Index
    k: Index
    with cython.nogil:
        for interval in range(padding.shape[0]):
            last_dc[0] = last_dc[1] = last_dc[2] = last_dc[3] = 0
            unit = interval * interval_units
            stop: Index = min(unit + interval_units, units)
            y: Index = unit // columns
            x: Index = unit % columns
            while unit < stop and writer.out - start <= most_bytes:
                for k in range(count):
                    block = blocks[k].first + y * blocks[k].down + x * blocks[k].across
                    own: Codes = cython.address(codes[512 * blocks[k].component])
                    difference: int16_t = block[0] - last_dc[blocks[k].component]
                    last_dc[blocks[k].component] = block[0]
                    _put_value(cython.address(writer), own, 0, difference)
                    _put_ac(cython.address(writer), own + 256, block)
                unit, x = unit + 1, x + 1
                if x == columns:
                    y, x = y + 1, 0
            spare: uint64_t = -writer.count & 7
            put_bits(cython.address(writer), ~padding[interval] & ((1 << spare) - 1), spare)
            ends[interval + 1] = writer.out - start
    if writer.out - start > most_bytes:
        raise FormatError("damaged: JPEG frames are longer than their group says")
    return [start[ends[k] : ends[k + 1]] for k in range(padding.shape[0])]
