"""What `decode` writes of an archive that gives pixels and no file: an array, or a preview."""

import io

import numpy as np

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.array_records import Axes
from tsvq_codec.archive.arrays import preview_of, read_array
from tsvq_codec.archive.lazy_array import salvage_array
from tsvq_codec.archive.read.salvage import frame_list
from tsvq_codec.archive.report import Report
from tsvq_codec.batch.pictures import write_frames
from tsvq_codec.batch.sinks import write_damaged
from tsvq_codec.errors import FormatError, InputError
from tsvq_codec.formats.identify import identify
from tsvq_codec.messages import OUTPUT, PARTIAL, Message, Notice, NoticeKind
from tsvq_codec.options import DecodeOptions
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.removal import Receipt
from tsvq_codec.storage.store import Location

_WRITTEN_AS_NPY = "it holds an array, which was written in NumPy's .npy format"


def write_array(
    archive: Archive, output: Location, attributes: Attributes, options: DecodeOptions, threads: int
) -> tuple[Report, list[Receipt]]:
    if options.reference is not None:
        raise InputError("a reference needs a .tsvq file of image files, and this holds an array")
    try:
        pixels, report, faults = read_array(archive, threads)
    except FormatError as error:
        salvaged = (
            _salvage(archive, output, attributes, options, threads) if options.salvage else ""
        )
        raise FormatError(f"{error}{salvaged}") if salvaged else error from None
    if options.pictures:
        stack = Axes.of_kind(archive.reader.header.kind).to_stack(pixels)
        report.bytes_out, notices = write_frames(
            stack, len(stack), output, attributes, options.force
        )
        report.notices += notices
        return report, []
    with output.draft(attributes, options.force) as draft:
        np.save(draft.file, pixels)
        with draft.read_back() as written:
            receipt = Receipt.of(written, output)
        may_lose = report.mode != "lossless" or options.output is None
        if options.force and may_lose and not options.discard_originals:
            _refuse_to_replace_array(receipt)
    if faults:
        raise FormatError(f"{faults[0]}; the array was restored")
    report.bytes_out = receipt.size
    report.notices.append(Notice(NoticeKind.REMARK, _WRITTEN_AS_NPY))
    return report, [receipt]


def _salvage(
    archive: Archive, output: Location, attributes: Attributes, options: DecodeOptions, threads: int
) -> str:
    """Write what is left of a damaged array, and return the words that say so."""
    try:
        pixels, blank = salvage_array(archive, threads)
    except FormatError:
        return ""
    file = io.BytesIO()
    np.save(file, pixels)
    place = write_damaged(output, attributes, options.force, [file.getbuffer()])
    return f"; {place} has what is left, with {frame_list(blank)} blank" if place else ""


def _refuse_to_replace_array(new: Receipt) -> None:
    """An array has no hash of its original, so any other array may be that original."""
    present = new.location.source()
    if present and identify(present).image and not new.holds():
        cause = f"{new.location} is another image, or the original; name another place with "
        raise InputError(Message(cause, OUTPUT))


def write_preview(
    archive: Archive, output: Location, attributes: Attributes, force: bool
) -> Report:
    if archive.is_folder:
        raise InputError(Message(PARTIAL, " needs one image; decode a folder archive without it"))
    pixels, report = preview_of(archive)
    report.bytes_out, notices = write_frames(pixels, len(pixels), output, attributes, force)
    report.notices += notices
    return report
