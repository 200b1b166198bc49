"""What the kinds of JPEG have in common: scans of some of the channels, and Huffman tables."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.errors import FormatError
from tsvq_codec.wire import Reader

LONGEST_CODE = 16
RESTART_MARKERS = [bytes([0xFF, 0xD0 + number]) for number in range(8)]


def read_channels(reader: Reader, uncoded: set[int]) -> tuple[int, ...]:
    """A scan's channels, which are taken out of `uncoded`."""
    channels = tuple(reader.counted())
    if not channels or len(set(channels) & uncoded) != len(channels):
        raise FormatError("damaged: a scan names the wrong channels")
    uncoded.difference_update(channels)
    return channels


def scan_values(
    values: NDArray[np.uint16], channels: tuple[int, ...], point_transform: int
) -> NDArray[np.uint16]:
    """What a scan codes, as rows x columns x its own channels."""
    if channels != tuple(range(values.shape[2])):
        values = np.ascontiguousarray(values[:, :, channels])
    return values >> np.uint16(point_transform) if point_transform else values


def read_table(reader: Reader) -> bytes:
    """How many codes there are of each length, and then their symbols."""
    counts = bytes(reader.raw(LONGEST_CODE))
    return counts + reader.raw(sum(counts))


@lru_cache(maxsize=64)
def huffman_codes(table: bytes) -> NDArray[np.uint32]:
    """For each of the 256 symbols, its first code times 256 plus its length, or else 0."""
    codes, symbols, code = [0] * 256, iter(table[LONGEST_CODE:]), 0
    for length, count in enumerate(table[:LONGEST_CODE], start=1):
        if code + count > 1 << length:
            raise FormatError("damaged: a Huffman table has too many codes")
        for offset in range(count):
            symbol = next(symbols)
            codes[symbol] = codes[symbol] or (code + offset) << 8 | length
        code = 2 * (code + count)
    return np.array(codes, np.uint32)
