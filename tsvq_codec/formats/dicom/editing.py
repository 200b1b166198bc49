"""Changes a few elements of a DICOM header, and leaves every other byte where it was."""

import struct
from collections.abc import Mapping, Sequence

from tsvq_codec.formats.dicom.header import ITEM, PIXEL_DATA, UNDEFINED, Header, parse_item
from tsvq_codec.formats.dicom.walk_kernel import LONG_VRS, span_at

_PREAMBLE_BYTES = 128
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# The content of an item. Each tag has a VR and a value, or the one item of its sequence.
Item = Mapping[int, "tuple[bytes, bytes] | Item"]


def encode_element(tag: int, vr: bytes, value: bytes, order: str, implicit: bool) -> bytes:
    value += (b"\0" if vr == b"UI" else b" ") * (len(value) % 2)
    return element_start(tag, vr, len(value), order, implicit) + value


def element_start(tag: int, vr: bytes, length: int, order: str, implicit: bool) -> bytes:
    start = struct.pack(f"{order}HH", tag >> 16, tag & 0xFFFF)
    if implicit or tag == ITEM:
        return start + struct.pack(f"{order}I", length)
    return start + vr + struct.pack(f"{order}{'2xI' if vr in LONG_VRS else 'H'}", length)


def item_encoding(header: Header, tag: int) -> tuple[str, bool]:
    """Byte order and implicitness within a sequence, which differ if its VR is UN."""
    span = header.elements.get(tag)
    if span and not header.implicit and header.data[span[0] + 4 : span[0] + 6] == b"UN":
        return "<", True
    return header.order, header.implicit


def items_of(header: Header, tag: int) -> list[Header]:
    """A sequence's items. Raises EOFError or ValueError if it is malformed."""
    value, (order, implicit) = header.value(tag), item_encoding(header, tag)
    items, at = [], 0
    while at < len(value):
        found, start, at = span_at(value, at, order == ">", implicit)
        if found == ITEM:
            delimited = value[start - 4 : start] == UNDEFINED.to_bytes(4)
            items.append(parse_item(value[start : at - 8 if delimited else at], order, implicit))
    return items


class Editor:
    """Collects changes to the elements of a header, or of an item of a sequence."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self._changes: dict[int, bytes] = {}
        self._pixel_growth = 0

    def put(self, tag: int, vr: bytes, value: bytes) -> None:
        self._changes[tag] = encode_element(tag, vr, value, *self._encoding(tag))

    def put_word(self, tag: int, value: int, signed: bool = False) -> None:
        word = struct.pack(f"{self.header.order}H", value & 0xFFFF)
        self.put(tag, b"SS" if signed else b"US", word)

    def remove(self, tag: int) -> None:
        self._changes[tag] = b""

    def start_pixels(self, vr: bytes, length: int, earlier_length: int) -> None:
        start = element_start(PIXEL_DATA, vr, length, *self._encoding(PIXEL_DATA))
        self._changes[PIXEL_DATA], self._pixel_growth = start, length - earlier_length

    def new_item(self, tag: int) -> "Editor":
        """An empty item for this sequence, to be filled and then given to `put_items`."""
        return Editor(parse_item(b"", *item_encoding(self.header, tag)))

    def append_item(self, tag: int, content: Item) -> None:
        item = self.new_item(tag)
        for inner_tag, value in content.items():
            if isinstance(value, tuple):
                item.put(inner_tag, *value)
            else:
                item.append_item(inner_tag, value)
        self.put_items(tag, [item], keep_earlier=True)

    def put_items(self, tag: int, items: Sequence["Editor"], keep_earlier: bool = False) -> None:
        encoding = item_encoding(self.header, tag)
        added = b"".join(encode_element(ITEM, b"", item.result(), *encoding) for item in items)
        if tag not in self.header.elements:
            self.put(tag, b"SQ", added)
            return
        data, (at, start, end) = self.header.data, self.header.elements[tag]
        delimited = data[start - 4 : start] == UNDEFINED.to_bytes(4)
        items_end = end - 8 if delimited else end
        value = (data[start:items_end] if keep_earlier else b"") + added
        length = struct.pack(f"{self.header.order}I", UNDEFINED if delimited else len(value))
        self._changes[tag] = data[at : start - 4] + length + value + data[items_end:end]

    def result(self) -> bytes:
        """The changed item, or the changed header up to the value of its pixels."""
        self._update_group_lengths()
        data, elements = self.header.data, self.header.elements
        stop = self.header.pixel_start if self.header.pixel_tag else len(data)
        if data.startswith(TIFF_SIGNATURES) and data[_PREAMBLE_BYTES:][:4] == b"DICM":
            # The file doubles as TIFF, but the offsets in its preamble would now be wrong.
            data = bytes(_PREAMBLE_BYTES) + data[_PREAMBLE_BYTES:]
        splices = [(at, end, tag, b"") for tag, at, end in self._outdated_copies()]
        for tag, encoded in self._changes.items():
            if tag in elements:
                start, _, end = elements[tag]
            else:
                following = (span[0] for later, span in elements.items() if later > tag)
                start = end = min(following, default=stop)
            splices.append((start, end, tag, encoded))
        parts: list[bytes] = []
        done = 0
        for start, end, _, encoded in sorted(splices):
            parts += data[done:start], encoded
            done = end
        return b"".join([*parts, data[done:stop]])

    def _outdated_copies(self) -> list[tuple[int, int, int]]:
        """The tag, start and end of each earlier copy of a changed element, which has to go."""
        return [(tag, at, end) for tag, (at, _, end) in self.header.repeats if tag in self._changes]

    def _encoding(self, tag: int) -> tuple[str, bool]:
        if tag >> 16 != 2:
            return self.header.order, self.header.implicit
        first = min(span[0] for span in self.header.elements.values())
        return "<", not self.header.data[first + 4 : first + 6].isupper()

    def _update_group_lengths(self) -> None:
        elements, outdated = self.header.elements, self._outdated_copies()
        for group in {tag >> 16 for tag in self._changes}:
            if len(value := self.header.value(group << 16)) != 4:
                continue
            growth = self._pixel_growth if group == 0x7FE0 else 0
            for tag, encoded in self._changes.items():
                if tag >> 16 == group:
                    start, _, end = elements.get(tag, (0, 0, 0))
                    growth += len(encoded) - (end - start)
            growth -= sum(end - at for tag, at, end in outdated if tag >> 16 == group)
            number = struct.Struct(f"{self._encoding(group << 16)[0]}I")
            at, start, _ = elements[group << 16]  # its VR and its length field stay as they are
            length = (number.unpack(value)[0] + growth) % 2**32
            self._changes[group << 16] = self.header.data[at:start] + number.pack(length)
