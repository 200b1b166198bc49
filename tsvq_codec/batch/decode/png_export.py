"""Pixels as PNG files, for `decode --format png` and for previews."""

from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import numpy as np

from tsvq_codec.batch.inputs import OUTPUT
from tsvq_codec.errors import InputError
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.png import png_file
from tsvq_codec.formats.reading import read_display
from tsvq_codec.formats.series import Series, load_group
from tsvq_codec.messages import Message, Notice, NoticeKind
from tsvq_codec.storage.location import Location, is_stream
from tsvq_codec.storage.new_file import new_file
from tsvq_codec.storage.new_folder import new_folder
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.vectors.background import Pixels


def shown_frames(image: Image) -> Iterator[Pixels]:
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
    dataset = dcmread(image.source.path, stop_before_pixels=True, force=True)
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
            notices = [
                Notice(
                    NoticeKind.REMARK, f"PNG has no signed values, so {offset} was added to each"
                )
            ]
        written += file.write(png_file(frame))

    if count == 1:
        with new_file(output, attributes, force) as draft:
            write(next(iter(frames)), draft.file)
        return written, notices
    if is_stream(output):
        raise InputError(Message(f"its {count} frames need a folder: name one with ", OUTPUT))
    names = [f"{number + 1:0{max(4, len(str(count)))}}.png" for number in range(count)]
    each = {"": attributes.for_folder(), **dict.fromkeys(names, attributes)}
    with new_folder(output, each, force) as folder:
        for name, frame in zip(names, frames, strict=True):
            with (folder / name).open("xb") as file:
                write(frame, file)
    return written, notices
