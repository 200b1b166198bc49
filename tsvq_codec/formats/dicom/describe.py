"""Works out from a DICOM header whether, and how, its pixels can be coded."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.codecs.group_header import is_wide
from tsvq_codec.formats.dicom import exactness, tags
from tsvq_codec.formats.dicom.encapsulated import (
    first_coding,
    is_flagged_lossy,
    is_rebuildable,
    lossy_method,
    pixels_end,
)
from tsvq_codec.formats.dicom.header import DEFLATED, NATIVE_SYNTAXES, PIXEL_DATA, UNDEFINED, Header
from tsvq_codec.formats.dicom.identity import instance_uid, place_of
from tsvq_codec.formats.dicom.syntaxes import SYNTAX_BY_UID
from tsvq_codec.formats.image import CutShort, Image, Unmodelled, check_limits
from tsvq_codec.formats.samples import SampleLayout
from tsvq_codec.limits import MAX_HEADER_BYTES
from tsvq_codec.storage.source import Source
from tsvq_codec.vectors.background import Padding

FORMAT_NAME = "DICOM"
SEQUENCE_DELIMITER = b"\xfe\xff\xdd\xe0\0\0\0\0"

_FLOAT_BITS = {0x7FE00008: 32, 0x7FE00009: 64}  # of FloatPixelData and DoubleFloatPixelData
_CUT_SHORT = "a damaged DICOM file: its pixels are cut short"
_TAIL_SEARCH_BYTES = 1 << 16


def describe_dicom(source: Source, header: Header) -> Image:
    """Raises `Unmodelled` with the reason why the file can only be stored."""
    tail = _tail(source, header)
    shape, dtype = pixel_form(header)
    allocated = 8 * dtype.itemsize
    not_tones = exactness.why_not_continuous_tone(header)
    never_lossy = not_tones or exactness.why_loss_falsifies(header, tail)
    bits = header.word(tags.BITS_STORED) or allocated
    high_bit = header.word(tags.HIGH_BIT)
    shift = 0 if high_bit is None else high_bit + 1 - bits
    if not 0 <= shift <= allocated - bits:
        never_lossy = not_tones = "BitsStored and HighBit do not fit together"
        bits, shift = allocated, 0
    plain = _is_plain(source, header, math.prod(shape) * dtype.itemsize)
    padding = None
    if is_wide(dtype):
        what = "float pixels" if dtype.kind == "f" else f"{allocated}-bit pixels"
        if bits < allocated or not plain:
            raise Unmodelled(f"{what} that are compressed or have unused bits")
        never_lossy = not_tones = not_tones or what
    elif shape[1] == 1:
        padding = _padding(header, allocated, bits, dtype.kind == "i")
    if shift and not plain:
        raise Unmodelled("compressed pixels with an unusual HighBit")
    layout = SampleLayout(
        planar=plain and shape[1] > 1 and header.word(tags.PLANAR_CONFIGURATION) == 1,
        big_endian=header.order == ">",
        bits=bits if bits < allocated else 0,
        shift=shift,
    )
    coding = first_coding(source, header)
    return Image(
        source,
        shape,
        dtype,
        layout,
        FORMAT_NAME,
        padding=padding,
        pixel_start=header.pixel_start if plain else None,
        place=place_of(header),
        uid=instance_uid(header),
        never_lossy=never_lossy,
        continuous_tone=not not_tones,
        mammogram=exactness.is_mammogram(header),
        already_lossy=is_flagged_lossy(header) or lossy_method(header, coding) is not None,
        recoded=not plain,
        compressed=header.syntax in SYNTAX_BY_UID or header.syntax == DEFLATED,
        rebuildable=is_rebuildable(header, coding),
        lossy_jpeg=bool(coding and coding.sequential_jpeg),
        tiles=tags.TOTAL_PIXEL_MATRIX_COLUMNS in header.elements,
    )


def pixel_form(header: Header) -> tuple[Shape, np.dtype[Any]]:
    """The shape and type of the pixels. Raises `Unmodelled` if tsvq codes no such pixels."""
    rows, columns = header.word(tags.ROWS), header.word(tags.COLUMNS)
    allocated, channels = header.word(tags.BITS_ALLOCATED), header.word(tags.SAMPLES_PER_PIXEL) or 1
    if not (header.pixel_tag and rows and columns and allocated):
        raise Unmodelled("not an image")
    float_bits = _FLOAT_BITS.get(header.pixel_tag)
    readable_bits = (float_bits,) if float_bits else (8, 16, 32, 64)
    if allocated not in readable_bits or channels not in (1, 3):
        what = f"{allocated}-bit pixels" if channels in (1, 3) else f"{channels} samples a pixel"
        kind = exactness.why_not_continuous_tone(header)
        raise Unmodelled(f"{kind}, {what}" if kind else what)
    frames = header.number(tags.NUMBER_OF_FRAMES) or 1
    if frames < 1 or frames % 1:
        raise Unmodelled("a damaged DICOM file: its number of frames is not valid")
    frame_bytes = channels * rows * columns * allocated // 8
    if header.pixel_length != UNDEFINED and header.pixel_length > frames * frame_bytes + 1:
        frames = header.pixel_length // frame_bytes  # some writers leave frames uncounted
    shape = (int(frames), channels, rows, columns)
    check_limits(shape)
    kind = "f" if float_bits else "i" if header.word(tags.PIXEL_REPRESENTATION) else "u"
    return shape, np.dtype(f"{kind}{allocated // 8}")


def _tail(source: Source, header: Header) -> bytes:
    """The start of what follows the pixels. Raises `CutShort` if the file ends within them."""
    if not header.pixel_tag:
        return b""
    if header.past_limit:
        raise Unmodelled(f"a deflated DICOM file of more than {MAX_HEADER_BYTES} bytes")
    size = len(header.data) if header.syntax == DEFLATED else source.size
    if header.pixel_length != UNDEFINED:
        end = header.pixel_start + header.pixel_length
    elif header.syntax == DEFLATED or header.pixel_tag != PIXEL_DATA:
        return b""
    else:
        end = size
        with suppress(Unmodelled):  # if a fragment's length is wrong, the decoder will say so
            end = pixels_end(source, header)
        if not header.read(source, end - 8, 8).startswith(SEQUENCE_DELIMITER[:4]):
            raise CutShort(_CUT_SHORT)
    if end > size:
        raise CutShort(_CUT_SHORT)
    return header.read(source, end, min(size - end, _TAIL_SEARCH_BYTES))


def _is_plain(source: Source, header: Header, pixel_bytes: int) -> bool:
    """Whether the samples lie in the file as an array. If not, a decoder can read them."""
    length, photometric = header.pixel_length, header.text(tags.PHOTOMETRIC)
    if header.syntax not in NATIVE_SYNTAXES and header.syntax not in SYNTAX_BY_UID:
        raise Unmodelled(f"an unsupported transfer syntax ({header.syntax[:64]})")
    if (header.syntax in SYNTAX_BY_UID) != (length == UNDEFINED):
        raise Unmodelled("a damaged DICOM file: its pixels do not match its transfer syntax")
    if length == UNDEFINED:
        return False
    subsampled = photometric.endswith("_422") and length < pixel_bytes
    needed = pixel_bytes * 2 // 3 if subsampled else pixel_bytes
    size = len(header.data) if header.syntax == DEFLATED else source.size
    if length < needed:
        raise CutShort(_CUT_SHORT)
    if size - needed > MAX_HEADER_BYTES:
        raise Unmodelled(f"more than {MAX_HEADER_BYTES} bytes besides its pixels")
    plain = not (subsampled or header.has_swapped_bytes or header.syntax == DEFLATED)
    if not plain and length > needed + 1:
        raise Unmodelled("a damaged DICOM file: it has more pixel data than pixels")
    return plain


def _padding(header: Header, allocated: int, bits: int, signed: bool) -> Padding:
    """The range of values that are declared to be padding.

    PixelRepresentation decides the sign whatever the VR, since scanners write -2000 as US 63536.
    """
    words = [header.word(tags.PADDING_VALUE), header.word(tags.PADDING_RANGE_LIMIT)]
    if words[0] is None:
        return None
    values = []
    for word in (word for word in words if word is not None):
        width = bits if word >> bits == 0 else 16  # the sign may not have been extended
        values.append(word - (1 << width) if signed and word >> (width - 1) else word)
    least = -(1 << (allocated - 1)) if signed else 0
    low, high = max(min(values), least), min(max(values), least + (1 << allocated) - 1)
    return (low, high) if low <= high else None
