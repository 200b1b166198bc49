"""The fields at the start of a coded group: what it holds, how, and with what error."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsvq_codec import limits
from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.codecs.method import LOSSY_CODECS, Method
from tsvq_codec.codecs.quality import Quality
from tsvq_codec.errors import FormatError, LimitError, NewerFormatError
from tsvq_codec.models.model import ID_BYTES
from tsvq_codec.wire import Reader, Writer

# Their order is part of the file format. The codecs take the first four, and the rest are "wide".
DTYPES = tuple(map(np.dtype, ("u1", "i1", "u2", "i2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")))
_INEXACT = 32  # in a group's kind, between the low and the high bits of its type


def is_wide(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.itemsize > 2


def check_shape(shape: Shape) -> None:
    slices, channels, rows, columns = shape
    if (
        slices > limits.MAX_GROUP_SLICES
        or channels > limits.MAX_CHANNELS
        or max(rows, columns) > limits.MAX_SIDE
        or math.prod(shape) > limits.MAX_GROUP_SAMPLES
    ):
        raise LimitError(
            f"{slices} x {rows} x {columns} pixels of {channels} channels are past the limit"
            f" ({limits.MAX_GROUP_SAMPLES} samples, {limits.MAX_SIDE} a side)"
        )


@dataclass(frozen=True)
class GroupHeader:
    method: Method
    shape: Shape
    dtype: np.dtype[Any]
    model_id: str | None = None  # None for the methods that need no model
    errors: tuple[tuple[int, int, int], ...] = ()  # as `SliceErrors.by_slice` gives them
    peak: int = 0

    @property
    def quantized(self) -> bool:
        """Whether a lossy codec coded the group, so that `model_id` names a lossy model."""
        return self.method in LOSSY_CODECS

    @property
    def mode(self) -> str:
        if not self.errors:
            return "lossless"
        return "lossy" if self.quantized else "bounded"

    @property
    def slice_qualities(self) -> list[Quality]:
        """The error that the encoder measured in each slice; empty for a lossless group."""
        return [Quality(*numbers, self.peak) for numbers in self.errors]

    def to_bytes(self) -> bytes:
        writer = Writer()
        self.write(writer)
        return bytes(writer.data)

    def write(self, writer: Writer) -> None:
        slices, channels, rows, columns = self.shape
        high, low = divmod(DTYPES.index(self.dtype), 4)
        writer.unsigned(self.method + 8 * low + _INEXACT * bool(self.errors) + 64 * high)
        writer.unsigned((slices - 1) | ((channels - 1) << 4), rows, columns)
        writer.raw(bytes.fromhex(self.model_id or ""))
        if self.errors:
            writer.unsigned(self.peak)
        for squared, samples, largest in self.errors:
            writer.unsigned(squared, channels * rows * columns - samples, largest)

    @classmethod
    def read(cls, reader: Reader) -> "GroupHeader":
        kind, counts = reader.unsigned(), reader.unsigned(63)
        if kind % 8 > max(Method):
            raise NewerFormatError(f"coding method {kind % 8} needs a newer tsvq")
        method, type_number = Method(kind % 8), kind // 8 % 4 + 4 * (kind // 64)
        if type_number >= len(DTYPES):
            raise NewerFormatError(f"a group of kind {kind} needs a newer tsvq")
        dtype = DTYPES[type_number]
        if is_wide(dtype) and (
            kind & _INEXACT or method not in (Method.COMPRESSED, Method.PALETTE)
        ):
            raise FormatError("damaged: a group's method does not suit its type")
        rows, columns = reader.unsigned(least=1), reader.unsigned(least=1)
        shape = counts % 16 + 1, counts // 16 + 1, rows, columns
        check_shape(shape)
        model_id = (
            reader.raw(ID_BYTES).hex() if method in (Method.LOSSLESS, *LOSSY_CODECS) else None
        )
        peak, errors, size = 0, [], math.prod(shape[1:])
        if kind & _INEXACT:
            peak = reader.unsigned(65535)
            for _ in range(shape[0]):
                squared, samples = reader.unsigned(), size - reader.unsigned(size)
                errors.append((squared, samples, reader.unsigned(65535)))
        return cls(method, shape, dtype, model_id, tuple(errors), peak)
