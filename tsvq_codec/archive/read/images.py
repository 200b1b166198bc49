"""The pixels of archived files, for `open`: a whole image, one frame, or a volume."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.archive.read.files import Assembler
from tsvq_codec.errors import InputError
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.encapsulated import find_frames, fragments_of
from tsvq_codec.formats.dicom.header import (
    PIXEL_DATA,
    UNDEFINED,
    Header,
    is_dicom,
    parse_numbers,
    parse_start,
    read_header,
)
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.formats.identify import (
    array_in,
    frame_in,
    identify,
    read_frames,
    shape_frame,
    shape_frames,
)
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.samples import SampleLayout, split_samples
from tsvq_codec.vectors.background import Pixels

# How much the direction cosines of one volume's slices may differ, and their spacings in mm.
_MOST_COSINE_ERROR = 0.02
_MOST_SPACING_ERROR = 0.01
_BYTES_A_BOUND = 40  # of a number in a list


class NoSuchFrameError(InputError, IndexError):
    """A file has no frame of that number."""


class _StoredFrames(NamedTuple):
    """Where the frames of a stored file lie."""

    image: Image | None  # if they are not compressed
    head: bytes = b""
    bounds: Sequence[int] = ()  # if they are


def pixels_of(assembler: Assembler, name: str) -> NDArray[Any]:
    file = assembler.file(name)
    if not file.frame_count:
        return array_in(b"".join(assembler.parts(name)))
    head, frames, layout = b"", [], file.first_piece.layout
    for copies in file.pieces():
        decoded, index = assembler.decoded(copies)
        piece = decoded.pieces[index]
        if piece.jpeg:
            break
        if piece.number == 0:
            head = bytes(decoded.envelopes[index].head)
        if decoded.values is not None and piece.slices:
            frames.append(decoded.values[piece.in_group])
            layout = piece.layout
    pixels = shape_frames(head, np.concatenate(frames), layout) if frames else None
    return array_in(b"".join(assembler.parts(name))) if pixels is None else pixels


def frame_pixels(assembler: Assembler, name: str, frame: int, raw: bool) -> NDArray[Any]:
    file = assembler.file(name)
    if not file.frame_count:
        stored = _stored_frames(assembler, name)
        if stored.image is None:
            return frame_in(stored.head, _stored_frame(assembler, name, frame), raw)
        image, samples = stored.image, _stored_frame(assembler, name, frame)
        values, _, layout = split_samples(
            samples, image.shape[1:], image.dtype, image.layout, image.padding
        )
        return _shaped(assembler, name, frame, values.astype(image.dtype), layout, raw)
    copies, in_piece = file.find_frame(_within(frame, file.frame_count))
    decoded, index = assembler.decoded(copies)
    piece = decoded.pieces[index]
    if decoded.values is None or not piece.slices:
        return frame_in(_dicom_head(assembler, name), assembler.frame(name, frame), raw)
    values = decoded.values[piece.first_slice + in_piece][None].copy()
    return _shaped(assembler, name, frame, values, piece.layout, raw)


def frame_bytes(assembler: Assembler, name: str, frame: int) -> bytes:
    file = assembler.file(name)
    if file.frame_count:
        piece = file.find_frame(_within(frame, file.frame_count))[0][0].piece
        if piece.jpeg:
            _dicom_head(assembler, name)
        is_compressed = piece.rebuilt or not piece.slices
        data = bytes(assembler.frame(name, frame))
    else:
        is_compressed = _stored_frames(assembler, name).image is None
        data = _stored_frame(assembler, name, frame)
    return b"".join(fragments_of(data)) if is_compressed else data


def _shaped(
    assembler: Assembler, name: str, frame: int, values: Pixels, layout: SampleLayout, raw: bool
) -> NDArray[Any]:
    head = assembler.head(name)
    if raw and is_dicom(head):
        colour_last: Pixels = np.moveaxis(values[0], 0, -1).copy()
        return colour_last[..., 0] if values.shape[1] == 1 else colour_last
    shaped = shape_frame(head, values, layout)
    if shaped is not None:
        return shaped
    if frame or assembler.file(name).frame_count > 1:
        raise InputError(f"{name or 'the file'} has no frames that can be read singly: use pixels")
    return pixels_of(assembler, name)


def _within(frame: int, count: int) -> int:
    if not 0 <= frame < count:
        raise NoSuchFrameError(f"there is no frame {frame}: the frames are 0 to {count - 1}")
    return frame


def _dicom_head(assembler: Assembler, name: str) -> bytes:
    if is_dicom(head := assembler.head(name)):
        return head
    raise InputError(f"{name or 'the file'} is not a DICOM file: read it with stream")


def _stored_frames(assembler: Assembler, name: str) -> _StoredFrames:
    """Finding compressed frames takes a pass over the file, so the result is kept."""

    def find() -> _StoredFrames:
        source = assembler.source(name)
        found = identify(source)
        header = read_header(source) if found.syntax else None
        if header and header.pixel_length == UNDEFINED:
            count = max(int(header.number(tags.NUMBER_OF_FRAMES)), 1)
            bounds = find_frames(source, header.elements[PIXEL_DATA][1], count)
            return _StoredFrames(None, source.read(0, bounds[0]), bounds)
        if image := found.image or found.readable:
            return _StoredFrames(image)
        raise InputError(f"its frames cannot be read singly: {found.reason}")

    def held_bytes(found: _StoredFrames) -> int:
        return len(found.head) + _BYTES_A_BOUND * len(found.bounds)

    return assembler.remember(("frames", name), find, held_bytes)


def _stored_frame(assembler: Assembler, name: str, frame: int) -> bytes:
    image, _, bounds = _stored_frames(assembler, name)
    source = assembler.source(name)  # Each thread needs its own.
    if image:
        image = replace(image, source=source)
        return b"".join(read_frames(image, _within(frame, image.shape[0]), 1))
    start, end = bounds[_within(frame, len(bounds) - 1) : frame + 2]
    return source.read(start, end - start)


def volume_of(assembler: Assembler, names: Sequence[str]) -> NDArray[Any]:
    """The images of one series, which come in the order of their positions."""
    headers = [parse_start(assembler.head(name)) for name in names]
    _require_one_stack(names, headers)
    stacks: list[NDArray[Any]] = []
    at_position: list[tuple[Identifiers, NDArray[Any]]] = []
    for name, header in zip(names, headers, strict=True):
        entry, pixels = assembler.archive.find(name), pixels_of(assembler, name)
        assert entry
        own = entry.identifiers
        if at_position and at_position[0][0].position_um != own.position_um:
            at_position = []
        twins = [other for found, other in at_position if _may_be_one_image(own, found)]
        if any(np.array_equal(pixels, other, equal_nan=True) for other in twins):
            continue
        at_position.append((own, pixels))
        frame_axes = 2 if (header.word(tags.SAMPLES_PER_PIXEL) or 1) == 1 else 3
        stacks.append(pixels if pixels.ndim > frame_axes else pixels[None])
    if len({stack.shape[1:] for stack in stacks}) > 1:
        raise InputError("the images of the series differ in size")
    return np.concatenate(stacks)


def _may_be_one_image(one: Identifiers, other: Identifiers) -> bool:
    """A second export may have new UIDs, or new numbers. A later time point has both."""
    if one.number and other.number:
        return one.number == other.number or one.instance == other.instance
    return one.instance == other.instance


def _require_one_stack(names: Sequence[str], headers: Sequence[Header]) -> None:
    checks = (
        (tags.ORIENTATION, _MOST_COSINE_ERROR, "lies in another plane than"),
        (tags.PIXEL_SPACING, _MOST_SPACING_ERROR, "has another pixel spacing than"),
    )
    for tag, tolerance, difference in checks:
        # An enhanced file has the attribute in its functional groups, perhaps for each frame.
        found = [
            (name, parse_numbers(value))
            for name, header in zip(names, headers, strict=True)
            for value in ([header.value(tag)] if header.value(tag) else header.nested_values(tag))
            or [b""]
        ]
        middle_name, usual = sorted(found, key=lambda pair: pair[1])[len(found) // 2]
        for name, numbers in found:
            if len(numbers) != len(usual) or not np.allclose(numbers, usual, 0, tolerance):
                other = "its other frames" if name == middle_name else middle_name
                raise InputError(f"the series is no volume: {name} {difference} {other}")
