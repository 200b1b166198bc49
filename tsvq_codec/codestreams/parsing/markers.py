"""Walks the marker segments of JPEG and JPEG-LS codestreams."""

import re
import struct

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codestreams.parsing.parsed import FrameShape, Unsupported
from tsvq_codec.codestreams.scans import LONGEST_CODE, read_table
from tsvq_codec.errors import FormatError
from tsvq_codec.wire import Reader

START_OF_IMAGE = b"\xff\xd8"
START_OF_SCAN = 0xDA
RESTART_INTERVAL = 0xDD
HUFFMAN_TABLES = 0xC4
SEQUENTIAL_FRAMES = (0xC0, 0xC1)  # baseline and extended, with Huffman codes
LOSSLESS_FRAME = 0xC3
JPEG_LS_FRAME = 0xF7

_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC} | {JPEG_LS_FRAME}
_MOST_SEGMENTS = 1 << 12
# A marker that has a segment. The search passes over fill bytes and any stray ones.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")


def segments_to_scan(stream: bytes, at: int) -> tuple[list[tuple[int, bytes]], int]:
    """Each segment's marker and content, the next scan's header last, and where its data starts."""
    segments: list[tuple[int, bytes]] = []
    while len(segments) < _MOST_SEGMENTS and (marker := _MARKER.search(stream, at)):
        code, start = marker[0][1], marker.end()
        at = start + max(2, int.from_bytes(stream[start : start + 2]))
        segments.append((code, stream[start + 2 : at]))
        if code == START_OF_SCAN and at < len(stream):
            return segments, at
    raise FormatError("a scan is missing")


def frame_header(segments: list[tuple[int, bytes]]) -> tuple[int, bytes]:
    """The frame's marker, which tells the kind of codestream, and its segment."""
    for code, content in segments:
        if code in _FRAME_MARKERS:
            return code, content
    raise FormatError("a frame's header is missing")


def checked_precision(header: bytes, shape: FrameShape) -> int:
    """The precision in a frame's header, if that gives `shape`."""
    precision, rows, columns, channels = struct.unpack_from(">BHHB", header.ljust(6, b"\0"))
    # With 0 rows, a marker after the first scan gives their number.
    if (rows or shape[0], columns, channels) != shape or len(header) < 6 + 3 * channels:
        raise FormatError("a frame does not match the header")
    if not 2 <= precision <= 16:
        raise FormatError("the precision is out of range")
    return int(precision)


def huffman_tables(segment: bytes) -> dict[int, bytes]:
    """Those of a DHT segment, by the byte that holds their class and their number."""
    reader, tables = Reader(segment), {}
    while reader.remaining > LONGEST_CODE:
        name = reader.raw(1)[0]
        tables[name] = read_table(reader)
    return tables


def scan_channels(header: bytes, uncoded: dict[int, int]) -> tuple[tuple[int, ...], bytes]:
    """A scan's channels and their table selectors.

    The channels are taken out of `uncoded`, which has each one's identifier.
    """
    count = header[0] if header else 0
    if not 0 < count <= len(uncoded) or len(header) < 4 + 2 * count:
        raise FormatError("a scan's header is not valid")
    channels = []
    for identifier in header[1::2][:count]:
        # Some encoders number the channels wrongly, so the next in order may have to do.
        named = (channel for channel, known in uncoded.items() if known == identifier)
        channels.append(next(named, min(uncoded)))
        del uncoded[channels[-1]]
    return tuple(channels), header[2::2][:count]


class Frame:
    """A lossless frame, and the values of the scans that have been decoded so far."""

    def __init__(self, stream: bytes, shape: FrameShape) -> None:
        self._stream = stream
        # The segments before the next scan, and where its data starts.
        self.segments, self.at = segments_to_scan(stream, 0)
        header, channels = frame_header(self.segments)[1], shape[2]
        self.precision = checked_precision(header, shape)
        if channels > 1 and set(header[7::3][:channels]) != {0x11}:
            raise Unsupported("subsampled colour")
        self.values = np.empty(shape, np.uint16)
        self.uncoded = dict(enumerate(header[6::3][:channels]))  # each channel's identifier

    def start_scan(self) -> tuple[tuple[int, ...], bytes, bytes, int]:
        """Its channels, their table selectors, the next two bytes, and its point transform."""
        header = self.segments[-1][1]
        channels, selectors = scan_channels(header, self.uncoded)
        rest = header[1 + 2 * len(channels) :]
        if rest[2] & 15 >= self.precision:
            raise FormatError("a scan's header is not valid")
        return channels, selectors, rest[:2], rest[2] & 15

    def finish_scan(
        self, channels: tuple[int, ...], values: NDArray[np.uint16], point_transform: int, end: int
    ) -> None:
        """Take the values of a scan whose data ends at `end`, and go on to any next one."""
        if point_transform:
            values <<= point_transform
        if channels == tuple(range(self.values.shape[2])):
            self.values = values
        else:
            self.values[:, :, channels] = values
        if self.uncoded:
            self.segments, self.at = segments_to_scan(self._stream, end)
