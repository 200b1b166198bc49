# mypy: ignore-errors
"""Steps through the elements of a DICOM data set (PS3.5 section 7), checking every length."""

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t

LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
SHORT_VRS = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())

UNDEFINED = cython.declare(uint32_t, 0xFFFFFFFF)
ITEM_END = cython.declare(uint32_t, 0xFFFEE00D)
SEQUENCE_END = cython.declare(uint32_t, 0xFFFEE0DD)
DEEPEST_NESTING = cython.declare(cython.int, 400)  # sequences and items; real files reach 30
# For each pair of bytes, the size of an explicit element's start if they are a VR, and else 0.
START_BYTES = cython.declare(uint8_t[65536])
for _vr in LONG_VRS | SHORT_VRS:
    START_BYTES[_vr[0] << 8 | _vr[1]] = 12 if _vr in LONG_VRS else 8

Bytes = cython.typedef(cython.pointer(cython.const[uint8_t]))
Element = cython.struct(tag=uint32_t, start=int64_t, length=uint32_t, unknown=cython.bint)


@cython.cfunc
@cython.inline
@cython.nogil
def word(data: Bytes, big_endian: cython.bint) -> uint32_t:
    return (data[0] << 8 | data[1]) if big_endian else (data[1] << 8 | data[0])


@cython.cfunc
@cython.inline
@cython.nogil
def double_word(data: Bytes, big_endian: cython.bint) -> uint32_t:
    first: uint32_t = word(data, big_endian)
    second: uint32_t = word(data + 2, big_endian)
    return (first << 16 | second) if big_endian else (second << 16 | first)


@cython.cfunc
@cython.exceptval(check=True)
def element_at(
    data: Bytes, size: int64_t, at: int64_t, big_endian: cython.bint, implicit: cython.bint
) -> Element:
    """An element without a known VR is read as implicit, since some files mix the two forms."""
    element = cython.declare(Element)
    if at + 8 > size:
        raise EOFError
    group: uint32_t = word(data + at, big_endian)
    start_bytes: cython.int = START_BYTES[data[at + 4] << 8 | data[at + 5]]
    if implicit or group == 0xFFFE:
        start_bytes = 0
    element.tag = group << 16 | word(data + at + 2, big_endian)
    element.start = at + max(8, start_bytes)
    element.unknown = start_bytes == 12 and data[at + 4] == b"U" and data[at + 5] == b"N"
    if element.start > size:
        raise EOFError
    if start_bytes == 8:
        element.length = word(data + at + 6, big_endian)
    else:
        element.length = double_word(data + element.start - 4, big_endian)
    return element


@cython.cfunc
@cython.exceptval(check=True)
def end_of(
    data: Bytes,
    size: int64_t,
    element: Element,
    big_endian: cython.bint,
    implicit: cython.bint,
    depth: cython.int,
) -> int64_t:
    """Where an element or an item ends, after its delimiter if it has one."""
    at: int64_t = element.start
    inner: Element
    if element.length != UNDEFINED:
        if at + element.length > size:
            raise EOFError
        return at + element.length
    if depth > DEEPEST_NESTING:
        raise ValueError("its sequences are nested too deeply")
    if element.unknown:
        big_endian, implicit = False, True
    while True:
        inner = element_at(data, size, at, big_endian, implicit)
        if inner.tag in (ITEM_END, SEQUENCE_END):
            return inner.start
        at = end_of(data, size, inner, big_endian, implicit, depth + 1)


def start_at(data: bytes, at: int64_t, big_endian: cython.bint, implicit: cython.bint) -> tuple:
    """The tag of the element or item at `at`, where its value starts, and its length field."""
    if at < 0:
        raise EOFError
    element: Element = element_at(data, len(data), at, big_endian, implicit)
    return element.tag, element.start, element.length


def span_at(data: bytes, at: int64_t, big_endian: cython.bint, implicit: cython.bint) -> tuple:
    """The tag of the element or item at `at`, where its value starts, and where it ends."""
    if at < 0:
        raise EOFError
    element: Element = element_at(data, len(data), at, big_endian, implicit)
    return element.tag, element.start, end_of(data, len(data), element, big_endian, implicit, 0)


def walk(
    data: bytes,
    at: int64_t,
    big_endian: cython.bint,
    implicit: cython.bint,
    meta: cython.bint,
    elements: dict,
    repeats: list,
) -> tuple:
    """Add each whole element's span to `elements`, up to the pixels or the end of the file meta.

    Private data elements, which are most of many headers, are left out unless they start a group.
    Of an element that occurs again, the tag and the earlier span go to `repeats`.
    Returns the place reached, and the pixel element's tag and length, or None and 0. Raises
    EOFError if the data ends within an element, and ValueError if it is malformed.
    """
    raw: Bytes = data
    size: int64_t = len(data)
    end: int64_t
    group: uint32_t = 0
    element: Element
    while 0 <= at < size:
        if meta and (at + 2 > size or word(raw + at, False) != 2):
            break
        element = element_at(raw, size, at, big_endian, implicit)
        if element.tag in (0x7FE00008, 0x7FE00009, 0x7FE00010):
            elements[element.tag] = (at, element.start, element.start)
            return at, element.tag, element.length
        end = end_of(raw, size, element, big_endian, implicit, 0)
        is_private_data: cython.bint = element.tag & 0x10000 and element.tag & 0xF000
        if not is_private_data or element.tag >> 16 != group:
            tag, span = cython.cast(object, element.tag), (at, element.start, end)
            earlier = elements.setdefault(tag, span)
            if earlier is not span:
                elements[tag] = span
                if element.tag:  # tag 0 is how a run of zeros reads
                    repeats.append((tag, earlier))
        group = element.tag >> 16
        at = end
    return at, None, 0
