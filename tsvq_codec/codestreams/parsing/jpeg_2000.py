"""Reads the headers of a JPEG 2000 codestream. A library decodes its values."""

import struct
from typing import NamedTuple

from tsvq_codec.codestreams.parsing.parsed import FrameShape, Unsupported
from tsvq_codec.errors import FormatError
from tsvq_codec.wire import Reader, Writer

START = b"\xff\x4f\xff\x51"
JP2_START = b"\0\0\0\x0cjP  "

_SIZE, _CODING_STYLE, _CHANNEL_STYLE, _START_OF_TILE, _START_OF_DATA = 0x51, 0x52, 0x53, 0x90, 0x93
_SIZE_FIELDS = struct.Struct(">2x8IH")
_REVERSIBLE = 1
_HIGH_THROUGHPUT = 0x40  # in a code-block style
_NO_PRECINCTS = b"\xff"
_MOST_SEGMENTS = 1 << 12


class Headers(NamedTuple):
    """What the main header says, and the first tile's, which other tiles seldom differ from."""

    size: bytes  # the SIZ segment
    colour_transform: bool
    styles: list[bytes]  # for each channel, a COD's or COC's flags and fields from the levels on

    @property
    def reversible(self) -> bool:
        return all(style[5] == _REVERSIBLE for style in self.styles)

    @property
    def high_throughput(self) -> bool:
        return any(style[4] & _HIGH_THROUGHPUT for style in self.styles)

    @property
    def subsampled(self) -> bool:
        sampling = self.size[_SIZE_FIELDS.size :]
        return set(sampling[1::3] + sampling[2::3]) != {1}

    @property
    def depths(self) -> bytes:
        """Each channel's precision less one, with 128 added if it is signed."""
        return self.size[_SIZE_FIELDS.size :: 3]

    @property
    def precision(self) -> int:
        return max(depth & 127 for depth in self.depths) + 1

    @property
    def shape(self) -> FrameShape:
        right, bottom, left, top, *_, channels = _SIZE_FIELDS.unpack_from(self.size)
        return bottom - top, right - left, channels


def codestream_in(stream: bytes) -> bytes:
    """`stream` without the JP2 boxes that some encoders put before the codestream."""
    at = 0
    while stream.startswith(JP2_START) and at < len(stream):
        length, kind = int.from_bytes(stream[at : at + 4]), stream[at + 4 : at + 8]
        if kind == b"jp2c":
            return stream[at + (16 if length == 1 else 8) :]
        at += max(length, 8)
    return stream


def read_headers(stream: bytes) -> Headers:
    """The codestream may be in a JP2 file, and may be cut short after its main header."""
    codestream = codestream_in(stream)
    size, colour_transform, styles, at = b"", False, [], 2
    overridden: set[int] = set()  # a COC outranks the COD of the same header
    for _ in range(_MOST_SEGMENTS):
        if len(codestream) < at + 4 or codestream[at + 1] == _START_OF_DATA:
            break
        code, end = codestream[at + 1], at + 2 + int.from_bytes(codestream[at + 2 : at + 4])
        content, at = codestream[at + 4 : end], end
        if code == _SIZE and not size and len(content) > _SIZE_FIELDS.size:
            size, styles = content, [b""] * ((len(content) - _SIZE_FIELDS.size) // 3)
        elif code == _CODING_STYLE and len(content) >= 10:
            colour_transform = bool(content[4])
            for channel in set(range(len(styles))) - overridden:
                styles[channel] = content[:1] + content[5:]
        elif code == _CHANNEL_STYLE and len(content) >= 7 and content[0] < len(styles):
            styles[content[0]] = content[1:]
            overridden.add(content[0])
        elif code == _START_OF_TILE:
            overridden.clear()
    headers = Headers(size, colour_transform, styles)
    is_complete = codestream.startswith(START) and styles and all(styles)
    if not (is_complete and headers.shape[2] == len(styles) == len(headers.depths)):
        raise FormatError("a JPEG 2000 header is not valid")
    return headers


def encoder_parameters(headers: Headers) -> bytes:
    from tsvq_codec.codestreams.jpeg_2000 import Axis, Channel, Parameters

    if headers.high_throughput or not headers.reversible:
        raise Unsupported("HTJ2K" if headers.high_throughput else "irreversible JPEG 2000")
    if headers.subsampled:
        raise Unsupported("subsampled JPEG 2000")
    fields = _SIZE_FIELDS.unpack_from(headers.size)
    _, _, left, top, width, height, tile_left, tile_top, count = fields
    channels = []
    for depth, style in zip(headers.depths, headers.styles, strict=True):
        flags, levels, width_log2, height_log2, block_style = style[:5]
        precincts = style[6 : 7 + levels] if flags & 1 else _NO_PRECINCTS * (levels + 1)
        precision, signed = (depth & 127) + 1, depth > 127
        block_log2 = width_log2 + 2, height_log2 + 2
        channels.append(Channel(precision, signed, *block_log2, block_style, precincts))
    across, down = Axis(left, tile_left, width), Axis(top, tile_top, height)
    writer = Writer()
    Parameters(across, down, headers.colour_transform and count >= 3, tuple(channels)).write(writer)
    Parameters.read(Reader(writer.data), count)  # to refuse wrong ones before the slow decoding
    return bytes(writer.data)
