"""Describes an open archive for the catalog, from its index and its files' headers."""

from contextlib import suppress

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.files import completed, heads
from tsvq_codec.archive.read.tally import tally_array
from tsvq_codec.catalog.database import (
    REQUEST_ATTRIBUTES,
    SERIES_DETAILS,
    STEP_DETAILS,
    STUDY_DETAILS,
)
from tsvq_codec.catalog.entering import Contents, Picture
from tsvq_codec.container.entries import FOLDER_MODE, Entry, series_of
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.editing import items_of
from tsvq_codec.formats.dicom.header import Header, parse_start
from tsvq_codec.formats.dicom.identity import class_uid, text_of
from tsvq_codec.formats.dicom.skimming import skim
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.limits import MAX_FRAMES

_NPY_HEADER_BYTES = 128


def describe(archive: Archive, mtime_ns: int = 0, threads: int = 1) -> Contents:
    """`mtime_ns` is the time of the file in an archive of one file, which does not record it."""
    if archive.is_array:
        tally = tally_array(archive, threads=0)  # Only decoding would tell the hash of its file.
        entry = Entry("", 0, 0, tally.modes[""], _NPY_HEADER_BYTES + tally.restored_bytes)
        return Contents(archive.size, [entry], {}, {})
    files = completed(archive, archive.entries.values(), hashes=False)
    if not archive.is_folder:
        files = [entry._replace(mtime_ns=mtime_ns) for entry in files]
    instances = {entry.name: entry.identifiers for entry in files if entry.identifiers.instance}
    pictures: dict[str, Picture] = {}
    details: dict[Identifiers, dict[str, str]] = {}
    for name, head in heads(archive, instances, threads):
        header, series = parse_start(head), series_of(instances[name])
        if tags.CLASS_UID not in header.elements:  # it is gzipped, or damaged
            header = skim([head])
        pictures[name] = _picture(header)
        if series not in details:
            details[series] = _details(header)
    faults = list(archive.faults)
    if len(pictures) < len(instances):
        faults.append("damaged: a header cannot be read")
    folders = [Entry(*folder, FOLDER_MODE) for folder in archive.folders]
    return Contents(archive.size, [*folders, *files], pictures, details, next(iter(faults), ""))


def _picture(header: Header) -> Picture:
    words = [header.word(tag) or 0 for tag in (tags.ROWS, tags.COLUMNS, tags.BITS_ALLOCATED)]
    rows, columns, bits = words
    frames = max(0, min(int(header.number(tags.NUMBER_OF_FRAMES)), MAX_FRAMES))
    return Picture(class_uid(header), header.syntax, rows, columns, bits, frames)


def _details(header: Header) -> dict[str, str]:
    texts = {name: text_of(header, tag) for name, tag in (STUDY_DETAILS | SERIES_DETAILS).items()}
    with suppress(EOFError, ValueError):
        for item in items_of(header, REQUEST_ATTRIBUTES)[:1]:
            texts |= {name: text_of(item, tag) for name, tag in STEP_DETAILS.items()}
    return texts
