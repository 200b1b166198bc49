"""JPEG Lossless (ITU-T T.81, process 14); see docs/format/jpeg-lossless.md."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codestreams.jpeg_lossless_kernel import encode_scan
from tsvq_codec.codestreams.scans import huffman_codes, read_channels, read_table, scan_values
from tsvq_codec.wire import Bytes, Reader, Writer

CATEGORIES = 17  # a difference has from 0 to 16 bits


class Signed(IntEnum):
    """What an encoder took for signed numbers, where the standard has unsigned ones."""

    NOTHING = 0
    WORDS = 1  # as in early DCMTK
    BYTES = 2  # as in some ultrasound scanners, whose differences then rely on the modulus
    BYTES_AND_START = 3  # also the first prediction, which is then -128

    @property
    def sign_bit(self) -> int:
        """Flipping it gives signed values the order and the distances of unsigned ones."""
        return (0, 0x8000, 0x80, 0x80)[self]


class Habits(NamedTuple):
    """Where some encoders depart from the standard, which the defaults follow."""

    padding_bit: int = 1
    difference_bits: int = 16  # differences are taken modulo two to this power
    wide: bool = False  # whether category 16 is followed by extra bits, as in Cornell's encoder
    signed: Signed = Signed.NOTHING


class Scan(NamedTuple):
    channels: tuple[int, ...]
    precision: int
    point_transform: int
    predictor: int
    restart_rows: int  # 0 where there are no restart markers
    habits: Habits
    tables: tuple[bytes, ...]  # for each channel, as a DHT segment holds it

    def write(self, writer: Writer) -> None:
        writer.counted(bytes(self.channels))
        writer.unsigned(self.precision, self.point_transform, self.predictor, self.restart_rows)
        writer.unsigned(*self.habits)
        writer.raw(b"".join(self.tables))

    @classmethod
    def read(cls, reader: Reader, uncoded: set[int]) -> "Scan":
        channels = read_channels(reader, uncoded)
        precision = reader.unsigned(16, least=1)
        point_transform, predictor = reader.unsigned(precision - 1), reader.unsigned(7, least=1)
        restart_rows = reader.unsigned(0xFFFF)
        padding_bit, difference_bits = reader.unsigned(1), reader.unsigned(17, least=1)
        wide, signed = bool(reader.unsigned(1)), Signed(reader.unsigned(max(Signed)))
        habits = Habits(padding_bit, difference_bits, wide, signed)
        tables = tuple(read_table(reader) for _ in channels)
        return cls(channels, precision, point_transform, predictor, restart_rows, habits, tables)

    @property
    def first_prediction(self) -> int:
        middle = 1 << (self.precision - self.point_transform - 1)
        signed = self.habits.signed
        return middle + signed.sign_bit if signed == Signed.BYTES else middle ^ signed.sign_bit


@lru_cache(maxsize=64)
def category_codes(tables: tuple[bytes, ...]) -> NDArray[np.uint32]:
    """For each table and category, the code and its length. Both are 0 if it has no code."""
    packed = np.array([huffman_codes(table)[:CATEGORIES] for table in tables])
    return np.stack([packed >> 8, packed & 0xFF], axis=-1)


def encode(parameters: Reader, values: NDArray[np.uint16], threads: int) -> Bytes:
    """The entropy-coded data of each scan, with its restart markers."""
    uncoded, parts = set(range(values.shape[2])), []
    while uncoded:
        scan = Scan.read(parameters, uncoded)
        part = scan_values(values, scan.channels, scan.point_transform)
        if scan.habits.signed:
            part = part ^ np.uint16(scan.habits.signed.sign_bit)
        parts.append(encode_scan(part, category_codes(scan.tables), scan).data)
    return b"".join(parts)
