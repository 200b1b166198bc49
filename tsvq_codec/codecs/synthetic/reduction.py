"""A reversible change that makes a group easier to code: fewer rows and columns, and no wrap."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.errors import FormatError
from tsvq_codec.vectors.background import Mask, Pixels
from tsvq_codec.wire import Reader, Writer


@dataclass(frozen=True)
class Reduction:
    """An original sample is ``low + (reduced + rotation) % 2**bits``. Reduced ones are unsigned."""

    low: int
    bits: int
    rotation: int
    repeated_rows: Mask  # those that equal the one before, and are left out
    repeated_columns: Mask

    @property
    def reduced_sides(self) -> tuple[int, int]:
        return int((~self.repeated_rows).sum()), int((~self.repeated_columns).sum())

    def apply(self, pixels: Pixels) -> Pixels:
        kept = pixels.compress(~self.repeated_rows, 2).compress(~self.repeated_columns, 3)
        reduced = kept.view(f"u{pixels.itemsize}")
        reduced -= (self.low + self.rotation) % (1 << self.bits)
        reduced &= (1 << self.bits) - 1
        return reduced

    def undo(self, reduced: Pixels, dtype: np.dtype[Any]) -> Pixels:
        values = (reduced + self.rotation) & ((1 << self.bits) - 1)
        values += self.low % (1 << 8 * dtype.itemsize)
        for axis, repeated in ((3, self.repeated_columns), (2, self.repeated_rows)):
            if repeated.any():
                values = values.take(np.cumsum(~repeated) - 1, axis)
        return values.view(dtype)

    def write(self, writer: Writer) -> None:
        writer.signed(self.low)
        writer.unsigned(self.bits, self.rotation)
        for repeated in (self.repeated_rows, self.repeated_columns):
            writer.counted(np.packbits(repeated).tobytes().rstrip(b"\0"))

    @classmethod
    def read(cls, reader: Reader, shape: Shape, dtype: np.dtype[Any]) -> "Reduction":
        limits = np.iinfo(dtype)
        low = reader.signed(limits.min, limits.max)
        bits = reader.unsigned(limits.bits)
        rotation = reader.unsigned((1 << bits) - 1)
        rows = _read_repeats(reader, shape[2])
        return cls(low, bits, rotation, rows, _read_repeats(reader, shape[3]))


def _read_repeats(reader: Reader, count: int) -> Mask:
    size = -(-count // 8)
    packed = bytes(reader.raw(reader.unsigned(size))).ljust(size, b"\0")
    repeated = np.unpackbits(np.frombuffer(packed, np.uint8)).view(bool)
    if repeated[0] or repeated[count:].any():
        raise FormatError("damaged: a row or a column repeats one that does not exist")
    return repeated[:count]
