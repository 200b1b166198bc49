"""What can be told of compressed DICOM pixels without decoding them."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tsvq_codec.errors import FormatError
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.header import PIXEL_DATA, Header
from tsvq_codec.formats.image import Unmodelled
from tsvq_codec.limits import MAX_FRAGMENTS, MAX_FRAMES
from tsvq_codec.storage.source import Source

_JPEG, _JPEG_LS, _JPEG_2000, _HTJ2K = "ISO_10918_1", "ISO_14495_1", "ISO_15444_1", "ISO_15444_15"
RLE = "1.2.840.10008.1.2.5"
# For each syntax that can be decoded: its method's defined term, and whether it may be lossy.
SYNTAXES = {
    "1.2.840.10008.1.2.4.50": (_JPEG, True),
    "1.2.840.10008.1.2.4.51": (_JPEG, True),
    "1.2.840.10008.1.2.4.57": (_JPEG, False),
    "1.2.840.10008.1.2.4.70": (_JPEG, False),
    "1.2.840.10008.1.2.4.80": (_JPEG_LS, False),
    "1.2.840.10008.1.2.4.81": (_JPEG_LS, True),
    "1.2.840.10008.1.2.4.90": (_JPEG_2000, False),
    "1.2.840.10008.1.2.4.91": (_JPEG_2000, True),
    "1.2.840.10008.1.2.4.201": (_HTJ2K, False),
    "1.2.840.10008.1.2.4.202": (_HTJ2K, False),
    "1.2.840.10008.1.2.4.203": (_HTJ2K, True),
    RLE: ("", False),
}
_ITEM_TAG, _DELIMITER_TAG = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
# JPEG or JPEG-LS, JPEG 2000, and JPEG 2000 in a JP2 file.
_CODESTREAM_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")
_PEEK_BYTES = 16  # an item's tag and length, and enough to tell the start of a codestream
_WINDOW_BYTES = 1 << 16  # read at once where fragments are short
_CODESTREAM_HEADER_BYTES = (
    1 << 12,
    1 << 20,
)  # nearly always enough, and enough for a colour profile


def undecodable(cause: object) -> Unmodelled:
    return Unmodelled(f"its pixels cannot be decoded ({cause})")


def lossy_method(source: Source, header: Header) -> str | None:
    """The method's defined term, if the first frame's codestream is lossy.

    A reversible JPEG 2000 codestream may have been cut short to meet a rate, and its headers do
    not tell. So in a syntax that may be lossy, it is lossless only if the DICOM header says so.
    """
    if header.syntax not in SYNTAXES or header.syntax == RLE:
        return None
    method, may_be_lossy = SYNTAXES[header.syntax]
    coding = _first_frame(source, header)
    if coding is None:
        return method if may_be_lossy else None
    if may_be_lossy and method in (_JPEG_2000, _HTJ2K) and not coding.lossy:
        return None if header.text(tags.LOSSY_COMPRESSION) in ("00", "0") else method
    return method if coding.lossy else None


def is_rebuildable(source: Source, header: Header) -> bool:
    """Whether the first frame's codestream is of a kind that can be made again from its pixels."""
    if header.syntax not in SYNTAXES or header.syntax == RLE:
        return header.syntax == RLE
    method, may_be_lossy = SYNTAXES[header.syntax]
    if not may_be_lossy and method != _HTJ2K:
        return True  # if that proves wrong, the attempt gives the reason
    coding = _first_frame(source, header)
    return coding is not None and coding.rebuildable


class _Coding(NamedTuple):
    lossy: bool
    rebuildable: bool


def _first_frame(source: Source, header: Header) -> _Coding | None:
    """What the first codestream's headers say; None if they cannot be read."""
    from tsvq_codec.codestreams.parsing import jpeg_2000, markers

    table_start = header.elements[PIXEL_DATA][1]
    start = table_start + 8 + _item_length(source.read(table_start, 8)) + 8
    for count in _CODESTREAM_HEADER_BYTES:
        stream = source.read(start, count)
        with suppress(FormatError):
            if not stream.startswith(markers.START_OF_IMAGE):
                headers = jpeg_2000.read_headers(jpeg_2000.codestream_in(stream))
                return _Coding(
                    not headers.reversible, headers.reversible and not headers.high_throughput
                )
            segments = markers.segments_to_scan(stream, 0)[0]
            kind = markers.frame_header(segments)[0]
            near, _, point_transform = segments[-1][1][-3:].rjust(3, b"\0")
            exact = kind == markers.LOSSLESS_FRAME or (kind == markers.JPEG_LS_FRAME and not near)
            return _Coding(not exact or bool(point_transform & 15), exact)
    return None


def find_frames(source: Source, table_start: int, frames: int) -> list[int]:
    """Where each frame's first fragment starts in the file, and where the last fragment ends.

    Offset tables are often empty, and sometimes wrong, so the fragments themselves are asked first.
    """
    items = list(_items(source, table_start))
    if len(items) <= frames + 2:  # the offset table, a fragment for each frame, and the delimiter
        bounds = [at for at, _ in items[1:]]
    else:
        first, end = items[1][0], items[-1][0]
        opening = [at for at, start in items[2:-1] if start.startswith(_CODESTREAM_STARTS)]
        bounds = [first, *opening, end]
        if len(bounds) != frames + 1 and first - table_start == 8 + 4 * frames > 12:
            offsets = struct.unpack(f"<{frames}I", source.read(table_start + 8, 4 * frames))
            listed = [first + offset for offset in offsets]
            if listed == sorted({first, *listed} & {at for at, _ in items[:-1]}):
                bounds = [*listed, end]
    if len(bounds) != frames + 1:
        which = "more" if len(bounds) > frames else "fewer"
        raise undecodable(f"there are {which} frames than the header says")
    return bounds


def fragments_of(stored: bytes) -> list[memoryview]:
    """The contents of the items that `stored` consists of."""
    view, fragments, at = memoryview(stored), [], 0
    while at < len(stored):
        end = at + 8 + _item_length(stored[at : at + 8])
        fragments.append(view[at + 8 : end])
        at = end
    return fragments


def _item_length(start: bytes) -> int:
    if len(start) < 8 or not start.startswith(_ITEM_TAG):
        raise Unmodelled("a damaged DICOM file: its compressed pixels are cut short")
    return int.from_bytes(start[4:8], "little")


def _items(source: Source, at: int) -> Iterator[tuple[int, bytes]]:
    """Where each item starts, with its first few bytes. The sequence's delimiter comes last."""
    window, window_start, length = b"", at, 0
    for _ in range(MAX_FRAGMENTS + MAX_FRAMES):
        if at + _PEEK_BYTES > window_start + len(window):
            count = _WINDOW_BYTES if 0 < length < _WINDOW_BYTES // 8 else _PEEK_BYTES
            window, window_start = source.read(at, count), at
        start = window[at - window_start : at - window_start + _PEEK_BYTES]
        if start.startswith(_DELIMITER_TAG) or (at == source.size and length):
            yield at, b""
            return
        length = _item_length(start)
        yield at, start[8 : 8 + length]
        at += 8 + length
    raise Unmodelled("its compressed pixels have too many fragments")


def pixels_end(source: Source, header: Header) -> int:
    """Where the sequence of fragments ends in the file."""
    *_, (delimiter, _) = _items(source, header.elements[PIXEL_DATA][1])
    return min(delimiter + 8, source.size)
