"""Takes a sequential Huffman JPEG codestream apart into a recipe and coefficients."""

import re
import struct
from typing import NamedTuple

import numpy as np

from tsvq_codec.codecs.coefficients.planes import Blocks
from tsvq_codec.codestreams.jpeg_lossless import read_table
from tsvq_codec.codestreams.lossy_jpeg.recipe import (
    MOST_SAMPLING,
    RESTART_MARKERS,
    Component,
    Recipe,
    Scan,
)
from tsvq_codec.codestreams.parsing.lossy_jpeg_kernel import read_scan
from tsvq_codec.codestreams.parsing.markers import (
    RESTART_INTERVAL,
    frame_header,
    segments_to_scan,
)
from tsvq_codec.codestreams.parsing.parsed import Unsupported
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.limits import MAX_CHANNELS, MAX_GROUP_SAMPLES
from tsvq_codec.wire import Reader

NOT_REBUILDABLE = (FormatError, LimitError, Unsupported)

_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_HUFFMAN_TABLES, _QUANTIZATION_TABLES = 0xC4, 0xDB
_MARKER = re.compile(rb"\xff(?!\0)")
_MOST_BLOCKS_A_BYTE = 4  # a block has at least two codes


class Header(NamedTuple):
    """What a frame header says."""

    precision: int
    rows: int
    columns: int
    components: list[tuple[int, int, int, int]]  # identifier, sampling down and across, table

    @property
    def samples(self) -> int:
        return self.rows * self.columns * len(self.components)


class ParsedFrame(NamedTuple):
    header: Header
    recipe: Recipe
    planes: list[Blocks]


def read_header(frame: bytes) -> Header:
    """Raises one of `NOT_REBUILDABLE` if the header shows that `parse` would."""
    marker, content = frame_header(segments_to_scan(frame, 0)[0])
    if marker not in _SEQUENTIAL_FRAMES:
        raise Unsupported("JPEG that is progressive, arithmetic-coded or lossless")
    precision, rows, columns, count = struct.unpack_from(">BHHB", content.ljust(6, b"\0"))
    fields = list(zip(content[6::3], content[7::3], content[8::3], strict=False))[:count]
    components = [(name, sampling & 15, sampling >> 4, table) for name, sampling, table in fields]
    if not (rows and columns and 0 < count == len(components) <= MAX_CHANNELS) or not all(
        0 < factor <= MOST_SAMPLING for each in components for factor in each[1:3]
    ):
        raise FormatError("a JPEG frame's header is not valid")
    header = Header(precision, rows, columns, components)
    if header.samples > MAX_GROUP_SAMPLES:
        raise LimitError(f"a JPEG frame of more than {MAX_GROUP_SAMPLES} samples")
    return header


def why_not_rebuildable(frame: bytes, tables: bytes = b"") -> str | None:
    """What the markers up to the first scan have against a frame. Its data may yet be damaged."""
    try:
        _Parser(frame, tables).next_scan(0)
    except NOT_REBUILDABLE as error:
        return str(error)
    return None


def parse(frame: bytes, tables: bytes = b"") -> ParsedFrame:
    """`tables` is a stream of tables only, as TIFF has it. Raises one of `NOT_REBUILDABLE`."""
    parser, end, samples = _Parser(frame, tables), 0, 0
    scans, paddings, literals, planes = [], [], [], []
    while parser.uncoded:
        scan, start = parser.next_scan(end)
        literals.append(frame[end:start])
        scan_samples = sum(form.samples for form in scan.forms)
        samples += scan_samples
        if scan_samples > 64 * _MOST_BLOCKS_A_BYTE * (len(frame) - start):
            raise FormatError("a JPEG frame is too short for its size")
        if samples > MAX_GROUP_SAMPLES:
            raise LimitError(f"a JPEG frame of more than {MAX_GROUP_SAMPLES} samples")
        own = [np.empty((form.rows, form.columns, 64), np.int16) for form in scan.forms]
        padding, end = _read_data(frame, start, scan, own)
        scans.append(scan)
        paddings.append(padding)
        planes += own
    recipe = Recipe(tuple(scans), tuple(paddings), (*literals, frame[end:]))
    return ParsedFrame(parser.header, recipe, planes)


def _read_data(frame: bytes, start: int, scan: Scan, planes: list[Blocks]) -> tuple[bytes, int]:
    """Fill `planes`. Returns the paddings, and where the data ends."""
    intervals, count = [], scan.intervals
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
    return paddings, end - len(unused) - unused.count(0xFF)


class _Parser:
    """Keeps the tables that are in force, from one scan to the next."""

    def __init__(self, frame: bytes, tables: bytes) -> None:
        self.header = read_header(frame)
        self.uncoded = list(self.header.components)
        self._frame = frame
        self._huffman: dict[int, bytes] = {}
        self._steps: dict[int, bytes] = {}
        self._restart_units = 0
        if tables:
            self._take_tables(segments_to_scan(tables + b"\xff\xda\0\2\0", 0)[0])
            self._restart_units = 0  # a new image starts without

    def _take_tables(self, segments: list[tuple[int, bytes]]) -> None:
        for marker, content in segments:
            reader = Reader(content)
            if marker == RESTART_INTERVAL:
                self._restart_units = int.from_bytes(content[:2])
            while marker in (_HUFFMAN_TABLES, _QUANTIZATION_TABLES) and reader.remaining:
                name = reader.raw(1)[0]
                if marker == _HUFFMAN_TABLES:
                    self._huffman[name] = read_table(reader)
                else:
                    self._steps[name & 15] = bytes(reader.raw(128 if name >> 4 else 64))

    def next_scan(self, at: int) -> tuple[Scan, int]:
        """The first scan from `at` on, and where its data starts."""
        segments, start = segments_to_scan(self._frame, at)
        self._take_tables(segments)
        content = segments[-1][1]
        count = content[0] if content else 0
        if not 0 < count <= len(self.uncoded) or len(content) < 1 + 2 * count:
            raise FormatError("a scan's header is not valid")
        components = []
        for name, selectors in struct.iter_unpack("BB", content[1 : 1 + 2 * count]):
            # Some encoders number the components wrongly, so the next in order may have to do.
            found = next((each for each in self.uncoded if each[0] == name), self.uncoded[0])
            self.uncoded.remove(found)
            try:
                tables = self._huffman[selectors >> 4], self._huffman[16 + (selectors & 15)]
                components.append(Component(*found[1:3], self._steps[found[3]], *tables))
            except KeyError:
                raise FormatError("a JPEG frame lacks one of its tables") from None
        rows, columns = self.header.rows, self.header.columns
        if count == 1:  # a scan of one component has units of one block
            rows, columns = rows * components[0].down, columns * components[0].across
            components = [components[0]._replace(down=1, across=1)]
        unit_rows = 8 * max(each[1] for each in self.header.components)
        unit_columns = 8 * max(each[2] for each in self.header.components)
        rows, columns = -(-rows // unit_rows), -(-columns // unit_columns)
        return Scan(rows, columns, self._restart_units, tuple(components)), start
