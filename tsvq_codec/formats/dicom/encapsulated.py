"""What can be told of compressed DICOM pixels without decoding them."""

import struct

from tsvq_codec.formats.dicom.header import ITEM, PIXEL_DATA, Header
from tsvq_codec.formats.image import Unmodelled
from tsvq_codec.storage.source import Source

_JPEG, _JPEG_LS, _JPEG_2000, _HTJ2K = "ISO_10918_1", "ISO_14495_1", "ISO_15444_1", "ISO_15444_15"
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
    "1.2.840.10008.1.2.5": ("", False),
}
_SEQUENCE_END = 0xFFFEE0DD
_CODESTREAM_HEADER_BYTES = 1 << 16


def lossy_method(source: Source, header: Header) -> str | None:
    """The method's defined term, if the syntax or the first frame's codestream is lossy."""
    if header.syntax not in SYNTAXES:
        return None
    method, lossy = SYNTAXES[header.syntax]
    if method and not lossy:
        table_start = header.elements[PIXEL_DATA][1]
        fragment_start = table_start + 8 + _item(source, table_start)[1] + 8
        stream = source.read(fragment_start, _CODESTREAM_HEADER_BYTES)
        try:
            lossy = _lossy_jpeg(stream) if stream[:2] == b"\xff\xd8" else _lossy_jpeg_2000(stream)
        except (IndexError, ValueError):
            lossy = False  # unreadable, which the decoder will report
    return method if lossy else None


def pixels_end(source: Source, header: Header) -> int:
    """Where the sequence of fragments ends in the file."""
    at = header.elements[PIXEL_DATA][1]
    while True:
        tag, length = _item(source, at)
        if tag == _SEQUENCE_END:
            return at + 8
        at += 8 + length


def _item(source: Source, at: int) -> tuple[int, int]:
    group, number, length = struct.unpack("<HHI", source.read(at, 8).ljust(8, b"\0"))
    if group << 16 | number not in (ITEM, _SEQUENCE_END):
        raise Unmodelled("a damaged DICOM file: its compressed pixels are cut short")
    return group << 16 | number, length


def _segments(stream: bytes, at: int, last: int) -> dict[int, bytes]:
    """Marker segments by their code, up to the one whose code is `last`."""
    segments: dict[int, bytes] = {}
    while last not in segments:
        while stream[at + 1] == 0xFF:
            at += 1
        end = at + 2 + max(2, int.from_bytes(stream[at + 2 : at + 4]))
        segments[stream[at + 1]] = stream[at + 4 : end]
        at = end
    return segments


def _lossy_jpeg(stream: bytes) -> bool:
    segments = _segments(stream, 2, last=0xDA)
    near, _, point_transform = segments[0xDA][-3:]
    if 0xF7 in segments:  # JPEG-LS
        return bool(near or point_transform & 15)
    return 0xC3 not in segments or bool(point_transform & 15)


def _lossy_jpeg_2000(stream: bytes) -> bool:
    coding_style = _segments(stream, stream.index(b"\xff\x4f\xff\x51") + 2, last=0x52)[0x52]
    return coding_style[9] == 0  # the irreversible wavelet
