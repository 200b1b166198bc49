"""The one table of the compressed transfer syntaxes that tsvq reads.

A frame's own first bytes choose its row, since files often declare the wrong syntax. The lossless
JPEGs and RLE are decoded by our own parsers, and the rest by a library in a worker process.
"""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from tsvq_codec.codestreams.parsing import jpeg_2000, markers
from tsvq_codec.codestreams.parsing.parsed import FrameShape, Parsed
from tsvq_codec.codestreams.recipe import Encoder
from tsvq_codec.errors import FormatError
from tsvq_codec.formats.image import Fidelity

_JPEG_UID = "1.2.840.10008.1.2.4."  # how the UIDs of all kinds of JPEG begin
RLE_UID = "1.2.840.10008.1.2.5"
_END_OF_IMAGE = b"\xff\xd9"
_MOST_THREADS = 8  # of one decoder; their stacks count against its memory

Decoder = Callable[[bytes, FrameShape, int], Parsed]  # the last argument is a number of threads


class Coding(NamedTuple):
    """What the headers of one codestream say."""

    fidelity: Fidelity  # UNCERTAIN if it is reversible, but may have been cut to meet a rate
    rebuildable: bool  # whether it can be made again from its pixels
    comes_as_rgb: bool = False  # whether its decoder converts YCbCr unasked
    sequential_jpeg: bool = False  # whether it can be made again from its DCT coefficients


class Syntax(NamedTuple):
    """A kind of codestream. Its functions raise `FormatError` if one is damaged."""

    name: str
    method: str  # its defined term in LossyImageCompressionMethod
    uids: Mapping[str, Fidelity]  # the transfer syntaxes that hold it, and what each promises
    matches: Callable[[bytes], bool]
    inspect: Callable[[bytes], Coding]  # needs only the start of the codestream
    decode: Decoder | None  # by the library, for what `parse` does not support
    parse: Decoder | None = None  # gives the parameters of `encoder` too, or raises `Unsupported`
    encoder: Encoder | None = None


def syntax_of(stream: bytes) -> Syntax:
    return next(syntax for syntax in SYNTAXES if syntax.matches(stream))


def _is_jpeg(frame_marker: int | None, stream: bytes) -> bool:
    """With no `frame_marker`, any kind of JPEG or JPEG-LS will do."""
    is_jpeg = stream.startswith(markers.START_OF_IMAGE)
    return is_jpeg and frame_marker in (None, _frame_marker(stream))


def _frame_marker(stream: bytes) -> int:
    return markers.frame_header(markers.segments_to_scan(stream, 0)[0])[0]


def _is_jpeg_2000(high_throughput: bool, stream: bytes) -> bool:
    if not stream.startswith((jpeg_2000.START, jpeg_2000.JP2_START)):
        return False
    return jpeg_2000.read_headers(stream).high_throughput == high_throughput


def _inspect_predictive(has_tolerance: bool, stream: bytes) -> Coding:
    """Where a scan's header has the tolerance of JPEG-LS, JPEG Lossless has its predictor."""
    scan_header = markers.segments_to_scan(stream, 0)[0][-1][1]
    tolerance, _, point_transform = scan_header[-3:].rjust(3, b"\0")
    if has_tolerance and tolerance:
        return Coding(Fidelity.LOSSY, rebuildable=False)
    return Coding(Fidelity.LOSSY if point_transform & 15 else Fidelity.FULL, rebuildable=True)


def _inspect_lossy_jpeg(stream: bytes) -> Coding:
    sequential = _frame_marker(stream) in markers.SEQUENTIAL_FRAMES
    return Coding(Fidelity.LOSSY, rebuildable=False, sequential_jpeg=sequential)


def _inspect_jpeg_2000(stream: bytes) -> Coding:
    headers = jpeg_2000.read_headers(stream)
    if headers.subsampled or not headers.reversible:
        return Coding(Fidelity.LOSSY, rebuildable=False, comes_as_rgb=headers.subsampled)
    return Coding(Fidelity.UNCERTAIN, rebuildable=not headers.high_throughput)


def _parse(module: str, stream: bytes, shape: FrameShape, threads: int) -> Parsed:
    """Each parser loads a kernel, so it is imported only when it is needed."""
    parsed: Parsed = import_module(f"tsvq_codec.codestreams.parsing.{module}").parse(stream, shape)
    return parsed


def _parse_jpeg_2000(stream: bytes, shape: FrameShape, threads: int) -> Parsed:
    parameters = jpeg_2000.encoder_parameters(jpeg_2000.read_headers(stream))
    return _decode_jpeg_2000(stream, shape, threads)._replace(parameters=parameters)


def _decode_jpeg_2000(stream: bytes, shape: FrameShape, threads: int) -> Parsed:
    """The values' bit patterns, so that the DICOM header decides whether they have a sign."""
    from tsvq_codec.formats.dicom import plugins

    headers = jpeg_2000.read_headers(stream)
    if headers.shape != shape or headers.precision > 24:
        raise FormatError("a frame does not match the header")
    options = {"numthreads": min(threads, _MOST_THREADS)}
    frame = plugins.decode("jpeg2k_decode", options, jpeg_2000.codestream_in(stream), shape)
    if frame.itemsize > 2 and not -0x8000 <= frame.min() <= frame.max() <= frame.min() + 0xFFFF:
        raise FormatError("a frame does not match the header")
    values = frame.astype(np.uint16)
    values &= (1 << min(headers.precision, 16)) - 1
    return Parsed(values, b"", headers.precision)


def _decode_jpeg(stream: bytes, shape: FrameShape, threads: int) -> Parsed:
    """Colours stay in the space that they were coded in."""
    from tsvq_codec.formats.dicom import plugins

    segments, scan_start = markers.segments_to_scan(stream, 0)
    marker, frame_header = markers.frame_header(segments)
    precision = markers.checked_precision(frame_header, shape)
    if stream.find(_END_OF_IMAGE, scan_start) < 0:  # libjpeg would fill the rest with grey
        raise FormatError("a scan is cut short")
    if marker == markers.JPEG_LS_FRAME:
        frame = plugins.decode("jpegls_decode", {}, stream, shape)
        return Parsed(frame.astype(np.uint16), b"", precision)
    unconverted = {"colorspace": "RGB", "outcolorspace": "RGB"} if shape[2] == 3 else {}
    return Parsed(plugins.decode("jpeg8_decode", unconverted, stream, shape).astype(np.uint16), b"")


JPEG_LOSSLESS = Syntax(
    "JPEG Lossless",
    "ISO_10918_1",
    {_JPEG_UID + "57": Fidelity.FULL, _JPEG_UID + "70": Fidelity.FULL},
    partial(_is_jpeg, markers.LOSSLESS_FRAME),
    partial(_inspect_predictive, False),
    _decode_jpeg,
    partial(_parse, "jpeg_lossless"),
    Encoder.JPEG_LOSSLESS,
)
JPEG_LS = Syntax(
    "JPEG-LS",
    "ISO_14495_1",
    {_JPEG_UID + "80": Fidelity.FULL, _JPEG_UID + "81": Fidelity.UNCERTAIN},
    partial(_is_jpeg, markers.JPEG_LS_FRAME),
    partial(_inspect_predictive, True),
    _decode_jpeg,
    partial(_parse, "jpeg_ls"),
    Encoder.JPEG_LS,
)
LOSSY_JPEG = Syntax(
    "lossy JPEG",
    "ISO_10918_1",
    {_JPEG_UID + "50": Fidelity.LOSSY, _JPEG_UID + "51": Fidelity.LOSSY},
    partial(_is_jpeg, None),
    _inspect_lossy_jpeg,
    _decode_jpeg,
)
JPEG_2000 = Syntax(
    "JPEG 2000",
    "ISO_15444_1",
    {_JPEG_UID + "90": Fidelity.FULL, _JPEG_UID + "91": Fidelity.UNCERTAIN},
    partial(_is_jpeg_2000, False),
    _inspect_jpeg_2000,
    _decode_jpeg_2000,
    _parse_jpeg_2000,
    Encoder.JPEG_2000,
)
HTJ2K = Syntax(
    "HTJ2K",
    "ISO_15444_15",
    {
        _JPEG_UID + "201": Fidelity.FULL,
        _JPEG_UID + "202": Fidelity.FULL,
        _JPEG_UID + "203": Fidelity.UNCERTAIN,
    },
    partial(_is_jpeg_2000, True),
    _inspect_jpeg_2000,
    _decode_jpeg_2000,
)
RLE = Syntax(
    "RLE",
    "",
    {RLE_UID: Fidelity.FULL},
    lambda stream: True,  # it has no signature, and so comes last
    lambda stream: Coding(Fidelity.FULL, rebuildable=True),
    None,
    partial(_parse, "rle"),
    Encoder.RLE,
)
SYNTAXES = (JPEG_LOSSLESS, JPEG_LS, LOSSY_JPEG, JPEG_2000, HTJ2K, RLE)
SYNTAX_BY_UID = {uid: syntax for syntax in SYNTAXES for uid in syntax.uids}
# How a codestream with a signature begins: JPEG or JPEG-LS, JPEG 2000, or a JP2 file.
SIGNATURES = (markers.START_OF_IMAGE + b"\xff", jpeg_2000.START, jpeg_2000.JP2_START)
