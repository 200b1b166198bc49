"""Works out from a DICOM header whether, and how, its pixels can be coded."""

import math

import numpy as np

from tsvq_codec.codecs.group_header import check_shape
from tsvq_codec.errors import LimitError
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.encapsulated import SYNTAXES, is_rebuildable, lossy_method
from tsvq_codec.formats.dicom.header import (
    BIG_ENDIAN,
    DEFLATED,
    EXPLICIT,
    IMPLICIT,
    PIXEL_DATA,
    UNDEFINED,
    Header,
)
from tsvq_codec.formats.image import Image, Place, Unmodelled
from tsvq_codec.formats.samples import SampleLayout
from tsvq_codec.limits import MAX_FRAMES, MAX_HEADER_BYTES
from tsvq_codec.storage.source import Source
from tsvq_codec.vectors.background import Padding

_STORAGE = "1.2.840.10008.5.1.4.1.1."
_SEGMENTATIONS = {f"{_STORAGE}66.{n}" for n in (4, 7, 8)}
_MAMMOGRAMS = {_STORAGE + end for end in ("1.2", "1.2.1", "13.1.3", "13.1.4", "13.1.5")}
_GREY = ("MONOCHROME1", "MONOCHROME2")
_COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_RCT", "YBR_ICT")
_ORDER = (
    tags.ECHO_TIME,
    tags.TEMPORAL_POSITION,
    tags.TRIGGER_TIME,
    tags.ACQUISITION_NUMBER,
    tags.INSTANCE_NUMBER,
)


def class_uid(header: Header) -> str:
    return header.text(tags.CLASS_UID) or header.text(tags.MEDIA_CLASS_UID)


def instance_uid(header: Header) -> bytes:
    return (header.value(tags.INSTANCE_UID) or header.value(tags.MEDIA_INSTANCE_UID)).strip(b" \0")


def describe_dicom(source: Source, header: Header) -> Image:
    """Raises `Unmodelled` with the reason why the file can only be stored."""
    if header.pixel_tag != PIXEL_DATA:
        raise Unmodelled("float pixels" if header.pixel_tag else "not an image")
    rows, columns = header.word(tags.ROWS), header.word(tags.COLUMNS)
    allocated, channels = header.word(tags.BITS_ALLOCATED), header.word(tags.SAMPLES_PER_PIXEL) or 1
    if not (rows and columns and allocated):
        raise Unmodelled("not an image")
    never_lossy = _never_lossy(header)
    if allocated not in (8, 16) or channels not in (1, 3):
        what = f"{allocated}-bit pixels" if channels in (1, 3) else f"{channels} samples a pixel"
        raise Unmodelled(f"{never_lossy}, {what}" if never_lossy else what)
    frames = (header.numbers(tags.NUMBER_OF_FRAMES) or [1])[0] or 1
    bits = header.word(tags.BITS_STORED) or allocated
    high_bit = header.word(tags.HIGH_BIT)
    shift = 0 if high_bit is None else high_bit + 1 - bits
    if frames < 1 or frames % 1:
        raise Unmodelled("a damaged DICOM file: its number of frames is not valid")
    if not 0 <= shift <= allocated - bits:
        never_lossy, bits, shift = "BitsStored and HighBit do not fit together", allocated, 0
    shape = (int(frames), channels, rows, columns)
    _check_limits(shape)
    signed = bool(header.word(tags.PIXEL_REPRESENTATION))
    dtype = np.dtype(f"{'i' if signed else 'u'}{allocated // 8}")
    plain = _is_plain(source, header, math.prod(shape) * dtype.itemsize)
    if shift and not plain:
        raise Unmodelled("compressed pixels with an unusual HighBit")
    layout = SampleLayout(
        planar=plain and channels > 1 and header.word(tags.PLANAR_CONFIGURATION) == 1,
        big_endian=header.order == ">",
        bits=bits if bits < allocated else 0,
        shift=shift,
    )
    flagged = header.text(tags.LOSSY_COMPRESSION) in ("01", "1")
    return Image(
        source,
        shape,
        dtype,
        layout,
        padding=_padding(header, allocated, bits, signed) if channels == 1 else None,
        pixel_start=header.elements[PIXEL_DATA][1] if plain else None,
        place=_place(header),
        uid=instance_uid(header),
        never_lossy=never_lossy,
        mammogram=header.text(tags.MODALITY) == "MG" or class_uid(header) in _MAMMOGRAMS,
        already_lossy=flagged or lossy_method(source, header) is not None,
        compressed=header.syntax in SYNTAXES or header.syntax == DEFLATED,
        rebuildable=is_rebuildable(source, header),
    )


def _check_limits(shape: tuple[int, int, int, int]) -> None:
    if shape[0] > MAX_FRAMES:
        raise Unmodelled(f"more frames than the limit of {MAX_FRAMES}")
    try:
        check_shape((1, *shape[1:]))
    except LimitError as error:
        raise Unmodelled(str(error)) from None


def _is_plain(source: Source, header: Header, pixel_bytes: int) -> bool:
    """Whether the samples lie in the file as an array. If not, a decoder can read them."""
    _, start, _ = header.elements[PIXEL_DATA]
    length, photometric = header.pixel_length, header.text(tags.PHOTOMETRIC)
    if header.syntax not in (IMPLICIT, EXPLICIT, BIG_ENDIAN, DEFLATED, *SYNTAXES):
        raise Unmodelled(f"an unsupported transfer syntax ({header.syntax[:64]})")
    if (header.syntax in SYNTAXES) != (length == UNDEFINED):
        raise Unmodelled("a damaged DICOM file: its pixels do not match its transfer syntax")
    if length == UNDEFINED:
        return False
    subsampled = photometric.endswith("_422") and length < pixel_bytes
    needed = pixel_bytes * 2 // 3 if subsampled else pixel_bytes
    size = len(header.data) if header.syntax == DEFLATED else source.size
    if length < needed or start + length > size:
        raise Unmodelled("a damaged DICOM file: its pixels are cut short")
    if size - needed > MAX_HEADER_BYTES:
        raise Unmodelled(f"more than {MAX_HEADER_BYTES} bytes besides its pixels")
    in_words = header.data[start - 8 : start - 6] == b"OW"
    swapped = header.order == ">" and header.word(tags.BITS_ALLOCATED) == 8 and in_words
    plain = not (subsampled or swapped or header.syntax == DEFLATED)
    if not plain and length > needed + 1:
        raise Unmodelled("a damaged DICOM file: it has more pixel data than pixels")
    return plain


def _never_lossy(header: Header) -> str | None:
    modality, photometric = header.text(tags.MODALITY), header.text(tags.PHOTOMETRIC)
    if modality == "SEG" or class_uid(header) in _SEGMENTATIONS:
        return "a segmentation"
    if modality == "RTDOSE" or class_uid(header) == f"{_STORAGE}481.2":
        return "a dose grid"
    if photometric == "PALETTE COLOR" or tags.RED_PALETTE_DESCRIPTOR in header.elements:
        return "palette indices"
    if photometric not in (_COLOUR if header.word(tags.SAMPLES_PER_PIXEL) == 3 else _GREY):
        return "an unknown photometric interpretation"
    return None


def _padding(header: Header, allocated: int, bits: int, signed: bool) -> Padding:
    """Read by PixelRepresentation whatever the VR, since scanners write -2000 as US 63536."""
    words = [header.word(tags.PADDING_VALUE), header.word(tags.PADDING_RANGE_LIMIT)]
    if words[0] is None:
        return None
    values = []
    for word in (word for word in words if word is not None):
        width = bits if word >> bits == 0 else 16  # the sign may not have been extended
        values.append(word - (word >> width - 1 << width) if signed else word)
    least = -(1 << allocated - 1) if signed else 0
    low, high = max(min(values), least), min(max(values), least + (1 << allocated) - 1)
    return (low, high) if low <= high else None


def _place(header: Header) -> Place | None:
    series = header.value(tags.SERIES_UID)
    if not series:
        return None
    orientation, position = header.numbers(tags.ORIENTATION), header.numbers(tags.POSITION)
    along: float | None = None
    if len(orientation) == 6 and len(position) == 3:
        ax, ay, az, bx, by, bz = orientation
        normal = (ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx)
        along = sum(n * p for n, p in zip(normal, position, strict=True))
    elif location := header.numbers(tags.SLICE_LOCATION):
        along = location[0]
    geometry = tuple(round(x, 2) for x in (*orientation, *header.numbers(tags.PIXEL_SPACING)))
    return Place(
        (series, header.text(tags.PHOTOMETRIC), geometry),
        None if along is None else round(along, 2),
        tuple((header.numbers(tag) or [0.0])[0] for tag in _ORDER),
    )
