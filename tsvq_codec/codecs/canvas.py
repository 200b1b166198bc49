"""What a group stores ahead of any codec's bytes: its range, and the pixels that are kept exact.

This is part of the file format, which docs/format/background.md describes.
"""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsvq_codec.entropy.masks import read_masks, write_masks
from tsvq_codec.errors import FormatError
from tsvq_codec.threads import map_parts
from tsvq_codec.vectors import background_kernel
from tsvq_codec.vectors.background import Mask, Padding, Pixels
from tsvq_codec.wire import Reader, Writer

Shape = tuple[int, int, int, int]  # slices, channels, rows, columns
Range = tuple[int, int]  # lowest and highest value

# One field holds the form of the hidden values in its two lowest bits, and two flags above them.
_NO_MASK, _ONE_VALUE, _VALUE_A_PLANE, _VALUE_A_PIXEL = range(4)
_PADDED, _RANGED = 4, 8


@dataclass(frozen=True)
class Canvas:
    """What a decoder knows of a group before its method's bytes."""

    shape: Shape
    dtype: np.dtype[Any]
    low: int  # the range of the pixels that are not hidden
    high: int
    padding: Padding  # given only where it lies inside that range
    hidden: Mask | None  # pixels that are stored here, so that a method need not code them
    hidden_values: tuple[int, ...] | Pixels  # a constant for each plane, or every hidden pixel
    slice_ranges: tuple[Range, ...] = ()  # where slices do not all reach `low` and `high`

    def finish(self, pixels: Pixels, threads: int = 1) -> None:
        """Make a method's output final, in place: in range, off the padding, background exact."""
        if not pixels.flags.c_contiguous:
            raise ValueError("pixels must be contiguous")
        slices, channels = self.shape[:2]
        planes, masks, values = pixels.reshape(slices * channels, -1), None, self.hidden_values
        numbers = np.zeros((len(planes), 3), np.int32)
        ranges = self.slice_ranges or [(self.low, self.high)] * slices
        numbers[:, :2] = np.repeat(ranges, channels, 0)
        if self.hidden is not None and isinstance(values, tuple):
            masks, numbers[:, 2] = self.hidden.reshape(planes.shape).view(np.uint8), values

        def finish_part(part: slice) -> None:
            own_masks = None if masks is None else masks[part]
            background_kernel.finish(
                planes[part], numbers[part], own_masks, *self.padding or (1, 0)
            )

        map_parts(finish_part, *planes.shape, threads)
        if self.hidden is not None and masks is None:
            pixels[self.hidden] = values

    def write(self, writer: Writer) -> None:
        values = self.hidden_values
        if self.hidden is None:
            form = _NO_MASK
        elif isinstance(values, tuple):
            form = _ONE_VALUE if len(set(values)) == 1 else _VALUE_A_PLANE
        else:
            form = _VALUE_A_PIXEL
        writer.signed(self.low, self.high)
        writer.unsigned(
            form + (_PADDED if self.padding else 0) + (_RANGED if self.slice_ranges else 0)
        )
        writer.signed(*self.padding or ())
        for low, high in self.slice_ranges:
            writer.unsigned(low - self.low, self.high - high)
        if self.hidden is None:
            return
        write_masks(writer, self.hidden.reshape(-1, *self.shape[2:]))
        if isinstance(values, tuple):
            writer.signed(*values[: 1 if form == _ONE_VALUE else None])
        else:
            # Low bytes, then high bytes: within a padding range the latter hardly change.
            by_byte = values.astype(self.dtype.newbyteorder("<")).view(np.uint8)
            packer = zlib.compressobj(strategy=zlib.Z_RLE)
            data = packer.compress(by_byte.reshape(len(values), -1).T.tobytes())
            writer.counted(data + packer.flush())

    @classmethod
    def read(cls, reader: Reader, shape: Shape, dtype: np.dtype[Any]) -> "Canvas":
        limits = np.iinfo(dtype)
        low = reader.signed(limits.min, limits.max)
        high = reader.signed(low, limits.max)
        flags = reader.unsigned(2 * _RANGED - 1)
        form, padding = flags % _PADDED, None
        if flags & _PADDED:
            first = reader.signed(low + 1, high - 1)
            padding = first, reader.signed(first, high - 1)
        ranges = []
        for _ in range(shape[0] if flags & _RANGED else 0):
            least = low + reader.unsigned(high - low)
            ranges.append((least, high - reader.unsigned(high - least)))
        if form == _NO_MASK:
            return cls(shape, dtype, low, high, padding, None, (), tuple(ranges))
        planes = shape[0] * shape[1]
        hidden = read_masks(reader, planes, *shape[2:]).reshape(shape)
        values: tuple[int, ...] | Pixels
        if form == _ONE_VALUE:
            values = (reader.signed(limits.min, limits.max),) * planes
        elif form == _VALUE_A_PLANE:
            values = tuple(reader.signed(limits.min, limits.max) for _ in range(planes))
        else:
            values = _inflate(reader.counted(), int(np.count_nonzero(hidden)), dtype)
        return cls(shape, dtype, low, high, padding, hidden, values, tuple(ranges))


def _inflate(data: memoryview, count: int, dtype: np.dtype[Any]) -> Pixels:
    unpacker = zlib.decompressobj()
    try:
        raw = unpacker.decompress(data, count * dtype.itemsize + 1)
    except zlib.error:
        raw = b""
    if len(raw) != count * dtype.itemsize or not unpacker.eof or unpacker.unused_data:
        raise FormatError("damaged: the padding values do not fit their mask")
    by_pixel = np.frombuffer(raw, np.uint8).reshape(dtype.itemsize, count).T.tobytes()
    return np.frombuffer(by_pixel, dtype.newbyteorder("<"))
