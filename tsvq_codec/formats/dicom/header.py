"""Finds a DICOM file's top-level elements, up to its pixels, as byte ranges.

pydicom is not used here: saving through it alters many real files, and importing it takes longer
than coding a slice.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from tsvq_codec.formats import gzipped
from tsvq_codec.formats.dicom.tags import BITS_ALLOCATED
from tsvq_codec.formats.dicom.walk_kernel import LONG_VRS, SHORT_VRS, walk
from tsvq_codec.formats.image import CutShort, Unmodelled
from tsvq_codec.limits import MAX_HEADER_BYTES
from tsvq_codec.storage.source import Source

IMPLICIT = "1.2.840.10008.1.2"
EXPLICIT = "1.2.840.10008.1.2.1"
BIG_ENDIAN = "1.2.840.10008.1.2.2"
DEFLATED = "1.2.840.10008.1.2.1.99"
NATIVE_SYNTAXES = (IMPLICIT, EXPLICIT, BIG_ENDIAN, DEFLATED)
TRANSFER_SYNTAX = 0x00020010
PIXEL_DATA = 0x7FE00010
UNDEFINED = 0xFFFFFFFF
ITEM = 0xFFFEE000

_VRS = SHORT_VRS | LONG_VRS
_FIRST_READ_BYTES = 1 << 15
_START = {order: struct.Struct(f"{order}HH2sH").unpack_from for order in "<>"}
_LENGTH = {order: struct.Struct(f"{order}I").unpack_from for order in "<>"}
# The first element of a bare data set, or a standard class UID under its tag.
_BARE = (
    rb"(?s)\A(\x02\0[\0\x01]\0|\x08\0[\0\x05\x08]\0|\0\x08\0[\0\x05\x08])(UL|OB|CS|[\0-\x7f]\0\0\0)"
    rb"|(\x08\0\x16\0|\0\x08\0\x16|\x02\0\x02\0)....1\.2\.840\.10008\."
)

Span = tuple[int, int, int]  # where an element starts, where its value starts, and its end


def is_dicom(start: bytes) -> bool:
    """Whether a file's first 512 bytes look like DICOM, with or without preamble and file meta.

    The file may be gzipped.
    """
    start = start if has_preamble(start) else gzipped.content_start(start, 512)
    return has_preamble(start) or start[:4] == b"DICM" or bool(re.search(_BARE, start[:512]))


def has_preamble(start: bytes) -> bool:
    """Such a file is DICOM, though its first 128 bytes may look like any other format."""
    return start[128:132] == b"DICM"


@dataclass
class Header:
    data: bytes  # the file, inflated if need be, as far as the pixels at least
    elements: dict[int, Span] = field(default_factory=dict)
    syntax: str = ""  # as declared, or as found where there is no file meta
    order: str = "<"
    implicit: bool = False
    pixel_tag: int | None = None
    pixel_length: int = 0
    deflated_at: int = 0  # where the deflated part of the file starts, if it has one
    past_limit: bool = False  # whether that part inflates to more than `data` may hold
    meta_end: int = 0
    # Of an element that occurs several times, pydicom takes the last copy, and DCMTK the first.
    # `elements` has the last, and these are the others.
    repeats: list[tuple[int, Span]] = field(default_factory=list)

    def read(self, source: Source, start: int, count: int) -> bytes:
        """Any bytes of the header's file. Those that have been read already are not read again."""
        if start + count <= len(self.data) or len(self.data) == source.size:
            return self.data[start : start + count]
        return source.read(start, count)

    def value(self, tag: int) -> bytes:
        span = self.elements.get(tag)
        return self.data[span[1] : span[2]] if span else b""

    def text(self, tag: int) -> str:
        return self.value(tag).strip(b" \0").decode("latin-1")

    def word(self, tag: int) -> int | None:
        """A US or SS value, as unsigned."""
        value = self.value(tag)
        return struct.unpack_from(f"{self.order}H", value)[0] if len(value) >= 2 else None

    def numbers(self, tag: int) -> list[float]:
        return parse_numbers(self.value(tag))

    def number(self, tag: int) -> float:
        """The first DS or IS value, or 0 if there is none."""
        numbers = self.numbers(tag) if tag in self.elements else None
        return numbers[0] if numbers else 0.0

    def nested(self, tag: int) -> Iterator[tuple[int, int]]:
        """Where a short element's value lies, at any depth, even in private sequences."""
        return find_values(self.data, tag, self.order, self.end)

    def nested_values(self, tag: int) -> list[bytes]:
        return [self.data[start:end].strip(b" \0") for start, end in self.nested(tag)]

    @property
    def contradicts_itself(self) -> bool:
        """Whether the copies of a repeated element differ."""
        return any(self.data[start:end] != self.value(tag) for tag, (_, start, end) in self.repeats)

    @property
    def pixel_start(self) -> int:
        return self.elements[self.pixel_tag or PIXEL_DATA][1]

    @property
    def has_swapped_bytes(self) -> bool:
        """Whether 8-bit samples lie in big-endian words, so that each pair is reversed."""
        in_words = self.data[self.pixel_start - 8 : self.pixel_start - 6] == b"OW"
        return self.order == ">" and in_words and self.word(BITS_ALLOCATED) == 8

    @property
    def end(self) -> int:
        return self.elements[self.pixel_tag][0] if self.pixel_tag else len(self.data)


def parse_numbers(value: bytes) -> list[float]:
    """DS or IS values; none if any is not a finite number."""
    try:
        numbers = list(map(float, value.strip(b" \0").split(b"\\")))
    except ValueError:
        return []
    return numbers if sum(map(abs, numbers)) < 1e30 else []


def find_values(data: bytes, tag: int, order: str, stop: int) -> Iterator[tuple[int, int]]:
    """Search by tag alone, which also sees into sequences whose structure is unknown or broken."""
    needle, at = struct.pack(f"{order}HH", tag >> 16, tag & 0xFFFF), -1
    while 0 <= (at := data.find(needle, at + 1, stop)) <= stop - 8:
        _, _, vr, length = _START[order](data, at)
        start = at + 12 if vr == b"UN" else at + 8
        if vr not in SHORT_VRS and start <= stop:
            length = _LENGTH[order](data, start - 4)[0]
        if length <= 256 and start + length <= stop:
            yield start, start + length


def read_header(source: Source, start: bytes = b"") -> Header:
    """Read no more of the file than its header needs. `start` is what has been read already."""
    data = start or source.read(0, _FIRST_READ_BYTES)
    if data.startswith(gzipped.SIGNATURE) and not has_preamble(data):
        raise Unmodelled("a gzipped DICOM file")
    while True:
        header, is_whole_file, ended_early = Header(data), len(data) == source.size, False
        try:
            _fill(header)
        except EOFError:
            ended_early = True
        except (ValueError, zlib.error) as error:
            raise Unmodelled(f"a damaged DICOM file: {error}") from None
        if not ended_early and (header.pixel_tag or (is_whole_file and not header.past_limit)):
            return header
        if header.past_limit or (len(data) >= MAX_HEADER_BYTES and not is_whole_file):
            raise Unmodelled(f"no pixels within the first {MAX_HEADER_BYTES} bytes")
        if is_whole_file and not header.elements and b"DICM" not in data[:132]:
            raise Unmodelled("a damaged DICOM file: it does not begin with an element")
        if is_whole_file:
            raise CutShort("a damaged DICOM file: it is cut short")
        data = source.read(0, min(8 * len(data), MAX_HEADER_BYTES))


def parse_start(data: bytes) -> Header:
    """The elements that lie whole within a file's first bytes, up to any damage."""
    header = Header(data)
    with suppress(EOFError, ValueError, zlib.error):
        _fill(header)
    return header


def parse_item(content: bytes, order: str, implicit: bool) -> Header:
    """The elements of an item of a sequence. Raises EOFError or ValueError if it is malformed."""
    header = Header(content, order=order, implicit=implicit)
    walk(content, 0, order == ">", implicit, False, header.elements, header.repeats)
    return header


def _fill(header: Header) -> None:
    """Raises EOFError if the data ends within an element, or within its deflated part."""
    data, lacks_input = header.data, False
    at = 132 if has_preamble(data) else 4 if data[:4] == b"DICM" else 0
    at, _, _ = walk(data, at, False, False, True, header.elements, header.repeats)
    header.meta_end = at
    header.syntax = header.text(TRANSFER_SYNTAX)
    if header.syntax == DEFLATED:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        inflated = inflater.decompress(data[at:], MAX_HEADER_BYTES)
        header.past_limit = not inflater.eof and len(inflated) == MAX_HEADER_BYTES
        lacks_input = not (inflater.eof or header.past_limit)
        header.deflated_at = at
        header.data = data = data[:at] + inflated
    # Some files declare the wrong syntax, so the first element decides whether VRs are explicit.
    header.implicit = data[at + 4 : at + 6] not in _VRS
    if header.syntax == BIG_ENDIAN or (not header.syntax and data[at : at + 2] == b"\0\x08"):
        header.order = ">"
    header.syntax = header.syntax or uncompressed_syntax(header)
    _, header.pixel_tag, header.pixel_length = walk(
        data, at, header.order == ">", header.implicit, False, header.elements, header.repeats
    )
    if lacks_input:
        raise EOFError


def uncompressed_syntax(header: Header) -> str:
    """The transfer syntax without compression in which its elements are written."""
    return BIG_ENDIAN if header.order == ">" else IMPLICIT if header.implicit else EXPLICIT
