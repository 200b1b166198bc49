"""What every method shares: the background that is kept exact, the range, and the error."""

import zlib
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.entropy.masks import read_masks, write_masks
from tsvq_codec.errors import FormatError
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors import background_kernel
from tsvq_codec.vectors.background import (
    Mask,
    Padding,
    Pixels,
    extent,
    find_background,
    find_flat_area,
)
from tsvq_codec.wire import Reader, Writer

Shape = tuple[int, int, int, int]  # slices, channels, rows, columns
Range = tuple[int, int]
Mode = Literal["lossy", "bounded", "lossless"]

_PADDED, _RANGED = 4, 8  # flags beside the form of the hidden values:
_NO_MASK, _ONE_VALUE, _VALUE_A_PLANE, _VALUE_A_PIXEL = range(4)

# A transform codes a constant almost for nothing, so there a mask pays only by sparing it a step
# of this share of the range.
_LOSSY_STEP = 1 / 16
_THREAD_WORTHY = 1 << 17  # samples in a slice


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

    def finish(self, pixels: Pixels) -> None:
        """Make a method's output final, in place: in range, off the padding, background exact."""
        if not pixels.flags.c_contiguous:
            raise ValueError("pixels must be contiguous")
        ranges = self.slice_ranges or ((self.low, self.high),)
        for part, ends in zip(pixels.reshape(len(ranges), -1), ranges, strict=True):
            background_kernel.finish(part, *ends, *self.padding or (1, 0))
        if self.hidden is None:
            return
        if not isinstance(self.hidden_values, tuple):
            pixels[self.hidden] = self.hidden_values
            return
        planes = pixels.reshape(len(self.hidden_values), -1)
        masks = self.hidden.reshape(planes.shape).view(np.uint8)
        for plane, mask, value in zip(planes, masks, self.hidden_values, strict=True):
            background_kernel.paint(plane, mask, value)

    def write(self, writer: Writer) -> None:
        values = self.hidden_values
        if self.hidden is None:
            form = _NO_MASK
        elif isinstance(values, tuple):
            form = _ONE_VALUE if len(set(values)) == 1 else _VALUE_A_PLANE
        else:
            form = _VALUE_A_PIXEL
        writer.signed(self.low, self.high)
        writer.unsigned(form + _PADDED * bool(self.padding) + _RANGED * bool(self.slice_ranges))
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


@dataclass(frozen=True)
class SliceErrors:
    """Each slice's error, over the samples that are not background."""

    squared: NDArray[np.int64]
    samples: NDArray[np.int64]
    largest: NDArray[np.int64]

    @property
    def worst_mean_squared(self) -> float:
        return float((self.squared / np.maximum(self.samples, 1)).max())


@dataclass(frozen=True)
class GroupInput:
    """A group as the encoder sees it. `pixels` is C-contiguous and in native byte order."""

    pixels: Pixels
    canvas: Canvas
    background: Mask | None  # left out of peak and error; always hidden too
    value_range: Range | None  # outside the background; None if there is nothing else

    @classmethod
    def of(
        cls, pixels: Pixels, padding: Padding, mode: Mode = "lossy", threads: int = 1
    ) -> "GroupInput":
        """Choose what to hide. A "lossless" group has no background, and must be coded exactly."""
        padding = None if mode == "lossless" else padding
        slices = [pixels[index : index + 1] for index in range(len(pixels))]
        threads = threads if pixels[0].size >= _THREAD_WORTHY else 1
        surveys = thread_map(lambda one: _Survey.of(one, padding, mode), slices, threads)
        hidden = background = _stack([each.background for each in surveys])
        if any(each.hidden is not each.background for each in surveys):
            hidden = _stack([each.hidden for each in surveys])
        low, high = _union([each.shown_range for each in surveys]) or (0, 0)
        ranges = tuple(each.shown_range or (low, high) for each in surveys)
        if mode == "lossless" or set(ranges) == {(low, high)}:
            ranges = ()
        inner = padding if padding and low < padding[0] <= padding[1] < high else None
        hidden_ranges = [ends for each in surveys for ends in each.hidden_ranges]
        values = () if hidden is None else _hidden_values(pixels, hidden, hidden_ranges)
        canvas = Canvas(pixels.shape, pixels.dtype, low, high, inner, hidden, values, ranges)
        return cls(pixels, canvas, background, _union([each.value_range for each in surveys]))

    def errors(self, decoded: Pixels) -> SliceErrors:
        """The error of finished pixels."""
        pairs = zip(self.pixels, decoded, strict=True)
        squared, largest = np.array(
            [background_kernel.error(a.reshape(-1), b.reshape(-1)) for a, b in pairs]
        ).T
        samples = np.full(len(decoded), self.pixels[0].size)
        if self.background is not None:
            samples -= [np.count_nonzero(mask) for mask in self.background]
        return SliceErrors(squared, samples, largest)


@dataclass(frozen=True)
class _Survey:
    """One slice's part of a group."""

    background: Mask | None
    hidden: Mask | None  # the background or, where there is none, a flat area
    value_range: Range | None
    shown_range: Range | None
    hidden_ranges: list[Range | None]  # of each channel

    @classmethod
    def of(cls, one: Pixels, padding: Padding, mode: Mode) -> "_Survey":
        hidden = background = None if mode == "lossless" else find_background(one, padding)
        shown_range = value_range = extent(one, background)
        if background is None and value_range:
            least_step = (value_range[1] - value_range[0]) * _LOSSY_STEP * (mode == "lossy")
            if (area := find_flat_area(one[0], least_step)) is not None:
                hidden = area[None, None]
                if one.shape[1] > 1:
                    hidden = hidden.repeat(one.shape[1], axis=1)
                shown_range = extent(one, hidden)
        hidden_ranges = [
            None if hidden is None else extent(plane, hidden[0, channel], True)
            for channel, plane in enumerate(one[0])
        ]
        return cls(background, hidden, value_range, shown_range, hidden_ranges)


def _stack(masks: list[Mask | None]) -> Mask | None:
    some = next((mask for mask in masks if mask is not None), None)
    if some is None or len(masks) == 1:
        return some
    return np.concatenate([np.zeros_like(some) if mask is None else mask for mask in masks])


def _union(ranges: list[Range | None]) -> Range | None:
    ends = [end for each in ranges for end in each or ()]
    return (min(ends), max(ends)) if ends else None


def _hidden_values(
    pixels: Pixels, hidden: Mask, ranges: list[Range | None]
) -> tuple[int, ...] | Pixels:
    if any(low < high for low, high in filter(None, ranges)):
        return pixels[hidden]
    usual = next(filter(None, ranges))
    return tuple((each or usual)[0] for each in ranges)


@dataclass(frozen=True)
class Coded:
    """A method's bytes, and the finished pixels that they decode to."""

    data: bytes
    pixels: Pixels
    errors: SliceErrors | None  # None when the pixels are exact
