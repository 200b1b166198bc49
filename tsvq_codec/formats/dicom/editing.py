"""Changes a few elements of a DICOM header, and leaves every other byte where it was."""

import struct

from tsvq_codec.formats.dicom.header import ITEM, LONG_VRS, UNDEFINED, Header


def encode_element(tag: int, vr: bytes, value: bytes, order: str, implicit: bool) -> bytes:
    value += (b"\0" if vr == b"UI" else b" ") * (len(value) % 2)
    return element_start(tag, vr, len(value), order, implicit) + value


def element_start(tag: int, vr: bytes, length: int, order: str, implicit: bool) -> bytes:
    start = struct.pack(f"{order}HH", tag >> 16, tag & 0xFFFF)
    if implicit or tag == ITEM:
        return start + struct.pack(f"{order}I", length)
    return start + vr + struct.pack(f"{order}{'2xI' if vr in LONG_VRS else 'H'}", length)


class Editor:
    """Collects changes to top-level elements; `result` is the header up to the pixel value."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self._changes: dict[int, bytes] = {}
        self._pixel_growth = 0

    def put(self, tag: int, vr: bytes, value: bytes) -> None:
        self._changes[tag] = encode_element(tag, vr, value, *self._encoding(tag))

    def put_word(self, tag: int, value: int, signed: bool = False) -> None:
        word = struct.pack(f"{self.header.order}H", value & 0xFFFF)
        self.put(tag, b"SS" if signed else b"US", word)

    def append(self, tag: int, vr: bytes, value: bytes, separator: bytes = b"\\") -> None:
        earlier = self.header.value(tag).rstrip(b" \0")
        self.put(tag, vr, earlier + separator + value if earlier else value)

    def remove(self, tag: int) -> None:
        self._changes[tag] = b""

    def overwrite(self, tag: int, value: bytes) -> None:
        """Give an element another value of the same length, and keep its VR and length field."""
        at, start, _ = self.header.elements[tag]
        self._changes[tag] = self.header.data[at:start] + value

    def start_pixels(self, tag: int, vr: bytes, length: int, earlier_length: int) -> None:
        self._changes[tag] = element_start(tag, vr, length, *self._encoding(tag))
        self._pixel_growth = length - earlier_length

    def item_encoding(self, tag: int) -> tuple[str, bool]:
        """Byte order and implicitness within a sequence, which differ if its VR is UN."""
        at = self.header.elements.get(tag, (0,))[0]
        unknown = tag in self.header.elements and self.header.data[at + 4 : at + 6] == b"UN"
        return ("<", True) if unknown else self._encoding(tag)

    def append_item(self, tag: int, item: bytes) -> None:
        if tag not in self.header.elements:
            self.put(tag, b"SQ", item)
            return
        data, (at, start, end) = self.header.data, self.header.elements[tag]
        if data[start - 4 : start] == UNDEFINED.to_bytes(4):
            self._changes[tag] = data[at : end - 8] + item + data[end - 8 : end]
        else:
            length = struct.pack(f"{self.header.order}I", end - start + len(item))
            self._changes[tag] = data[at : start - 4] + length + data[start:end] + item

    def result(self) -> bytes:
        self._update_group_lengths()
        data, elements = self.header.data, self.header.elements
        splices = []
        for tag, encoded in self._changes.items():
            if tag in elements:
                start, _, end = elements[tag]
            else:
                start = end = min(span[0] for later, span in elements.items() if later > tag)
            splices.append((start, end, tag, encoded))
        parts: list[bytes] = []
        done = 0
        for start, end, _, encoded in sorted(splices):
            parts += data[done:start], encoded
            done = end
        assert self.header.pixel_tag
        return b"".join([*parts, data[done : elements[self.header.pixel_tag][1]]])

    def _encoding(self, tag: int) -> tuple[str, bool]:
        if tag >> 16 != 2:
            return self.header.order, self.header.implicit
        first = min(span[0] for span in self.header.elements.values())
        return "<", not self.header.data[first + 4 : first + 6].isupper()

    def _update_group_lengths(self) -> None:
        elements = self.header.elements
        for group in {tag >> 16 for tag in self._changes}:
            if len(value := self.header.value(group << 16)) != 4:
                continue
            growth = self._pixel_growth if group == 0x7FE0 else 0
            for tag, encoded in self._changes.items():
                if tag >> 16 == group:
                    start, _, end = elements.get(tag, (0, 0, 0))
                    growth += len(encoded) - (end - start)
            number = struct.Struct(f"{self._encoding(group << 16)[0]}I")
            self.overwrite(group << 16, number.pack(number.unpack(value)[0] + growth & UNDEFINED))
