"""Decodes a lossless JPEG-LS codestream."""

import re
import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codestreams.jpeg_ls import Scan
from tsvq_codec.codestreams.jpeg_ls_kernel import ScanCoder
from tsvq_codec.codestreams.parsing.markers import RESTART_INTERVAL, Frame
from tsvq_codec.codestreams.parsing.parsed import FrameShape, Parsed, Unsupported
from tsvq_codec.codestreams.scans import RESTART_MARKERS
from tsvq_codec.errors import FormatError
from tsvq_codec.wire import Writer

_PRESETS, _APPLICATION_8 = 0xF8, 0xE8
_BY_SAMPLE = 2
_DEFAULT_RESET = 64
_BASIC_THRESHOLDS = (3, 7, 21)  # the defaults for 8 bits
_LARGEST_SCALE = 4095  # the defaults grow with MAXVAL up to this
_FILL = re.compile(rb"\xff*(?=\xff)|")


def parse(stream: bytes, shape: FrameShape) -> Parsed:
    frame, parameters = Frame(stream, shape), Writer()
    presets, restart_rows = (0, 0, 0, 0, 0), 0
    while frame.uncoded:
        for code, content in frame.segments:
            if code == RESTART_INTERVAL:
                restart_rows = int.from_bytes(content[:4])
            elif code == _PRESETS and content[:1] == b"\1" and len(content) >= 11:
                presets = struct.unpack_from(">5H", content, 1)
            elif code == _APPLICATION_8 and content[:4] == b"mrfx" and any(content[4:5]):
                raise Unsupported("a colour transform that is not in the JPEG-LS standard")
        channels, mappings, (near, interleaving), point_transform = frame.start_scan()
        if near or any(mappings):
            raise Unsupported("near-lossless JPEG-LS" if near else "a JPEG-LS mapping table")
        by_sample, rows = interleaving == _BY_SAMPLE, restart_rows if restart_rows < shape[0] else 0
        values = np.empty((*shape[:2], len(channels)), np.uint16)
        for coding in _codings(frame.precision - point_transform, presets):
            scan = Scan(channels, point_transform, by_sample, rows, *coding)
            if (end := _decode(stream, frame.at, scan, values)) is not None:
                break
        else:
            raise FormatError("a scan is damaged or cut short")
        frame.finish_scan(channels, values, point_transform, end)
        scan.write(parameters)
    return Parsed(frame.values, bytes(parameters.data), frame.precision)


def _codings(bits: int, presets: tuple[int, ...]) -> Iterator[tuple[int, tuple[int, ...], int]]:
    """MAXVAL, the thresholds and RESET: the standard's, and then those of known departures."""
    full_range = (1 << bits) - 1
    highest, reset = presets[0] or full_range, presets[4] or _DEFAULT_RESET
    thresholds = _thresholds(highest, min(highest, _LARGEST_SCALE), presets[1:4])
    yield highest, thresholds, reset
    if highest != full_range:  # CharLS may state a MAXVAL, and yet code the full range
        yield full_range, thresholds, reset
    if highest > _LARGEST_SCALE and not all(presets[1:4]):  # Java's JAI scales without a limit
        yield highest, _thresholds(highest, highest, presets[1:4]), reset


def _thresholds(highest: int, scale: int, presets: tuple[int, ...]) -> tuple[int, ...]:
    """Each preset, or the default of T.87 C.2.4.1.1 where that is 0."""
    thresholds = [1]
    for least, basic, preset in zip((2, 3, 4), _BASIC_THRESHOLDS, presets, strict=True):
        if scale >= 128:
            default = (scale + 128) // 256 * (basic - least) + least
        else:
            default = max(least, basic // (256 // (scale + 1)))
        in_order = thresholds[-1] <= default <= highest
        thresholds.append(preset or (default if in_order else thresholds[-1]))
    return tuple(thresholds[1:])


def _decode(stream: bytes, at: int, scan: Scan, values: NDArray[np.uint16]) -> int | None:
    """Fill `values`, and return where the scan ends; None if it is damaged."""
    coder = ScanCoder(scan, values.shape[1])
    for number, interval in enumerate(scan.intervals(values)):
        if number:
            fill = _FILL.match(stream, at)
            if not fill or not stream.startswith(RESTART_MARKERS[(number - 1) % 8], fill.end()):
                return None
            at = fill.end() + 2
        length = coder.decode(memoryview(stream)[at:], interval)
        if length < 0:
            return None
        at += length
    return at
