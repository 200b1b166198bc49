"""Finds a DICOM file's top-level elements, up to its pixels, as byte ranges.

pydicom is not used here: saving through it alters many real files, and importing it takes longer
than coding a slice.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from tsvq_codec.formats.image import Unmodelled
from tsvq_codec.limits import MAX_HEADER_BYTES
from tsvq_codec.storage.source import Source

IMPLICIT = "1.2.840.10008.1.2"
EXPLICIT = "1.2.840.10008.1.2.1"
BIG_ENDIAN = "1.2.840.10008.1.2.2"
DEFLATED = "1.2.840.10008.1.2.1.99"
TRANSFER_SYNTAX = 0x00020010
PIXEL_DATA = 0x7FE00010
UNDEFINED = 0xFFFFFFFF
ITEM = 0xFFFEE000
LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())

_SHORT_VRS = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_ANY_PIXEL_DATA = (0x7FE00008, 0x7FE00009, PIXEL_DATA)
_DELIMITERS = (0xFFFEE00D, 0xFFFEE0DD)
_FIRST_READ_BYTES = 1 << 15
_START = {order: struct.Struct(f"{order}HH2sH").unpack_from for order in "<>"}
_LENGTH = {order: struct.Struct(f"{order}I").unpack_from for order in "<>"}
# The first element of a bare data set, or a standard class UID under its tag.
_BARE = re.compile(
    rb"\A(\x02\0[\0\x01]\0|\x08\0[\0\x05\x08]\0|\0\x08\0[\0\x05\x08])(UL|OB|CS|[\0-\x7f]\0\0\0)"
    rb"|(\x08\0\x16\0|\0\x08\0\x16|\x02\0\x02\0)....1\.2\.840\.10008\.",
    re.DOTALL,
)

Span = tuple[int, int, int]  # where an element starts, where its value starts, and its end


def is_dicom(start: bytes) -> bool:
    """Whether a file's first 512 bytes look like DICOM, with or without preamble and file meta."""
    return start[128:132] == b"DICM" or start[:4] == b"DICM" or bool(_BARE.search(start[:512]))


@dataclass
class Header:
    data: bytes  # the file, inflated if need be, as far as the pixels at least
    elements: dict[int, Span] = field(default_factory=dict)
    syntax: str = ""  # as declared, or as found where there is no file meta
    order: str = "<"
    implicit: bool = False
    pixel_tag: int | None = None
    pixel_length: int = 0

    def value(self, tag: int) -> bytes:
        _, start, end = self.elements.get(tag, (0, 0, 0))
        return self.data[start:end]

    def text(self, tag: int) -> str:
        return self.value(tag).strip(b" \0").decode("latin-1")

    def word(self, tag: int) -> int | None:
        """A US or SS value, as unsigned."""
        value = self.value(tag)
        return struct.unpack_from(f"{self.order}H", value)[0] if len(value) >= 2 else None

    def numbers(self, tag: int) -> list[float]:
        return parse_numbers(self.value(tag))

    def nested(self, tag: int) -> Iterator[tuple[int, int]]:
        """Where a short text element's value lies, at any depth, even in private sequences."""
        return find_values(self.data, tag, self.order, self.end)

    @property
    def end(self) -> int:
        return self.elements[self.pixel_tag][0] if self.pixel_tag else len(self.data)


def parse_numbers(value: bytes) -> list[float]:
    """DS or IS values; none if any is not a finite number."""
    try:
        numbers = [float(part) for part in value.strip(b" \0").split(b"\\")]
    except ValueError:
        return []
    return numbers if all(abs(number) < 1e30 for number in numbers) else []


def find_values(data: bytes, tag: int, order: str, stop: int) -> Iterator[tuple[int, int]]:
    """Search by tag alone, which also sees into sequences whose structure is unknown or broken."""
    needle, at = struct.pack(f"{order}HH", tag >> 16, tag & 0xFFFF), -1
    while 0 <= (at := data.find(needle, at + 1, stop)) <= stop - 12:
        _, _, vr, length = _START[order](data, at)
        start = at + 12 if vr == b"UN" else at + 8
        if vr not in _SHORT_VRS:
            length = _LENGTH[order](data, start - 4)[0]
        if length <= 256 and start + length <= stop:
            yield start, start + length


def read_header(source: Source) -> Header:
    """Read no more of the file than its header needs."""
    count = _FIRST_READ_BYTES
    while True:
        data = source.read(0, count)
        header = parse_header(data, whole=len(data) == source.size)
        if header:
            return header
        if count >= MAX_HEADER_BYTES:
            raise Unmodelled(f"no pixels within the first {MAX_HEADER_BYTES} bytes")
        count = min(8 * count, MAX_HEADER_BYTES)


def parse_header(data: bytes, whole: bool) -> Header | None:
    """None if `data` is not the whole file, and the header goes on beyond it."""
    header = Header(data)
    at = 132 if data[128:132] == b"DICM" else 4 if data[:4] == b"DICM" else 0
    try:
        at = _walk(header, at, meta=True)
        header.syntax = header.text(TRANSFER_SYNTAX)
        if header.syntax == DEFLATED:
            if not whole:
                return None
            header.data = data = data[:at] + _inflate(data[at:])
        # Files lie about their VRs, so look.
        header.implicit = data[at + 4 : at + 6] not in _SHORT_VRS | LONG_VRS
        if header.syntax == BIG_ENDIAN or (not header.syntax and data[at : at + 2] == b"\0\x08"):
            header.order = ">"
        found = BIG_ENDIAN if header.order == ">" else IMPLICIT if header.implicit else EXPLICIT
        header.syntax = header.syntax or found
        at = _walk(header, at, meta=False)
        if header.pixel_tag or (whole and at == len(data)):
            return header
    except (struct.error, RecursionError, zlib.error):
        pass
    if whole:
        raise Unmodelled("a damaged DICOM file")
    return None


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    inflated = inflater.decompress(data, MAX_HEADER_BYTES)
    if not inflater.eof:
        raise Unmodelled("a deflated DICOM file that is damaged or very large")
    return inflated


def _walk(header: Header, at: int, meta: bool) -> int:
    data, order, implicit, elements = header.data, header.order, header.implicit, header.elements
    while at < len(data) and (not meta or data[at : at + 2] == b"\x02\0"):
        tag, vr, start, length = _element(data, at, order, implicit)
        if tag in _ANY_PIXEL_DATA:
            header.pixel_tag, header.pixel_length = tag, length
            elements[tag] = (at, start, start)
            break
        end = start + length if length != UNDEFINED else _skip(data, start, order, implicit, vr)
        if tag and tag in elements:
            raise Unmodelled("a damaged DICOM file: an element occurs twice")
        elements[tag] = (at, start, end)
        at = end
    return at


def _element(data: bytes, at: int, order: str, implicit: bool) -> tuple[int, bytes, int, int]:
    """Tag, VR, start of the value, and length."""
    group, number, vr, length = _START[order](data, at)
    if not implicit and group != 0xFFFE:
        if vr in _SHORT_VRS:
            return group << 16 | number, vr, at + 8, length
        if vr in LONG_VRS:
            return group << 16 | number, vr, at + 12, _LENGTH[order](data, at + 8)[0]
    return group << 16 | number, b"", at + 8, _LENGTH[order](data, at + 4)[0]


def _skip(data: bytes, at: int, order: str, implicit: bool, vr: bytes) -> int:
    """The end of a sequence or an item of undefined length."""
    if vr == b"UN":
        order, implicit = "<", True
    while True:
        tag, vr, at, length = _element(data, at, order, implicit)
        if tag in _DELIMITERS:
            return at
        at = at + length if length != UNDEFINED else _skip(data, at, order, implicit, vr)
