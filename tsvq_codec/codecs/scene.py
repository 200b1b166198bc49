"""What every method shares: the background that is kept exact, the range, and the error."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.vectors.background import Mask, Padding, Pixels, find_background
from tsvq_codec.wire import Reader, Writer

Shape = tuple[int, int, int, int]  # slices, channels, rows, columns


@dataclass(frozen=True)
class Canvas:
    """What a decoder knows of a group before its method's bytes."""

    shape: Shape
    dtype: np.dtype[Any]
    low: int  # the range of the pixels that are not hidden
    high: int
    padding: Padding  # given only where it lies inside that range
    hidden: Mask | None  # pixels that are stored here, so that a method need not code them
    hidden_values: Pixels | None

    def finish(self, pixels: Pixels) -> None:
        """Make a method's output final, in place: in range, off the padding, background exact."""
        np.clip(pixels, self.low, self.high, out=pixels)
        if self.padding:
            first, last = self.padding
            inside = (pixels >= first) & (pixels <= last)
            pixels[inside] = np.where(pixels[inside] <= (first + last) // 2, first - 1, last + 1)
        if self.hidden is not None:
            pixels[self.hidden] = self.hidden_values

    def write(self, writer: Writer) -> None:
        writer.signed(self.low, self.high)
        writer.unsigned(bool(self.padding), self.hidden is not None)
        writer.signed(*self.padding or ())
        if self.hidden is not None and self.hidden_values is not None:
            writer.counted(zlib.compress(np.packbits(self.hidden).tobytes()))
            writer.counted(zlib.compress(self.hidden_values.tobytes()))

    @classmethod
    def read(cls, reader: Reader, shape: Shape, dtype: np.dtype[Any]) -> "Canvas":
        limits = np.iinfo(dtype)
        low = reader.signed(limits.min, limits.max)
        high = reader.signed(low, limits.max)
        padded, masked = reader.unsigned(1), reader.unsigned(1)
        padding = (reader.signed(low, high), reader.signed(low, high)) if padded else None
        hidden = values = None
        if masked:
            bits = np.frombuffer(zlib.decompress(reader.counted()), np.uint8)
            hidden = np.unpackbits(bits, count=int(np.prod(shape))).reshape(shape).view(bool)
            values = np.frombuffer(zlib.decompress(reader.counted()), dtype)
        return cls(shape, dtype, low, high, padding, hidden, values)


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
class Scene:
    """A group as the encoder sees it. `pixels` is C-contiguous and in native byte order."""

    pixels: Pixels
    canvas: Canvas
    background: Mask | None  # left out of peak and error; always hidden too
    value_range: tuple[int, int] | None  # outside the background; None if there is nothing else

    @classmethod
    def of(cls, pixels: Pixels, padding: Padding) -> "Scene":
        background = find_background(pixels, padding)
        shown = pixels if background is None else pixels[~background]
        value_range = (int(shown.min()), int(shown.max())) if shown.size else None
        low, high = value_range or (0, 0)
        inner = padding if padding and low < padding[0] and padding[1] < high else None
        values = None if background is None else pixels[background]
        canvas = Canvas(pixels.shape, pixels.dtype, low, high, inner, background, values)
        return cls(pixels, canvas, background, value_range)

    def errors(self, decoded: Pixels) -> SliceErrors:
        difference = (decoded.astype(np.int64) - self.pixels).reshape(len(decoded), -1)
        samples = np.full(len(decoded), difference.shape[1])
        if self.background is not None:
            samples -= self.background.reshape(difference.shape).sum(axis=1)
        return SliceErrors(np.square(difference).sum(axis=1), samples, abs(difference).max(axis=1))


@dataclass(frozen=True)
class Coded:
    """A method's bytes, and the finished pixels that they decode to."""

    data: bytes
    pixels: Pixels
    errors: SliceErrors | None  # None when the pixels are exact
