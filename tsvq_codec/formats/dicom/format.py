"""DICOM as an `ImageFormat`."""

import io
import warnings
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.errors import InputError
from tsvq_codec.formats.dicom import labels, tags
from tsvq_codec.formats.dicom.describe import (
    FORMAT_NAME,
    SEQUENCE_DELIMITER,
    describe_dicom,
    pixel_form,
)
from tsvq_codec.formats.dicom.editing import Editor
from tsvq_codec.formats.dicom.encapsulated import (
    decoded_as_rgb,
    first_coding,
    is_flagged_lossy,
    pixel_fidelity,
)
from tsvq_codec.formats.dicom.exactness import STORAGE, has_functional_groups
from tsvq_codec.formats.dicom.header import (
    UNDEFINED,
    Header,
    find_values,
    is_dicom,
    parse_numbers,
    parse_start,
    read_header,
)
from tsvq_codec.formats.dicom.identity import class_uid, identifiers_of
from tsvq_codec.formats.dicom.references import references_in
from tsvq_codec.formats.dicom.skimming import skim
from tsvq_codec.formats.dicom.syntaxes import RLE_UID
from tsvq_codec.formats.image import (
    CutShort,
    Display,
    Fidelity,
    FileInfo,
    Image,
    Unmodelled,
    parts_of,
)
from tsvq_codec.formats.image_format import ImageFormat, Outline
from tsvq_codec.formats.samples import SampleLayout, split_samples
from tsvq_codec.storage.source import Source
from tsvq_codec.wire import Bytes

_SECONDARY_CAPTURE = STORAGE + "7"
_WITHOUT_TEXT = ("CT", "MR", "PT", "NM", "CR", "DX", "MG")  # modalities, in an image's middle
_TOMOGRAPHIC = ("CT", "MR", "PT")
_EMPTY_OFFSET_TABLE = b"\xfe\xff\0\xe0\0\0\0\0"
_NO_REFERENCES: frozenset[bytes] = frozenset()


class Dicom(ImageFormat):
    name = FORMAT_NAME

    def recognises(self, start: bytes) -> bool:
        return is_dicom(start)

    def describe(self, source: Source, start: bytes) -> Image:
        return describe_dicom(source, read_header(source, start))

    def identify(self, source: Source, start: bytes, with_references: bool) -> FileInfo:
        header, image, reason, cut_short = None, None, "", False
        try:
            header = read_header(source, start)
            image = describe_dicom(source, header)
        except Unmodelled as error:
            reason, cut_short = str(error), isinstance(error, CutShort)
        references = references_in(source, header) if with_references else _NO_REFERENCES
        known = header or skim(parts_of(source))
        facts = references, identifiers_of(known), cut_short
        return FileInfo(source, image, reason, *facts, syntax=known.syntax)

    def read_frames(self, image: Image, first: int, count: int) -> Iterator[bytes]:
        if not image.recoded:
            return super().read_frames(image, first, count)
        from tsvq_codec.formats.dicom.decoding import decode_frames

        return decode_frames(image, first, count)

    def envelope(self, image: Image) -> tuple[bytes, bytes]:
        if not image.recoded:
            return super().envelope(image)
        return labels.uncompressed_envelope(image, read_header(image.source))

    def frame_places(self, image: Image) -> list[Sequence[Hashable]] | None:
        header, frames = read_header(image.source), image.shape[0]
        if len(vector := header.value(tags.SLICE_VECTOR)) == 2 * frames:
            return [np.frombuffer(vector, np.uint16).tolist()]
        groups = header.value(tags.PER_FRAME_GROUPS)
        spans = find_values(groups, tags.POSITION, header.order, len(groups))
        positions = [
            tuple(round(mm, 2) for mm in parse_numbers(groups[start:end])) for start, end in spans
        ]
        if positions and len(positions) % frames == 0:  # some makers repeat it in a private item
            return [positions[:: len(positions) // frames]]
        return None if header.text(tags.MODALITY) in _TOMOGRAPHIC else []

    def display(self, image: Image) -> Display:
        header = read_header(image.source)
        slope = _first_number(header, tags.RESCALE_SLOPE)
        intercept = _first_number(header, tags.RESCALE_INTERCEPT)
        centre = _first_number(header, tags.WINDOW_CENTER)
        width = _first_number(header, tags.WINDOW_WIDTH)
        converted = image.recoded and decoded_as_rgb(header, first_coding(image.source, header))
        return Display(
            header.text(tags.MODALITY),
            "RGB" if converted else header.text(tags.PHOTOMETRIC),
            (slope or 1.0, intercept or 0.0),
            (centre, width) if centre is not None and width else None,
        )

    def may_show_text(self, image: Image) -> bool:
        header = read_header(image.source)
        return (
            header.text(tags.MODALITY) not in _WITHOUT_TEXT
            or header.text(tags.BURNED_IN_ANNOTATION).upper() == "YES"
            or f"{class_uid(header)}.".startswith(f"{_SECONDARY_CAPTURE}.")
        )

    def array_in(self, source: Source, raw: bool = False) -> NDArray[Any]:
        header = read_header(source)
        if not header.pixel_tag:
            raise InputError("it has no pixels: it is not an image")
        try:
            image = describe_dicom(source, header)
        except Unmodelled as error:
            # pydicom's plugins would run in this process, and some of them abort on bad input.
            needs_plugin = header.pixel_length == UNDEFINED and header.syntax != RLE_UID
            if needs_plugin or isinstance(error, CutShort):
                raise
            return _read_by_pydicom(source, header)
        samples = b"".join(self.read_frames(image, 0, image.shape[0]))
        values, _, _ = split_samples(
            samples, image.shape[1:], image.dtype, image.layout, image.padding
        )
        is_ybr = _holds_ybr(header) and not decoded_as_rgb(header, first_coding(source, header))
        return _as_pydicom_gives(values.astype(image.dtype), is_ybr and not raw)

    def shape_frames(
        self, head: bytes, frames: NDArray[Any], layout: SampleLayout
    ) -> NDArray[Any] | None:
        header = parse_start(head)
        try:
            shape, _ = pixel_form(header)
        except Unmodelled:
            return None
        return _as_pydicom_gives(frames, _holds_ybr(header)) if frames.shape == shape else None

    def shape_frame(self, head: bytes, values: NDArray[Any], layout: SampleLayout) -> NDArray[Any]:
        return _as_pydicom_gives(values, _holds_ybr(parse_start(head)))

    def outline(self, head: bytes, tail: bytes | None, layout: SampleLayout) -> Outline:
        header = parse_start(head)
        (frames, channels, rows, columns), dtype = pixel_form(header)
        frame_bytes = channels * rows * columns * dtype.itemsize
        if header.pixel_length != UNDEFINED:
            if tail is None:
                tail = bytes(max(0, header.pixel_length - frames * frame_bytes))
            return Outline(head, frames, frame_bytes, tail)
        editor = labels.uncompressed_editor(header, layout.planar, 0)
        if header.text(tags.PHOTOMETRIC).startswith("YBR"):
            editor.put(tags.PHOTOMETRIC, b"CS", b"YBR_FULL" if _holds_ybr(header) else b"RGB")
        tail = bytes(frames * frame_bytes % 2) + (tail or b"").removeprefix(SEQUENCE_DELIMITER)
        return Outline(editor.result(), frames, frame_bytes, tail)

    def frame_count(self, head: bytes) -> int:
        return pixel_form(parse_start(head))[0][0]


def header_fidelity(source: Source) -> Fidelity:
    """No pixels are decoded. Raises `Unmodelled` if the header is damaged."""
    header = read_header(source)
    if header.pixel_tag is None:
        return Fidelity.NO_PIXELS
    if is_flagged_lossy(header):
        return Fidelity.LOSSY
    # A flag that says 00 proves nothing, since some tools compress and leave it as it was.
    return pixel_fidelity(header, first_coding(source, header))


def file_of_one_frame(head: bytes, items: Bytes) -> bytes:
    """A file with the head of one that has compressed pixels, and only these fragments."""
    editor = Editor(parse_start(head))
    editor.put(tags.NUMBER_OF_FRAMES, b"IS", b"1")
    editor.remove(tags.PER_FRAME_GROUPS)
    return b"".join([editor.result(), _EMPTY_OFFSET_TABLE, items, SEQUENCE_DELIMITER])


def _first_number(header: Header, tag: int) -> float | None:
    """An attribute's first value at the top level, or else in the functional groups."""
    numbers = header.numbers(tag)
    if not numbers and has_functional_groups(header):
        start, end = next(header.nested(tag), (0, 0))
        numbers = parse_numbers(header.data[start:end])
    return numbers[0] if numbers else None


def _holds_ybr(header: Header) -> bool:
    """Whether the samples that an archive keeps under this header are YCbCr."""
    return header.text(tags.PHOTOMETRIC).startswith("YBR_FULL")


def _as_pydicom_gives(frames: NDArray[Any], is_ybr: bool) -> NDArray[Any]:
    """Colour comes last and as RGB, and a single frame has no axis of frames."""
    if frames.shape[1] == 1:
        pixels = frames[:, 0]
    else:
        pixels = np.ascontiguousarray(frames.transpose(0, 2, 3, 1))
        if is_ybr and pixels.dtype == np.uint8:
            from pydicom.pixels.processing import convert_color_space

            pixels = convert_color_space(pixels.copy(), "YBR_FULL", "RGB")
    return pixels[0] if len(pixels) == 1 else pixels


def _read_by_pydicom(source: Source, header: Header) -> NDArray[Any]:
    import pydicom

    try:
        with warnings.catch_warnings(action="ignore"):
            dataset = pydicom.dcmread(io.BytesIO(source.read(0, source.size)), force=True)
            dataset.file_meta.TransferSyntaxUID = pydicom.uid.UID(header.syntax)
            return dataset.pixel_array
    except Exception as error:  # pydicom and its plugins raise errors of many kinds
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"its pixels cannot be read: {cause}") from None
