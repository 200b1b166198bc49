"""Decodes the DICOM pixels that do not lie in their file as a plain array."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codestreams.parsing import markers
from tsvq_codec.codestreams.parsing.parsed import FrameShape, Parsed, Unsupported
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.formats.dicom import syntaxes, tags
from tsvq_codec.formats.dicom.encapsulated import (
    decoded_as_rgb,
    find_frames,
    first_coding,
    fragments_of,
    undecodable,
)
from tsvq_codec.formats.dicom.header import UNDEFINED, Header, read_header
from tsvq_codec.formats.image import Image, Unmodelled

_SECOND_CODESTREAM = re.compile(rb"\xff\xd9\0?\xff(\xd8\xff|\x4f\xff\x51)")
_JFIF, _ADOBE = 0xE0, 0xEE
_FULL_RANGE_YBR = ("YBR_FULL", "YBR_FULL_422")
# A long loop is read a group at a time, and its fragments should be walked only once.
_remembered_frames = lru_cache(maxsize=8)(find_frames)


def decode_frames(image: Image, first: int, count: int) -> Iterator[bytes]:
    """Each frame's samples, as `image.layout` and `labels.uncompressed_envelope` describe them."""
    header = read_header(image.source)
    photometric = header.text(tags.PHOTOMETRIC)
    if photometric.startswith("YBR_PARTIAL"):
        raise undecodable(f"{photometric[:16]} colour")
    dtype = image.dtype.newbyteorder(">" if image.layout.big_endian else "<")
    bounds = None
    if header.pixel_length == UNDEFINED:
        find = _remembered_frames if image.source.data is None else find_frames
        bounds = find(image.source, header.pixel_start, image.shape[0])
    as_rgb = photometric == "RGB" or decoded_as_rgb(header, first_coding(image.source, header))
    for number in range(first, first + count):
        is_ybr = photometric in _FULL_RANGE_YBR
        if bounds is None:
            samples = _native_frame(image, header, number).view(dtype)
        else:
            stored = image.source.read(bounds[number], bounds[number + 1] - bounds[number])
            stream = b"".join(fragments_of(stored))
            try:
                syntax = syntaxes.syntax_of(stream)
                samples = to_samples(image, _decode(syntax, stream, frame_shape(image)))[0]
                if image.shape[1] == 3 and stream.startswith(markers.START_OF_IMAGE):
                    is_ybr = _jpeg_is_ybr(stream, photometric, as_rgb)
                elif syntax.inspect(stream).comes_as_rgb:
                    is_ybr = False
            except (FormatError, LimitError) as error:
                raise undecodable(error) from None
        if is_ybr and image.shape[1] == 3 and as_rgb:
            samples = _to_rgb(samples)
        yield samples.astype(dtype, copy=False).tobytes()


def to_samples(image: Image, parsed: Parsed) -> tuple[NDArray[Any], int]:
    """Little-endian samples of the image's type, and how many of their low bits the values are.

    A signed value comes as a bit pattern. Its sign is extended, unless the bits above BitsStored
    hold something, such as an overlay or padding.
    """
    allocated, highest = 8 * image.dtype.itemsize, int(parsed.values.max())
    if highest >> allocated:
        raise FormatError("a frame does not match the header")
    samples = parsed.values.astype(f"<u{image.dtype.itemsize}", copy=False)
    samples = samples.view(image.dtype.newbyteorder("<"))
    if image.dtype.kind == "i":
        for bits in sorted({image.layout.bits or allocated, parsed.precision}):
            if bits < allocated and not highest >> bits:
                return samples << (allocated - bits) >> (allocated - bits), bits
    return samples, allocated


def frame_shape(image: Image) -> FrameShape:
    _, channels, rows, columns = image.shape
    return rows, columns, channels


def _decode(syntax: syntaxes.Syntax, stream: bytes, shape: FrameShape) -> Parsed:
    if syntax is not syntaxes.RLE and _SECOND_CODESTREAM.search(stream):
        raise FormatError("there are more frames than the header says")
    if syntax.parse and syntax is not syntaxes.JPEG_2000:  # its parser only asks the library
        with suppress(Unsupported):
            parsed = syntax.parse(stream, shape, 1)
            if parsed.disputed:
                raise Unmodelled("its JPEG predictor overflowed, so readers disagree on its pixels")
            return parsed
    assert syntax.decode
    return syntax.decode(stream, shape, 1)


def _jpeg_is_ybr(stream: bytes, photometric: str, as_rgb: bool) -> bool:
    """Whether a colour JPEG holds YCbCr. Raises `Unmodelled` where readers would disagree."""
    segments = markers.segments_to_scan(stream, 0)[0]
    kind, frame = markers.frame_header(segments)
    labelled_ybr, named_rgb = photometric.startswith("YBR"), frame[6::3].upper() == b"RGB"
    adobe = next((s[11] for code, s in segments if code == _ADOBE and len(s) >= 12), None)
    jfif = any(code == _JFIF and content.startswith(b"JFIF") for code, content in segments)
    if kind in (markers.LOSSLESS_FRAME, markers.JPEG_LS_FRAME):
        # The header decides, as in DCMTK, since a rebuilt file's samples are read by it alone.
        is_ybr = photometric in _FULL_RANGE_YBR
        certain = not is_ybr if named_rgb else labelled_ybr or not jfif
    elif named_rgb:
        is_ybr, certain = False, photometric != "YBR_FULL" or as_rgb
    elif jfif or labelled_ybr:
        is_ybr, certain = True, jfif or adobe != 0
    else:
        is_ybr, certain = False, not adobe and len(set(frame[7::3])) == 1
    if not certain:
        raise Unmodelled("its codestream and its header disagree on its colours")
    return is_ybr


def _to_rgb(samples: NDArray[Any]) -> NDArray[Any]:
    from pydicom.pixels.processing import convert_color_space

    if samples.dtype != np.uint8:
        raise undecodable("YCbCr of more than 8 bits")
    return convert_color_space(samples.copy(), "YBR_FULL", "RGB")


def _native_frame(image: Image, header: Header, number: int) -> NDArray[np.uint8]:
    """A frame that is deflated, in swapped words or subsampled, as rows x columns x bytes."""
    rows, columns, channels = frame_shape(image)
    start, size = header.pixel_start, image.frame_bytes
    subsampled = header.pixel_length < image.shape[0] * size
    if subsampled:
        size = size * 2 // 3
    first, end = number * size, (number + 1) * size
    left, right = first - first % 2, min(end + end % 2, header.pixel_length)  # whole words
    data = header.read(image.source, start + left, right - left)
    raw = np.frombuffer(data.ljust(end + end % 2 - left, b"\0"), np.uint8)
    if header.has_swapped_bytes:
        raw = raw.view(np.uint16).byteswap().view(np.uint8)
    words = raw[first - left : end - left].view(f"u{image.dtype.itemsize}")
    if subsampled:
        if channels != 3 or rows * columns % 2:
            raise undecodable("a frame does not match the header")
        words = words.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]]  # two pixels share their chroma
    elif header.word(tags.PLANAR_CONFIGURATION) == 1:
        words = words.reshape(channels, -1).T
    return np.ascontiguousarray(words).view(np.uint8).reshape(rows, columns, -1)
