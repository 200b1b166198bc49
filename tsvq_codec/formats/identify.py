"""Tells what a file is by its content, and hands every question about it to its format.

Only DICOM files have identifiers, and labels that tell of loss.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from numpy.typing import NDArray

from tsvq_codec.errors import InputError
from tsvq_codec.formats.dicom import labels
from tsvq_codec.formats.dicom.editing import TIFF_SIGNATURES
from tsvq_codec.formats.dicom.format import Dicom, file_of_one_frame, header_fidelity
from tsvq_codec.formats.dicom.header import has_preamble, parse_start
from tsvq_codec.formats.dicom.identity import identifiers_of
from tsvq_codec.formats.dicom.skimming import skim
from tsvq_codec.formats.gzipped import first_bytes
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.formats.image import Approximation as Approximation
from tsvq_codec.formats.image import Fidelity, Image, Unmodelled
from tsvq_codec.formats.image import FileInfo as FileInfo
from tsvq_codec.formats.image_format import ImageFormat
from tsvq_codec.formats.nifti import Nifti, is_second_of_two_files
from tsvq_codec.formats.npy import Npy
from tsvq_codec.formats.png import Png
from tsvq_codec.formats.samples import SampleLayout
from tsvq_codec.messages import Message, option
from tsvq_codec.storage.source import Source
from tsvq_codec.wire import Bytes

# DICOM comes last, since without its preamble it has no signature and is told by likeness.
FORMATS: dict[str, ImageFormat] = {each.name: each for each in (Png(), Nifti(), Npy(), Dicom())}
NOT_AN_IMAGE_FILE = "neither DICOM nor PNG, NIfTI or NumPy"

_JPEG_SIGNATURE = b"\xff\xd8\xff"
_START_BYTES = 1 << 15  # holds the whole header of most files


def identify(source: Source, with_references: bool = False) -> FileInfo:
    """What a file is. Only its header is read, unless it is gzipped or its samples are wide."""
    start = source.read(0, _START_BYTES)
    if start.startswith((*TIFF_SIGNATURES, _JPEG_SIGNATURE)) and not has_preamble(start):
        return _identify_by_codestreams(source, start)
    if found := _format_of(start):
        return found.identify(source, start, with_references)
    if is_second_of_two_files(source):
        return FileInfo(source, reason="the pixels of a two-file NIfTI image")
    return FileInfo(source, reason=NOT_AN_IMAGE_FILE)


def _identify_by_codestreams(source: Source, start: bytes) -> FileInfo:
    """The pixels of a TIFF or JPEG file are never read, so it needs no `ImageFormat`."""
    from tsvq_codec.formats import jpeg, tiff

    find_runs = jpeg.find_runs if start.startswith(_JPEG_SIGNATURE) else tiff.find_runs
    try:
        runs = tuple(find_runs(source))
    except Unmodelled as error:
        return FileInfo(source, reason=str(error))
    return FileInfo(source, reason="its pixels are lossy JPEG", jpeg_runs=runs)


def read_frames(image: Image, first: int, count: int) -> Iterator[bytes]:
    """Stored samples, in pieces of whole frames. Raises `Unmodelled` if a decoder fails."""
    return FORMATS[image.format].read_frames(image, first, count)


def envelope(image: Image) -> tuple[bytes, bytes]:
    """The bytes that go before and after the samples of `read_frames` to make a file."""
    return FORMATS[image.format].envelope(image)


def label_lossy(
    image: Image, head: bytes, tail: bytes, approximation: Approximation, keep_uid: bool
) -> tuple[bytes, bytes]:
    """An `envelope` with the format's marks of lossy compression, if it has any."""
    is_dicom = image.format == Dicom.name
    return labels.label_lossy(head, approximation, keep_uid) if is_dicom else head, tail


def why_exact(image: Image, *, recompress: bool, lossy_mammograms: bool) -> str | None:
    """Why a lossy target must not apply to this image, if it must not."""
    if image.never_lossy:
        return f"{image.never_lossy}, never approximated"
    if image.layout.shift:
        # Some readers take the lowest bits whatever HighBit says, and would see large errors.
        return "an unusual HighBit, on which readers disagree"
    if image.mammogram and not lossy_mammograms:
        allow = option("lossy_mammograms=True", "--lossy-mammograms")
        return Message("a mammogram (", allow, " allows loss)")
    if image.already_lossy and not recompress:
        allow = option("recompress=True", "--recompress")
        return Message("already lossy (", allow, " allows more loss)")
    return None


def identifiers_in(head: bytes) -> Identifiers:
    """What the first bytes of any file say of its patient, study and series."""
    return read_identifiers([head])


def read_identifiers(parts: Iterable[Bytes]) -> Identifiers:
    """Those of a file that comes in parts, of which no more are taken than are needed."""
    start, rest = first_bytes(parts, _START_BYTES)
    if not isinstance(_format_of(start), Dicom):
        return Identifiers()
    header = parse_start(start)
    return identifiers_of(header if header.pixel_tag else skim(chain([start], rest)))


def predecessors_in(head: bytes) -> set[str]:
    """The SOPInstanceUIDs of the images from which tsvq made this one with loss."""
    is_dicom = isinstance(_format_of(head), Dicom)
    return labels.predecessors_of(parse_start(head)) if is_dicom else set()


def fidelity_of(source: Source) -> Fidelity | None:
    """What a file's header and first codestream say of its pixels; None if they cannot be read."""
    found = _format_of(source.read(0, _START_BYTES))
    if not isinstance(found, Dicom):
        return Fidelity.FULL if found else None
    try:
        return header_fidelity(source)
    except Unmodelled:
        return None


def array_in(data: Bytes) -> NDArray[Any]:
    """A whole file's stored values, shaped as pydicom, Pillow, nibabel or NumPy gives them."""
    source = Source.of_bytes(data)
    return _known_format_of(source.read(0, _START_BYTES)).array_in(source)


def shape_frames(head: bytes, frames: NDArray[Any], layout: SampleLayout) -> NDArray[Any] | None:
    """What `array_in` would give, from a file's head and the values that `split_samples` gave.

    The result may be a view of `frames`. It is None unless they are all of the file's values.
    """
    found = _format_of(head)
    return found.shape_frames(head, frames, layout) if found else None


def shape_frame(head: bytes, values: NDArray[Any], layout: SampleLayout) -> NDArray[Any] | None:
    """Like `shape_frames`, from the values of any one frame, as 1 x channels x rows x columns."""
    return _known_format_of(head).shape_frame(head, values, layout)


def frame_in(head: bytes, items: Bytes, raw: bool = False) -> NDArray[Any]:
    """The pixels of one compressed DICOM frame, from its file's head and its fragments' items.

    With `raw`, colours are those of the transcoded file, so YBR_FULL may stay as it is.
    """
    return Dicom().array_in(Source.of_bytes(file_of_one_frame(head, items)), raw)


def frame_count(head: bytes) -> int:
    """The number of frames that an image file with this head has."""
    return _known_format_of(head).frame_count(head)


def with_blank_frames(
    head: bytes, frames: Mapping[int, Bytes], tail: bytes | None, layout: SampleLayout
) -> tuple[Iterator[Bytes], list[int]]:
    """The parts of a valid, uncompressed file, and the numbers of the frames that are blank in it.

    `frames` has the samples of the intact frames, counted from 0, and each is fetched once, in
    order. `tail` is None if it is lost.
    """
    outline = _known_format_of(head).outline(head, tail, layout)
    intact, numbers, blank = set(frames), range(outline.frames), bytes(outline.frame_bytes)
    samples = (frames[number] if number in intact else blank for number in numbers)
    return chain([outline.head], samples, [outline.tail]), sorted(set(numbers) - intact)


def _format_of(start: bytes) -> ImageFormat | None:
    if has_preamble(start):
        return FORMATS[Dicom.name]
    return next((each for each in FORMATS.values() if each.recognises(start)), None)


def _known_format_of(start: bytes) -> ImageFormat:
    if found := _format_of(start):
        return found
    raise InputError(f"it has no pixels: it is {NOT_AN_IMAGE_FILE}")
