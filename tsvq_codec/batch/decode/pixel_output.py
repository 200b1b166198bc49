"""What `decode` writes when it is not the original file: PNG pictures, previews and arrays."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.arrays.axes import Axes
from tsvq_codec.archive.arrays.coding import decode_array, preview_start
from tsvq_codec.archive.check import tally_array, zeros_text
from tsvq_codec.archive.report import Report
from tsvq_codec.batch.decode.options import PARTIAL, DecodeOptions
from tsvq_codec.batch.decode.overwriting import present_file
from tsvq_codec.batch.decode.png_export import shown_frames, write_frames
from tsvq_codec.batch.decode.restoring import DAMAGED_SUFFIX
from tsvq_codec.batch.inputs import OUTPUT
from tsvq_codec.codecs.group_decoder import describe_group
from tsvq_codec.container.framing import RecordType
from tsvq_codec.container.reader import Damage
from tsvq_codec.errors import FormatError, InputError, describe_error
from tsvq_codec.formats.identify import identify
from tsvq_codec.formats.png import SIGNATURE
from tsvq_codec.limits import MAX_GROUP_SAMPLES
from tsvq_codec.messages import Message, Notice, NoticeKind
from tsvq_codec.storage.location import Location, is_stream
from tsvq_codec.storage.new_file import new_file
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.receipts import Receipt
from tsvq_codec.storage.source import Source
from tsvq_codec.threads import thread_count
from tsvq_codec.wire import Reader

_WRITTEN_AS_NPY = "it holds an array, which was written in NumPy's .npy format"


def convert_to_png(
    restored: Path, output: Location, attributes: Attributes, force: bool
) -> tuple[int, list[Notice]]:
    """Returns the bytes written, and notices."""
    source = Source.of(restored)
    if source.read(0, len(SIGNATURE)) == SIGNATURE:
        with new_file(output, attributes, force) as draft, restored.open("rb") as file:
            shutil.copyfileobj(file, draft.file)
        return source.size, []
    found = identify(source)
    if found.image is None:
        raise InputError(f"it has no PNG form: {found.reason}")
    image = found.image
    written, notices = write_frames(shown_frames(image), image.shape[0], output, attributes, force)
    if image.layout.offset:
        remark = f"PNG holds 16 bits, so {image.layout.offset} was taken from each value"
        notices.insert(0, Notice(NoticeKind.REMARK, remark))
    return written, notices


def convert_all_to_png(folder: Path, files: dict[str, Attributes]) -> list[Notice]:
    """Replace each image with NAME.png. Returns notices."""
    notices = []
    for name, attributes in files.items():
        source, picture = Source.of(folder / name), folder / f"{name}.png"
        if source.read(0, len(SIGNATURE)) == SIGNATURE:
            continue
        try:
            if os.path.lexists(picture):
                raise InputError(f"the name {picture.name} is taken")
            _, added = convert_to_png(source.path, picture, attributes, force=False)
            source.path.unlink()
        except (ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno != errno.ENAMETOOLONG:
                raise
            cause = describe_error(error).removeprefix(f"{folder}/")
            added = [Notice(NoticeKind.REMARK, f"restored as it was: {cause}")]
        notices += [notice.about(name) for notice in added]
    return notices


def write_array(
    archive: Archive,
    output: Location,
    attributes: Attributes,
    options: DecodeOptions,
    is_named: bool,
) -> tuple[Report, list[Receipt]]:
    """`is_named` says that the user named the output, and so means to replace what is there."""
    if options.reference is not None:
        raise InputError("a reference needs a .tsvq file of image files, and this holds an array")
    damage, threads = Damage(), thread_count(options.threads)
    try:
        report = tally_array(archive, 0, damage).report(False, archive.size)
        pixels = decode_array(archive.reader, archive.find_model, threads, Damage())
    except FormatError as error:
        if not options.salvage or is_stream(output):
            raise
        raise FormatError(f"{error}{_salvage(archive, output, attributes, options)}") from None
    if damage.zeros_after_end:
        report.notices.append(Notice(NoticeKind.LEFT_OUT, zeros_text(damage.zeros_after_end)))
    if options.pictures:
        stack = Axes.of_kind(archive.reader.header.kind).to_stack(pixels)
        written = write_frames(stack, len(stack), output, attributes, options.force)
        report.bytes_out = written[0]
        report.notices += written[1]
        return report, []
    is_guarded = not (options.discard_originals or is_stream(output))
    is_guarded &= options.force and (report.mode != "lossless" or not is_named)
    with new_file(output, attributes, options.force) as draft:
        np.save(draft.file, pixels)
        with draft.read_back() as written_file:
            receipt = Receipt.of(written_file, output)
        if is_guarded:
            _refuse_to_replace_array(receipt)
    if damage.faults:
        raise FormatError(f"{damage.faults[0]}; the array was restored")
    report.bytes_out = receipt.size
    report.notices.append(Notice(NoticeKind.REMARK, _WRITTEN_AS_NPY))
    return report, [receipt]


def _salvage(
    archive: Archive, output: Location, attributes: Attributes, options: DecodeOptions
) -> str:
    """Write what is left of a damaged array, and return the words that say so."""
    from tsvq_codec.archive.access.group_cache import GroupCache
    from tsvq_codec.archive.access.lazy_array import array_of_groups
    from tsvq_codec.archive.read.salvage import frame_list

    try:
        cache, threads = GroupCache(2 * MAX_GROUP_SAMPLES), thread_count(options.threads)
        pixels, blank = array_of_groups(archive, cache, threads).salvaged()
    except FormatError:
        return ""
    place = output.with_name(output.name + DAMAGED_SUFFIX)
    with new_file(place, attributes, options.force) as draft:
        np.save(draft.file, pixels)
    return f"; {place} has what is left, with {frame_list(blank)} blank"


def _refuse_to_replace_array(new: Receipt) -> None:
    """An array has no hash of its original, so any other array may be that original."""
    with present_file(new.location) as present:
        if present and present.image and not new.holds():
            cause = f"{new.location} is another image, or the original; name another place with "
            raise InputError(Message(cause, OUTPUT))


def write_preview(
    archive: Archive, output: Location, attributes: Attributes, options: DecodeOptions
) -> Report:
    if archive.is_folder:
        raise InputError(Message(PARTIAL, " needs one image; decode a folder archive without it"))
    record = next((r for r in archive.reader.records() if r.type == RecordType.DATA), None)
    if record is None:
        raise FormatError("damaged: it holds no file")
    intact = b"".join(archive.reader.intact_chunks(record))
    if intact and not archive.is_array:
        reader = Reader(intact)
        length = reader.unsigned()
        intact = bytes(reader.raw(min(length, reader.remaining)))
    pixels = preview_start(intact, record.chunked, archive.find_model)
    written, notices = write_frames(pixels, len(pixels), output, attributes, options.force)
    report = Report("", None, "lossy", archive.size, written)
    report.model = describe_group(intact).model_id
    remark = f"a preview from {len(intact)} intact bytes of coded pixels"
    report.notices = [Notice(NoticeKind.REMARK, remark), *notices]
    return report
