"""Finds the images that other DICOM objects point to, whose UIDs must not change."""

import re
from contextlib import suppress
from itertools import product

from tsvq_codec.errors import InputError
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.header import Header, find_values, is_dicom, read_header
from tsvq_codec.formats.dicom.identity import instance_uid
from tsvq_codec.formats.dicom.skimming import data_set_in, skim
from tsvq_codec.formats.image import Unmodelled, parts_of
from tsvq_codec.storage.source import Source

_POINTERS = (
    tags.REFERENCED_INSTANCE_UID,
    tags.REFERENCED_INSTANCE_UID_IN_FILE,
    tags.MULTI_FRAME_SOURCE_UID,
)
_LONGEST_ELEMENT = 512  # bytes of an element that `find_values` would find, and some to spare
# The classes of CR, DX, CT, US, MR, secondary capture, XA, NM and PET images.
_ORDINARY_IMAGE = re.compile(
    rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(1|1\.[123](\.1)?|2|3\.1|4|6\.1|7|12\.[12]|20|128)(?![\d.])"
)


def references_in(source: Source, header: Header | None) -> frozenset[bytes]:
    """The UIDs that a file points to. One with no `header` that can be parsed is searched whole."""
    if header:
        found = {uid for tag in _POINTERS for uid in header.nested_values(tag)}
        return frozenset(found - {b"", instance_uid(header)})
    found, window = set(), b""
    for piece in data_set_in(parts_of(source))[1]:
        window = window[-_LONGEST_ELEMENT:] + piece
        for order, tag in product("<>", _POINTERS):
            spans = find_values(window, tag, order, len(window))
            found.update(window[start:end].strip(b" \0") for start, end in spans)
    return frozenset(found - {b""})


def references_of(source: Source) -> tuple[bytes, frozenset[bytes]]:
    """Any file's own UID and its references; none if it cannot be read."""
    with suppress(OSError, InputError):
        if is_dicom(source.read(0, 512)):
            try:
                header = read_header(source)
            except Unmodelled:
                header = None
            uid = instance_uid(header or skim(parts_of(source)))
            return uid, references_in(source, header)
    return b"", frozenset()


def may_refer(start: bytes) -> bool:
    """Whether a file with these first 512 bytes is likely to point to others."""
    return not _ORDINARY_IMAGE.search(start) and is_dicom(start)
