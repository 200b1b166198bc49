"""Decodes the DICOM pixels that do not lie in their file as a plain array.

A codestream's own first bytes decide how it is read, since transfer syntaxes are often wrong.
The lossless JPEGs and RLE are decoded here, and the rest by a library in a worker process.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codestreams.parsing import jpeg_2000, markers
from tsvq_codec.codestreams.parsing.parsed import FrameShape, Parsed, Unsupported
from tsvq_codec.codestreams.recipe import Encoder
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.encapsulated import find_frames, fragments_of, undecodable
from tsvq_codec.formats.dicom.header import PIXEL_DATA, UNDEFINED, Header, read_header
from tsvq_codec.formats.dicom.labels import decoded_as_rgb
from tsvq_codec.formats.image import Image, Unmodelled
from tsvq_codec.storage.source import Source

_END_OF_IMAGE = b"\xff\xd9"
_SECOND_CODESTREAM = re.compile(rb"\xff\xd9\0?\xff(\xd8\xff|\x4f\xff\x51)")
_MOST_THREADS = 8  # of one decoder; their stacks count against its memory
_JFIF, _ADOBE = 0xE0, 0xEE
_FULL_RANGE_YBR = ("YBR_FULL", "YBR_FULL_422")


def decode_frames(image: Image, first: int, count: int) -> Iterator[bytes]:
    """Each frame's samples, as `image.layout` and `labels.uncompressed_envelope` describe them."""
    header = read_header(image.source)
    photometric = header.text(tags.PHOTOMETRIC)
    if photometric.startswith("YBR_PARTIAL"):
        raise undecodable(f"{photometric[:16]} colour")
    dtype = image.dtype.newbyteorder(">" if image.layout.big_endian else "<")
    bounds = _bounds(image, header) if header.pixel_length == UNDEFINED else None
    for number in range(first, first + count):
        is_ybr = photometric in _FULL_RANGE_YBR
        if bounds is None:
            samples = _native_frame(image, header, number).view(dtype)
        else:
            stored = image.source.read(bounds[number], bounds[number + 1] - bounds[number])
            stream = b"".join(fragments_of(stored))
            try:
                samples = _decode(image, stream)
                if image.shape[1] == 3 and stream.startswith(markers.START_OF_IMAGE):
                    is_ybr = _jpeg_is_ybr(stream, header)
            except (FormatError, LimitError) as error:
                raise undecodable(error) from None
        if is_ybr and image.shape[1] == 3 and (photometric == "RGB" or decoded_as_rgb(header)):
            samples = _to_rgb(samples)
        yield samples.astype(dtype, copy=False).tobytes()


def parse_frame(image: Image, stream: bytes, threads: int = 1) -> tuple[Encoder, Parsed]:
    """A frame's values, and how to encode them again. Raises `Unsupported` or `FormatError`."""
    shape = _frame_shape(image)
    if stream.startswith((jpeg_2000.START, jpeg_2000.JP2_START)):
        codestream = jpeg_2000.codestream_in(stream)
        headers = jpeg_2000.read_headers(codestream)
        parameters = jpeg_2000.encoder_parameters(headers)
        values = _decode_jpeg_2000(codestream, headers, shape, threads)
        return Encoder.JPEG_2000, Parsed(values, parameters, headers.precision)
    if not stream.startswith(markers.START_OF_IMAGE):
        from tsvq_codec.codestreams.parsing import rle

        return Encoder.RLE, rle.parse(stream, shape)
    kind = markers.frame_header(markers.segments_to_scan(stream, 0)[0])[0]
    if kind == markers.LOSSLESS_FRAME:
        from tsvq_codec.codestreams.parsing import jpeg_lossless

        return Encoder.JPEG_LOSSLESS, jpeg_lossless.parse(stream, shape)
    if kind == markers.JPEG_LS_FRAME:
        from tsvq_codec.codestreams.parsing import jpeg_ls

        return Encoder.JPEG_LS, jpeg_ls.parse(stream, shape)
    raise Unsupported("lossy JPEG")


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


def _frame_shape(image: Image) -> FrameShape:
    _, channels, rows, columns = image.shape
    return rows, columns, channels


def _bounds(image: Image, header: Header) -> list[int]:
    """A long loop is read a group at a time, so a file's fragments are walked only once."""
    arguments = image.source, header.elements[PIXEL_DATA][1], image.shape[0]
    return (find_frames if image.source.data is not None else _remembered_bounds)(*arguments)


@lru_cache(maxsize=8)
def _remembered_bounds(source: Source, start: int, frames: int) -> list[int]:
    return find_frames(source, start, frames)


def _decode(image: Image, stream: bytes) -> NDArray[Any]:
    shape = _frame_shape(image)
    is_jpeg_2000 = stream.startswith((jpeg_2000.START, jpeg_2000.JP2_START))
    if (is_jpeg_2000 or stream.startswith(markers.START_OF_IMAGE)) and _SECOND_CODESTREAM.search(
        stream
    ):
        raise FormatError("there are more frames than the header says")
    if is_jpeg_2000:
        codestream = jpeg_2000.codestream_in(stream)
        headers = jpeg_2000.read_headers(codestream)
        values = _decode_jpeg_2000(codestream, headers, shape, threads=1)
        return to_samples(image, Parsed(values, b"", headers.precision))[0]
    with suppress(Unsupported):
        parsed = parse_frame(image, stream)[1]
        if parsed.disputed:
            raise Unmodelled("its JPEG predictor overflowed, so readers disagree on its pixels")
        return to_samples(image, parsed)[0]
    return to_samples(image, _decode_jpeg(stream, shape))[0]


def _decode_jpeg_2000(
    codestream: bytes, headers: jpeg_2000.Headers, shape: FrameShape, threads: int
) -> NDArray[np.uint16]:
    """The values' bit patterns, so that the DICOM header decides whether they have a sign."""
    from tsvq_codec.formats.dicom import plugins

    if headers.shape != shape or headers.precision > 24:
        raise FormatError("a frame does not match the header")
    frame = plugins.decode(
        "jpeg2k_decode", {"numthreads": min(threads, _MOST_THREADS)}, codestream, shape
    )
    if frame.itemsize > 2 and not -0x8000 <= frame.min() <= frame.max() <= frame.min() + 0xFFFF:
        raise FormatError("a frame does not match the header")
    values = frame.astype(np.uint16)
    values &= (1 << min(headers.precision, 16)) - 1
    return values


def _decode_jpeg(stream: bytes, shape: FrameShape) -> Parsed:
    """Lossy JPEG, and the rare kinds of JPEG-LS. Colours stay in the space they were coded in."""
    from tsvq_codec.formats.dicom import plugins

    segments, scan_start = markers.segments_to_scan(stream, 0)
    kind, frame_header = markers.frame_header(segments)
    precision = markers.checked_precision(frame_header, shape)
    if stream.find(_END_OF_IMAGE, scan_start) < 0:  # libjpeg would fill the rest with grey
        raise FormatError("a scan is cut short")
    if kind == markers.JPEG_LS_FRAME:
        frame = plugins.decode("jpegls_decode", {}, stream, shape)
        if segments[-1][1][0] < shape[2]:  # a scan for each channel gives a plane for each
            frame = frame.reshape(shape[2], *shape[:2]).transpose(1, 2, 0)
        return Parsed(frame.astype(np.uint16), b"", precision)
    unconverted = {"colorspace": "RGB", "outcolorspace": "RGB"} if shape[2] == 3 else {}
    return Parsed(plugins.decode("jpeg8_decode", unconverted, stream, shape).astype(np.uint16), b"")


def _jpeg_is_ybr(stream: bytes, header: Header) -> bool:
    """Whether a colour JPEG holds YCbCr. Raises `Unmodelled` where readers would disagree."""
    segments = markers.segments_to_scan(stream, 0)[0]
    kind, frame = markers.frame_header(segments)
    photometric = header.text(tags.PHOTOMETRIC)
    labelled_ybr = photometric.startswith("YBR")
    adobe = next((s[11] for code, s in segments if code == _ADOBE and len(s) >= 12), None)
    jfif = any(code == _JFIF and content.startswith(b"JFIF") for code, content in segments)
    lossy = kind not in (markers.LOSSLESS_FRAME, markers.JPEG_LS_FRAME)
    if frame[6::3].upper() == b"RGB":
        is_ybr, certain = False, photometric != "YBR_FULL" or decoded_as_rgb(header)
    elif jfif:
        is_ybr, certain = True, labelled_ybr or lossy
    elif labelled_ybr:
        is_ybr, certain = True, not lossy or adobe != 0
    else:
        is_ybr, certain = False, not lossy or (not adobe and len(set(frame[7::3])) == 1)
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
    rows, columns, channels = _frame_shape(image)
    start, size = header.elements[PIXEL_DATA][1], image.frame_bytes
    subsampled = header.pixel_length < image.shape[0] * size
    if subsampled:
        size = size * 2 // 3
    first, end = number * size, (number + 1) * size
    left, right = first - first % 2, min(end + end % 2, header.pixel_length)  # whole words
    data = header.data[start + left : start + right]  # all of it, if the file is deflated
    if len(data) < right - left:
        data = image.source.read(start + left, right - left)
    raw = np.frombuffer(data.ljust(end + end % 2 - left, b"\0"), np.uint8)
    if (
        header.order == ">"
        and image.dtype.itemsize == 1
        and header.data[start - 8 : start - 6] == b"OW"
    ):
        raw = raw.view(np.uint16).byteswap().view(np.uint8)
    words = raw[first - left : end - left].view(f"u{image.dtype.itemsize}")
    if subsampled:
        if channels != 3 or rows * columns % 2:
            raise undecodable("a frame does not match the header")
        words = words.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]]  # two pixels share their chroma
    elif header.word(tags.PLANAR_CONFIGURATION) == 1:
        words = words.reshape(channels, -1).T
    return np.ascontiguousarray(words).view(np.uint8).reshape(rows, columns, -1)
