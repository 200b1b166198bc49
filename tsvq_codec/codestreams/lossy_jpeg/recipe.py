"""All of a JPEG codestream but its coefficients, and how to write the codestream from both."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.coefficients.planes import ZIGZAG, Blocks, PlaneForm
from tsvq_codec.codestreams.lossy_jpeg.huffman_kernel import write_scan
from tsvq_codec.codestreams.scans import RESTART_MARKERS, huffman_codes, read_table
from tsvq_codec.errors import FormatError
from tsvq_codec.limits import MAX_CHANNELS
from tsvq_codec.wire import Reader, Writer

MOST_UNITS = 8192  # along a side of 65,535 pixels
MOST_SAMPLING = 4
MOST_SAMPLES_A_BYTE = 256  # a block takes at least two bits


class Component(NamedTuple):
    """A channel of a scan. Its tables are as DQT and DHT segments hold them."""

    down: int  # blocks in a minimum coded unit
    across: int
    steps: bytes
    dc_table: bytes
    ac_table: bytes


class Scan(NamedTuple):
    rows: int  # of minimum coded units
    columns: int
    restart_units: int  # 0 where there are no restart markers
    components: tuple[Component, ...]

    @property
    def intervals(self) -> int:
        return -(-self.rows * self.columns // self.restart_units) if self.restart_units else 1

    @property
    def forms(self) -> list[PlaneForm]:
        return [
            _form(self.rows * each.down, self.columns * each.across, each.steps)
            for each in self.components
        ]

    @property
    def codes(self) -> list[NDArray[np.uint32]]:
        """Each component's DC codes and then its AC codes."""
        return [huffman_codes(table) for each in self.components for table in each[3:]]

    def write(self, writer: Writer) -> None:
        writer.unsigned(self.rows, self.columns, self.restart_units, len(self.components))
        for each in self.components:
            writer.unsigned(each.down, each.across, len(each.steps) // 64)
            writer.raw(each.steps + each.dc_table + each.ac_table)

    @classmethod
    def read(cls, reader: Reader) -> "Scan":
        rows, columns = reader.unsigned(MOST_UNITS, least=1), reader.unsigned(MOST_UNITS, least=1)
        restart_units, components = reader.unsigned(0xFFFF), []
        for _ in range(reader.unsigned(MAX_CHANNELS, least=1)):
            down, across = reader.unsigned(MOST_SAMPLING, 1), reader.unsigned(MOST_SAMPLING, 1)
            steps = bytes(reader.raw(64 * reader.unsigned(2, least=1)))
            tables = read_table(reader), read_table(reader)
            components.append(Component(down, across, steps, *tables))
        return cls(rows, columns, restart_units, tuple(components))


class Recipe(NamedTuple):
    """A frame without scans is stored: it is its one literal."""

    scans: tuple[Scan, ...]
    paddings: tuple[bytes, ...]  # for each scan and restart interval, the last bits, inverted
    literals: tuple[bytes, ...]  # the bytes before each scan's data, and those after the last

    @property
    def forms(self) -> list[PlaneForm]:
        return [form for scan in self.scans for form in scan.forms]

    def write(self, writer: Writer) -> None:
        writer.unsigned(len(self.scans))
        for literal in self.literals:
            writer.counted(literal)
        for scan, padding in zip(self.scans, self.paddings, strict=True):
            scan.write(writer)
            writer.raw(padding)

    @classmethod
    def read(cls, reader: Reader) -> "Recipe":
        count = reader.unsigned(MAX_CHANNELS)
        literals = tuple(bytes(reader.counted()) for _ in range(count + 1))
        scans, paddings = [], []
        for _ in range(count):
            scans.append(Scan.read(reader))
            paddings.append(bytes(reader.raw(scans[-1].intervals)))
        if sum(len(scan.components) for scan in scans) > MAX_CHANNELS:
            raise FormatError("damaged: a JPEG frame has too many components")
        return cls(tuple(scans), tuple(paddings), literals)

    def codestream(self, planes: Sequence[Blocks], most_bytes: int) -> bytes:
        """The frame, given the coefficients of each of `forms`."""
        parts = [self.literals[0]]
        for scan, padding, after in zip(self.scans, self.paddings, self.literals[1:], strict=True):
            count = len(scan.components)
            for number, data in enumerate(write_scan(scan, planes[:count], padding, most_bytes)):
                parts += data.replace(b"\xff", b"\xff\0"), RESTART_MARKERS[number % 8]
            parts[-1], planes = after, planes[count:]
        return b"".join(parts)


@lru_cache(maxsize=64)
def _form(rows: int, columns: int, table: bytes) -> PlaneForm:
    steps = np.empty(64, int)
    steps[ZIGZAG] = np.frombuffer(table, f">u{len(table) // 64}")
    return PlaneForm(rows, columns, tuple(np.maximum(steps, 1).tolist()))
