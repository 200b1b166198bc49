"""Reads from start to end, in bounded memory, a file whose header cannot be had as a whole.

Such a file is gzipped, damaged, or past the limit for headers. It still belongs to a patient.
"""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from tsvq_codec.formats import gzipped
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.header import UNDEFINED, Header, has_preamble, parse_start
from tsvq_codec.formats.dicom.walk_kernel import start_at
from tsvq_codec.wire import Bytes

_META_BYTES = 1 << 13
_LONGEST_KEPT = 1 << 10  # bytes of an element; those that identify a file are far shorter
_MOST_KEPT = 1 << 24
_DELIMITERS = (0xFFFEE00D, 0xFFFEE0DD)  # of an item, and of a sequence
_PIXEL_GROUP = 0x7FE0


def data_set_in(parts: Iterable[Bytes]) -> tuple[Header, Iterator[Bytes]]:
    """How a file starts, and all that follows its file meta, inflated as far as it can be."""
    start, rest = gzipped.first_bytes(parts, _META_BYTES)
    if start.startswith(gzipped.SIGNATURE) and not has_preamble(start):
        start, rest = gzipped.first_bytes(gzipped.inflated(chain([start], rest)), _META_BYTES)
    header = parse_start(start)
    rest = chain([start[header.meta_end :]], rest)
    return header, gzipped.inflated(rest, -zlib.MAX_WBITS) if header.deflated_at else rest


def skim(parts: Iterable[Bytes]) -> Header:
    """A header of the file's short top-level elements, as far as those that identify it."""
    start, content = data_set_in(parts)
    kept = bytearray(start.data[: start.meta_end])
    elements = {tag: span for tag, span in start.elements.items() if span[2] <= start.meta_end}
    for tag, element, value_start in _short_elements(content, start):
        if (tag > tags.SLICE_LOCATION and tags.STUDY_UID in elements) or len(kept) > _MOST_KEPT:
            break
        elements[tag] = (len(kept), len(kept) + value_start, len(kept) + len(element))
        kept += element
    return Header(bytes(kept), elements, start.syntax, start.order, start.implicit)


def _short_elements(content: Iterator[Bytes], form: Header) -> Iterator[tuple[int, bytes, int]]:
    """Each one's tag, its bytes, and where its value starts in them."""
    window, at, depth = b"", 0, 0
    for part in content:
        window, at = window[at:] + part, max(0, at - len(window))
        with suppress(EOFError):  # the next element does not start within the window
            while True:
                tag, start, length = start_at(window, at, form.order == ">", form.implicit)
                if not (tag or length) or (tag >> 16 == _PIXEL_GROUP and not depth):
                    return  # a run of zeros, or the pixels
                if length == UNDEFINED or tag in _DELIMITERS:
                    depth, length = max(0, depth + (1 if length == UNDEFINED else -1)), 0
                elif not depth and length <= _LONGEST_KEPT:
                    if start + length > len(window):
                        break
                    yield tag, window[at : start + length], start - at
                at = start + length
