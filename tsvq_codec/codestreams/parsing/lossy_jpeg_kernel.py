# mypy: ignore-errors
"""Reads the coefficients of a sequential JPEG scan (ITU-T T.81, F.2.2).

It takes only what `write_scan` would write again, so that nothing needs to be checked afterwards.
"""

from functools import lru_cache

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.codestreams.bits import peek_bits
from cython.cimports.tsvq_codec.codestreams.lossy_jpeg.units import (
    END_OF_BLOCK,
    MOST_BLOCKS,
    SIXTEEN_ZEROS,
    UnitBlock,
    list_blocks,
)

from tsvq_codec.codecs.coefficients.planes import ZIGZAG
from tsvq_codec.codestreams.lossy_jpeg.recipe import huffman_codes

Index = cython.typedef(cython.Py_ssize_t)
Bytes = cython.typedef(cython.pointer[cython.const[uint8_t]])
Lookup = cython.typedef(cython.pointer[cython.const[uint16_t]])

SHORT_BITS = cython.declare(cython.int, 10)
ZEROS = cython.declare(int16_t[64], [0] * 64)
PLACES = cython.declare(uint8_t[64], ZIGZAG.tolist())


@lru_cache(maxsize=16)
def _lookup(table: bytes) -> np.ndarray:
    """The symbol times 256, plus the length of its code and extra bits, or 0 if there is no code.

    It is indexed by the next `SHORT_BITS` bits and, after those entries, by the next 16.
    """
    codes: uint32_t[::1] = huffman_codes(table)
    result = np.zeros((1 << SHORT_BITS) + (1 << 16), np.uint16)
    entries: uint16_t[::1] = result
    symbol: Index
    index: Index
    for symbol in range(256):
        length: Index = codes[symbol] & 0xFF
        if length:
            spare: Index = (SHORT_BITS if length <= SHORT_BITS else 16) - length
            first: Index = (codes[symbol] >> 8 << spare) + ((length > SHORT_BITS) << SHORT_BITS)
            for index in range(first, first + (1 << spare)):
                entries[index] = symbol << 8 | length + (symbol & 15)
    return result


@cython.cfunc
@cython.inline
@cython.nogil
def _entry(lookup: Lookup, bits: uint64_t) -> uint32_t:
    return lookup[bits >> (64 - SHORT_BITS)] or lookup[(1 << SHORT_BITS) + (bits >> 48)]


@cython.cfunc
@cython.inline
@cython.nogil
def _value(entry: uint32_t, bits: uint64_t) -> int32_t:
    mask: uint32_t = (1 << (entry >> 8 & 15)) - 1
    extra: uint32_t = (bits >> (-entry & 63)) & mask
    return extra - (mask & -cython.cast(uint32_t, extra <= mask >> 1))


@cython.cfunc
@cython.inline
@cython.nogil
def _read_block(
    data: Bytes, position: Index, dc: Lookup, ac: Lookup, block: cython.pointer[int16_t]
) -> Index:
    """The position after the block, in bits, or -1. Its DC is left as a difference."""
    memcpy(block, ZEROS, 128)  # which GCC does faster than memset
    bits: uint64_t = peek_bits(data, position)
    entry: uint32_t = _entry(dc, bits)
    if entry == 0 or entry >> 8 > 15:
        return -1
    block[0] = _value(entry, bits)
    k: Index = 0
    while k < 63:
        # At least 26 bits are left to find the next code by, so that need not wait for the load.
        rest: uint64_t = bits << (entry & 63)
        position += entry & 63
        bits, entry = peek_bits(data, position), _entry(ac, rest)
        if entry >> 8 & 15 == 0 and entry >> 8 != SIXTEEN_ZEROS:
            if entry == 0 or entry >> 8 != END_OF_BLOCK:
                return -1
            break
        k += (entry >> 12) + 1
        block[PLACES[k & 63]] = _value(entry, bits)
    if k > 63 or (k and block[PLACES[k]] == 0):  # too many coefficients, or needless zeros
        return -1
    return position + (entry & 63)


def read_scan(scan: object, intervals: list, planes: list) -> tuple | None:
    """Fill `planes` from the data of each restart interval, which has no stuffed zeros.

    Returns the paddings, and how many bytes of the last interval were used; or None for bad data.
    """
    blocks = cython.declare(UnitBlock[MOST_BLOCKS])
    count: Index = list_blocks(scan, planes, blocks)
    columns: Index = scan.columns
    units: Index = scan.rows * columns
    interval_units: Index = scan.restart_units or units
    arrays = [_lookup(table) for each in scan.components for table in each[3:]]
    lookups = cython.declare(Lookup[8])
    k: Index
    for k in range(len(arrays)):
        view: uint16_t[::1] = arrays[k]
        lookups[k] = cython.address(view[0])
    joined = b"".join([*intervals, bytes(264)])  # the end is checked only once a block
    data: Bytes = joined
    sizes: Index[::1] = np.array([len(each) for each in intervals], np.intp)
    paddings: uint8_t[::1] = np.zeros(len(intervals), np.uint8)
    last_dc = cython.declare(int16_t[4])
    position: Index = 0
    interval: Index
    unit: Index
    with cython.nogil:
        for interval in range(sizes.shape[0]):
            if interval:
                if (position + 7) >> 3 != sizes[interval - 1]:
                    with cython.gil:
                        return None
                data, position = data + sizes[interval - 1], 0
            last_dc[0] = last_dc[1] = last_dc[2] = last_dc[3] = 0
            unit = interval * interval_units
            y: Index = unit // columns
            x: Index = unit % columns
            for _ in range(min(interval_units, units - unit)):
                for k in range(count):
                    block = blocks[k].first + y * blocks[k].down + x * blocks[k].across
                    own = lookups + 2 * blocks[k].component
                    position = _read_block(data, position, own[0], own[1], block)
                    if not 0 <= position <= 8 * sizes[interval]:
                        with cython.gil:
                            return None
                    last_dc[blocks[k].component] += block[0]
                    block[0] = last_dc[blocks[k].component]
                x += 1
                if x == columns:
                    y, x = y + 1, 0
            paddings[interval] = ~data[position >> 3] & ((1 << (-position & 7)) - 1)
    return bytes(paddings), (position + 7) >> 3
