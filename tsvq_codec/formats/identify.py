"""Tells what a file is by its content, reading only its header."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tsvq_codec.formats.dicom.describe import describe_dicom
from tsvq_codec.formats.dicom.header import is_dicom, read_header
from tsvq_codec.formats.dicom.labels import uncompressed_envelope
from tsvq_codec.formats.dicom.references import references_in
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.formats.image import Image, Unmodelled
from tsvq_codec.formats.png import SIGNATURE, describe_png, png_envelope, read_png_samples
from tsvq_codec.storage.source import Source

NOT_AN_IMAGE_FILE = "neither DICOM nor PNG"


@dataclass(frozen=True, slots=True)
class FileInfo:
    source: Source
    image: Image | None = None
    reason: str = ""  # why there is no image
    references: frozenset[bytes] = frozenset()  # the UIDs of other objects that it points to
    identifiers: Identifiers = field(default_factory=Identifiers)
    cut_short: bool = False  # whether the file ends before its header says that it should


def identify(source: Source, with_references: bool = False) -> FileInfo:
    start, header, image, reason = source.read(0, 512), None, None, ""
    try:
        if is_dicom(start) and not (start.startswith(SIGNATURE) and start[128:132] != b"DICM"):
            header = read_header(source)
            image = describe_dicom(source, header)
        elif start.startswith(SIGNATURE):
            image = describe_png(source)
        else:
            return FileInfo(source, reason=NOT_AN_IMAGE_FILE)
    except Unmodelled as error:
        reason = str(error)
    if with_references and (header or not start.startswith(SIGNATURE)):
        return FileInfo(source, image, reason, references_in(source, header))
    return FileInfo(source, image, reason)


def read_frames(image: Image, first: int, count: int) -> Iterator[bytes]:
    """Stored samples, in pieces of whole frames. Raises `Unmodelled` if a decoder fails."""
    if image.pixel_start is not None:
        size = image.frame_bytes
        yield image.source.read(image.pixel_start + first * size, count * size)
    elif image.layout.png:
        yield read_png_samples(image)
    else:
        from tsvq_codec.formats.dicom.plugins import decode_frames

        yield from decode_frames(image, first, count)


def envelope(image: Image) -> tuple[bytes, bytes]:
    """The bytes that go before and after the samples of `read_frames` to make a file."""
    source = image.source
    if image.layout.png:
        return png_envelope(source)
    if image.pixel_start is None:
        return uncompressed_envelope(image, read_header(source))
    end = image.pixel_start + image.shape[0] * image.frame_bytes
    return source.read(0, image.pixel_start), source.read(end, source.size)
