"""Reads any part of what a gzip file holds, without inflating all that comes before it again."""

import threading
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from tsvq_codec.formats.image import CutShort, Unmodelled
from tsvq_codec.storage.source import Source
from tsvq_codec.wire import Bytes

SIGNATURE = b"\x1f\x8b\x08"

_WITH_GZIP_HEADER = 16 + zlib.MAX_WBITS
_INPUT_BYTES = 1 << 16  # read at a time
_OUTPUT_BYTES = 1 << 18  # inflated at a time, and the least distance between checkpoints
_SPACING_SHARE = 256  # checkpoints of 40 kB each also lie this share of their position apart


class _Checkpoint(NamedTuple):
    content_at: int
    file_at: int
    inflater: Any


class GzipContent:
    """Its methods raise `Unmodelled` if the file is damaged. Threads may share it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._checkpoints = [_Checkpoint(0, 0, zlib.decompressobj(_WITH_GZIP_HEADER))]
        self._lock = threading.Lock()

    def read(self, start: int, count: int) -> bytes:
        """Up to `count` bytes, fewer only at the end of the content."""
        if not count:
            return b""
        parts = []
        for at, piece in self._pieces(start):
            parts.append(piece[max(0, start - at) : start + count - at])
            if at + len(piece) >= start + count:
                break
        return b"".join(parts)

    def measure(self, most_bytes: int) -> int:
        """The content's size, with every checksum tested. It stops once past `most_bytes`."""
        size = 0
        for at, piece in self._pieces(most_bytes):
            if (size := at + len(piece)) > most_bytes:
                break
        return size

    def _pieces(self, start: int) -> Iterator[tuple[int, bytes]]:
        """The content and its positions, from the last checkpoint that is not after `start`."""
        index = bisect_right(self._checkpoints, start, key=lambda point: point.content_at) - 1
        content_at, file_at, inflater = self._checkpoints[index]
        inflater = inflater.copy()
        while not (inflater.eof and file_at == self._source.size):
            if inflater.eof:  # a gzip file may have several members, and zeros after any of them
                data = self._source.read(file_at, _INPUT_BYTES)
                if zeros := len(data) - len(data.lstrip(b"\0")):
                    file_at += zeros
                    continue
                inflater = zlib.decompressobj(_WITH_GZIP_HEADER)
            self._remember(_Checkpoint(content_at, file_at, inflater))
            data = self._source.read(file_at, _INPUT_BYTES)
            try:
                piece = inflater.decompress(data, _OUTPUT_BYTES)
            except zlib.error:
                raise Unmodelled("a damaged gzip file") from None
            if not (data or piece or inflater.eof):
                raise CutShort("a damaged gzip file: it is cut short")
            unread = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            yield content_at, piece
            content_at, file_at = content_at + len(piece), file_at + len(data) - len(unread)

    def _remember(self, point: _Checkpoint) -> None:
        spacing = max(_OUTPUT_BYTES, point.content_at // _SPACING_SHARE)
        with self._lock:
            if point.content_at >= self._checkpoints[-1].content_at + spacing:
                self._checkpoints.append(point._replace(inflater=point.inflater.copy()))


def gzip_content(source: Source) -> GzipContent:
    """The last few files keep their checkpoints, since a file is read a group at a time."""
    return _cached_content(source, id(source))  # sources in memory compare equal by size alone


@lru_cache(4)
def _cached_content(source: Source, identity: int) -> GzipContent:
    return GzipContent(source)


def content_start(start: bytes, count: int) -> bytes:
    """A file's first bytes, or if it is gzipped, up to `count` of those that it holds."""
    if not start.startswith(SIGNATURE):
        return start
    return first_bytes(inflated([start], piece_bytes=count), count)[0][:count]


def inflated(
    parts: Iterable[Bytes], window_bits: int = _WITH_GZIP_HEADER, piece_bytes: int = 1 << 14
) -> Iterator[bytes]:
    """What a deflated stream holds, up to the piece in which there is any damage."""
    inflater = zlib.decompressobj(window_bits)
    with suppress(zlib.error):
        for data in parts:
            while (piece := inflater.decompress(data, piece_bytes)) or inflater.unused_data:
                yield piece
                data = inflater.unconsumed_tail
                if inflater.eof:  # a gzip file may have several members
                    data, inflater = inflater.unused_data, zlib.decompressobj(window_bits)


def first_bytes(parts: Iterable[Bytes], count: int) -> tuple[bytes, Iterator[Bytes]]:
    """The first parts, joined until they have `count` bytes, and the others."""
    start, rest = b"", iter(parts)
    while len(start) < count and (part := next(rest, None)) is not None:
        start += part
    return start, rest
