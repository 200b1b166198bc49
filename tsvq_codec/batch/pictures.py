"""Pixels as PNG files, for `decode --format png` and for previews."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import numpy as np

from tsvq_codec.errors import InputError
from tsvq_codec.formats.identify import envelope, identify
from tsvq_codec.formats.image import Image, parts_of
from tsvq_codec.formats.png import SIGNATURE, png_file
from tsvq_codec.formats.reading import read_display
from tsvq_codec.formats.series import Series, load_group
from tsvq_codec.messages import OUTPUT, Message, Notice, NoticeKind
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.store import Location
from tsvq_codec.vectors.background import Pixels


def is_png(source: Source) -> bool:
    return source.read(0, len(SIGNATURE)) == SIGNATURE


def convert_to_png(
    restored: Source, output: Location, attributes: Attributes, force: bool
) -> tuple[int, list[Notice]]:
    """Returns the bytes written, and notices."""
    if is_png(restored):
        with output.draft(attributes, force) as draft:
            draft.file.writelines(parts_of(restored))
        return restored.size, []
    found = identify(restored)
    if found.image is None:
        raise InputError(f"it has no PNG form: {found.reason}")
    image = found.image
    written, notices = write_frames(_shown_frames(image), image.shape[0], output, attributes, force)
    if image.layout.offset:
        remark = f"PNG holds 16 bits, so {image.layout.offset} was taken from each value"
        notices.insert(0, Notice(NoticeKind.REMARK, remark))
    return written, notices


def _shown_frames(image: Image) -> Iterator[Pixels]:
    """Stored values, with palette indices and YBR turned into RGB."""
    convert = _colour_conversion(image)
    for runs in Series((image,)).groups:
        for frame in load_group(runs):
            yield convert(frame.transpose(1, 2, 0)).transpose(2, 0, 1) if convert else frame


def _colour_conversion(image: Image) -> Callable[[Pixels], Pixels] | None:
    photometric = read_display(image).photometric
    if photometric not in ("PALETTE COLOR", "YBR_FULL"):
        return None
    from pydicom import dcmread
    from pydicom.pixels.processing import apply_color_lut, convert_color_space

    if photometric == "YBR_FULL":
        return lambda frame: convert_color_space(frame, "YBR_FULL", "RGB")
    dataset = dcmread(io.BytesIO(envelope(image)[0]), stop_before_pixels=True, force=True)
    return lambda frame: apply_color_lut(frame[..., 0], dataset)


def write_frames(
    frames: Iterable[Pixels], count: int, output: Location, attributes: Attributes, force: bool
) -> tuple[int, list[Notice]]:
    """One frame becomes the file `output`, and several a folder. Returns bytes and notices."""
    written, notices = 0, []

    def write(frame: Pixels, file: BinaryIO) -> None:
        nonlocal written, notices
        if frame.dtype.kind == "i":
            offset = 1 << (8 * frame.itemsize - 1)
            frame = (frame.astype(np.int32) + offset).astype(f"u{frame.itemsize}")
            remark = f"PNG has no signed values, so {offset} was added to each"
            notices = [Notice(NoticeKind.REMARK, remark)]
        written += file.write(png_file(frame))

    if count == 1:
        with output.draft(attributes, force) as draft:
            write(next(iter(frames)), draft.file)
        return written, notices
    if output.is_stream:
        raise InputError(Message(f"its {count} frames need a folder: name one with ", OUTPUT))
    names = [f"{number + 1:0{max(4, len(str(count)))}}.png" for number in range(count)]
    each = {"": attributes.for_folder(), **dict.fromkeys(names, attributes)}
    with output.draft_folder(each, force) as folder:
        for name, frame in zip(names, frames, strict=True):
            with folder.create(name) as file:
                write(frame, file)
    return written, notices
