"""Takes a sequential Huffman JPEG codestream apart into a recipe and coefficients."""

import re
import struct
from typing import NamedTuple

import numpy as np

from tsvq_codec.codecs.coefficients.planes import Blocks
from tsvq_codec.codestreams.lossy_jpeg.recipe import (
    MOST_SAMPLES_A_BYTE,
    MOST_SAMPLING,
    Component,
    Recipe,
    Scan,
)
from tsvq_codec.codestreams.parsing import markers
from tsvq_codec.codestreams.parsing.lossy_jpeg_kernel import read_scan
from tsvq_codec.codestreams.scans import RESTART_MARKERS
from tsvq_codec.errors import FormatError
from tsvq_codec.limits import MAX_CHANNELS, MAX_GROUP_SAMPLES
from tsvq_codec.wire import Reader

_QUANTIZATION_TABLES = 0xDB
_MARKER = re.compile(rb"\xff(?!\0)")
_EMPTY_SCAN = b"\xff\xda\0\2\0"


class ParsedFrame(NamedTuple):
    recipe: Recipe
    planes: list[Blocks]
    pixels: int = 0
    pixel_bytes: int = 0  # that they would take without compression


class Parser:
    """Reads a frame's headers up to its first scan, and then perhaps the rest.

    `tables` is a stream of tables only, as TIFF has it. Both steps raise FormatError with the
    reason why the frame cannot be rebuilt.
    """

    def __init__(self, frame: bytes, tables: bytes = b"") -> None:
        self._frame = frame
        self._huffman: dict[int, bytes] = {}
        self._steps: dict[int, bytes] = {}
        if tables:
            self._take_tables(markers.segments_to_scan(tables + _EMPTY_SCAN, 0)[0])
        self._restart_units = 0  # each image starts without
        segments, self._start = markers.segments_to_scan(frame, 0)
        marker, header = markers.frame_header(segments)
        if marker not in markers.SEQUENTIAL_FRAMES:
            raise FormatError("JPEG that is progressive, arithmetic-coded or lossless")
        fields = struct.unpack_from(">BHHB", header.ljust(6, b"\0"))
        self._precision, self._rows, self._columns, count = fields
        self.samples: int = self._rows * self._columns * count
        # Each component's sampling down and across, and its table of steps.
        pairs = zip(header[7::3], header[8::3][:count], strict=False)
        self._channels = [(both & 15, both >> 4, table) for both, table in pairs]
        self._uncoded = dict(enumerate(header[6::3][:count]))
        factors = [factor for each in self._channels for factor in each[:2]]
        are_valid = all(0 < factor <= MOST_SAMPLING for factor in factors)
        if not (self.samples and count == len(self._channels) <= MAX_CHANNELS and are_valid):
            raise FormatError("a JPEG frame's header is not valid")
        self._unit_rows, self._unit_columns = 8 * max(factors[::2]), 8 * max(factors[1::2])
        self._coefficients = 0
        self._first_scan = self._scan(segments)

    def parse(self) -> ParsedFrame:
        scan, end = self._first_scan, 0
        scans, paddings, literals, planes = [], [], [], []
        while True:
            literals.append(self._frame[end : self._start])
            own, padding, end = _read_data(self._frame, self._start, scan)
            scans.append(scan)
            paddings.append(padding)
            planes += own
            if not self._uncoded:
                break
            segments, self._start = markers.segments_to_scan(self._frame, end)
            scan = self._scan(segments)
        recipe = Recipe(tuple(scans), tuple(paddings), (*literals, self._frame[end:]))
        sample_bytes = 1 if self._precision <= 8 else 2
        return ParsedFrame(recipe, planes, self._rows * self._columns, self.samples * sample_bytes)

    def _take_tables(self, segments: list[tuple[int, bytes]]) -> None:
        for marker, content in segments:
            if marker == markers.RESTART_INTERVAL:
                self._restart_units = int.from_bytes(content[:2])
            elif marker == markers.HUFFMAN_TABLES:
                self._huffman |= markers.huffman_tables(content)
            elif marker == _QUANTIZATION_TABLES:
                reader = Reader(content)
                while reader.remaining:
                    name = reader.raw(1)[0]
                    self._steps[name & 15] = bytes(reader.raw(128 if name >> 4 else 64))

    def _scan(self, segments: list[tuple[int, bytes]]) -> Scan:
        """The scan whose header is the last of the segments."""
        self._take_tables(segments)
        channels, all_selectors = markers.scan_channels(segments[-1][1], self._uncoded)
        components = []
        for channel, selectors in zip(channels, all_selectors, strict=True):
            down, across, steps = self._channels[channel]
            try:
                tables = self._huffman[selectors >> 4], self._huffman[16 + (selectors & 15)]
                components.append(Component(down, across, self._steps[steps], *tables))
            except KeyError:
                raise FormatError("a JPEG frame lacks one of its tables") from None
        rows, columns = self._rows, self._columns
        if len(channels) == 1:  # a scan of one component has units of one block
            rows, columns = rows * components[0].down, columns * components[0].across
            components = [components[0]._replace(down=1, across=1)]
        rows, columns = -(-rows // self._unit_rows), -(-columns // self._unit_columns)
        scan = Scan(rows, columns, self._restart_units, tuple(components))
        self._coefficients += sum(form.samples for form in scan.forms)
        if self._coefficients > MAX_GROUP_SAMPLES:
            raise FormatError(f"a JPEG frame of more than {MAX_GROUP_SAMPLES} samples")
        return scan


def parse_after(frame: bytes, tables: bytes, before: ParsedFrame | None) -> ParsedFrame:
    """Most frames have just the headers of the one before, which then need not be read again."""
    if not (
        before and len(before.recipe.scans) == 1 and frame.startswith(before.recipe.literals[0])
    ):
        return Parser(frame, tables).parse()
    scans, _, (headers, _) = before.recipe
    planes, paddings, end = _read_data(frame, len(headers), scans[0])
    return before._replace(recipe=Recipe(scans, (paddings,), (headers, frame[end:])), planes=planes)


def _read_data(frame: bytes, start: int, scan: Scan) -> tuple[list[Blocks], bytes, int]:
    """A scan's planes, its paddings, and where its data ends."""
    forms, intervals, count = scan.forms, [], scan.intervals
    if sum(form.samples for form in forms) > MOST_SAMPLES_A_BYTE * (len(frame) - start):
        raise FormatError("a JPEG frame is too short for its size")
    planes = [np.empty((form.rows, form.columns, 64), np.int16) for form in forms]
    while True:
        marker = _MARKER.search(frame, start)
        end = marker.start() if marker else len(frame)
        intervals.append(frame[start:end].replace(b"\xff\0", b"\xff"))
        restart = RESTART_MARKERS[(len(intervals) - 1) % 8]
        if len(intervals) == count or not frame.startswith(restart, end):
            break
        start = end + len(restart)
    if len(intervals) < count or not (found := read_scan(scan, intervals, planes)):
        raise FormatError("a JPEG frame's data is damaged, or not as encoders write it")
    paddings, used_bytes = found
    unused = intervals[-1][used_bytes:]
    return planes, paddings, end - len(unused) - unused.count(0xFF)
