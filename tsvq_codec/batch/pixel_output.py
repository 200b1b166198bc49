"""What `decode` writes when it is not the original file: PNG pictures, previews and arrays."""

import os
import shutil
from pathlib import Path

import numpy as np

from tsvq_codec.archive.arrays import decode_container, preview_start
from tsvq_codec.archive.axes import Axes
from tsvq_codec.archive.container import Holds
from tsvq_codec.archive.reader import Archive
from tsvq_codec.archive.report import Report
from tsvq_codec.archive.unpacking import check_array
from tsvq_codec.batch.decode_options import DecodeOptions
from tsvq_codec.batch.png_export import shown_frames, write_frames
from tsvq_codec.codecs.group_decoder import describe_group
from tsvq_codec.errors import FormatError, InputError, describe_error
from tsvq_codec.formats.identify import identify
from tsvq_codec.formats.png import SIGNATURE
from tsvq_codec.storage.new_file import new_file
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.source import Source
from tsvq_codec.wire import Reader


def convert_to_png(
    restored: Path, output: Path, attributes: Attributes, force: bool
) -> tuple[int, list[str]]:
    """Returns the bytes written, and notices."""
    source = Source.of(restored)
    if source.read(0, len(SIGNATURE)) == SIGNATURE:
        with new_file(output, attributes, force) as draft:
            shutil.copyfile(restored, draft.path)
        return source.size, []
    found = identify(source)
    if found.image is None:
        raise InputError(f"it has no PNG form: {found.reason}")
    return write_frames(shown_frames(found.image), found.image.shape[0], output, attributes, force)


def convert_all_to_png(folder: Path, files: dict[str, Attributes]) -> list[str]:
    """Replace each DICOM image with NAME.png. Returns notices."""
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
        except ValueError as error:
            added = [f"restored as it was: {describe_error(error).removeprefix(f'{folder}/')}"]
        notices += [f"{name}: {notice}" for notice in added]
    return notices


def write_array(archive: Archive, output: Path, options: DecodeOptions) -> Report:
    if options.reference is not None:
        raise InputError("--reference needs a .tsvq file of DICOM or PNG, and this holds an array")
    container, attributes = archive.container, Attributes.like(archive.source, output)
    report = check_array(archive, 1, decode=False).report("", False, container.size)
    pixels = decode_container(container, archive.models, options.threads)
    if options.pictures:
        stack = Axes.of_kind(container.kind).to_stack(pixels)
        written = write_frames(stack, len(stack), output, attributes, options.force)
        report.bytes_out, report.notices = written
        return report
    with new_file(output, attributes, options.force) as draft, draft.file as file:
        np.save(file, pixels)
        report.bytes_out = file.tell()
    report.notices = ["it holds an array, which was written in NumPy's .npy format"]
    return report


def write_preview(archive: Archive, output: Path, options: DecodeOptions) -> Report:
    if archive.is_folder:
        raise InputError("--partial needs one image; decode a folder archive without it")
    for record in archive.container.records():
        if record.holds == Holds.DATA:
            break
        archive.add(record)
    else:
        raise FormatError("damaged: it holds no file")
    intact = b"".join(archive.container.intact_chunks(record))
    if intact and not archive.is_array:
        reader = Reader(intact)
        length = reader.unsigned()
        intact = bytes(reader.raw(min(length, reader.remaining)))
    pixels = preview_start(intact, record.chunked, archive.models)
    attributes = Attributes.like(archive.source, output)
    written, notices = write_frames(pixels, len(pixels), output, attributes, options.force)
    report = Report("", None, "lossy", archive.container.size, written)
    report.model = describe_group(intact).model_id
    report.notices = [f"a preview from {len(intact)} intact bytes of coded pixels", *notices]
    return report
