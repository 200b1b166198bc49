"""Finds the images that other DICOM objects point to, whose UIDs must not change."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tsvq_codec.errors import InputError
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.header import Header, find_values, is_dicom, read_header
from tsvq_codec.formats.dicom.identity import instance_uid
from tsvq_codec.formats.image import Unmodelled
from tsvq_codec.limits import MAX_HEADER_BYTES
from tsvq_codec.storage.source import Source

_POINTERS = (
    tags.REFERENCED_INSTANCE_UID,
    tags.REFERENCED_INSTANCE_UID_IN_FILE,
    tags.MULTI_FRAME_SOURCE_UID,
)
_FILE_SET_DEPTH = 7  # a DICOMDIR names files by at most eight parts
# The classes of CR, DX, CT, US, MR, secondary capture, XA, NM and PET images.
_ORDINARY_IMAGE = re.compile(
    rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(1|1\.[123](\.1)?|2|3\.1|4|6\.1|7|12\.[12]|20|128)(?![\d.])"
)


def references_in(source: Source, header: Header | None) -> frozenset[bytes]:
    """`header` is None for a file too damaged to parse, which is searched all the same."""
    data = header.data if header else source.read(0, MAX_HEADER_BYTES)
    stop, orders = (header.end, header.order) if header else (len(data), "<>")
    found = {
        data[start:end].strip(b" \0")
        for order in orders
        for tag in _POINTERS
        for start, end in find_values(data, tag, order, stop)
    }
    return frozenset(found - {b"", instance_uid(header) if header else b""})


def references_of(source: Source) -> tuple[bytes, frozenset[bytes]]:
    """Any file's own UID and its references; none if it cannot be read."""
    with suppress(OSError, InputError):
        if is_dicom(source.read(0, 512)):
            try:
                header = read_header(source)
            except Unmodelled:
                return b"", references_in(source, None)
            return instance_uid(header), references_in(source, header)
    return b"", frozenset()


def references_above(folder: Path) -> set[bytes]:
    """Those of any DICOMDIR whose file-set may reach down into `folder`."""
    found: set[bytes] = set()
    for parent in folder.resolve().parents[:_FILE_SET_DEPTH]:
        for index in (parent / "DICOMDIR", parent / "dicomdir"):
            with suppress(OSError):
                if index.is_file():
                    found |= references_of(Source.of(index))[1]
    return found


def references_near(folder: Path) -> set[bytes]:
    """Those of the objects directly in `folder`, other than ordinary images, and those above it.

    A loop calls the command once a file, so most neighbours may cost only one short read.
    """
    found = references_above(folder)
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.name.endswith(".tsvq") or not entry.is_file():
                    continue
                descriptor = os.open(entry.path, os.O_RDONLY | os.O_NONBLOCK)
                try:
                    start = os.read(descriptor, 512)
                finally:
                    os.close(descriptor)
                if not _ORDINARY_IMAGE.search(start) and is_dicom(start):
                    found |= references_of(Source.of(Path(entry.path)))[1]
    return found
