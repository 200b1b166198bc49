"""Stored bytes to pixel values and back: byte order, planes, unused bits and alpha."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.vectors.background import Padding, Pixels
from tsvq_codec.wire import Bytes

# Their order is part of the file format.
WIDE_TYPES = ("i4", "u4", "i8", "u8", "f2", "f4", "f8")


class SampleLayout(NamedTuple):
    """How a file stores its samples."""

    png: bool = False
    planar: bool = False  # a frame's channels follow one another, and are not interleaved
    big_endian: bool = False
    alpha: bool = False  # the last channel, which is never approximated
    bits: int = 0  # of the value within a sample; 0 where the sample is the value
    shift: int = 0  # the value's lowest bit
    wide: str = ""  # the samples' type, one of WIDE_TYPES, where it is not that of the values
    offset: int = 0  # a wide sample is the value plus this
    gzip: bool = False  # the whole file, and not just its samples, is inside a gzip stream


def split_samples(
    data: Bytes,
    frame: tuple[int, int, int],
    dtype: np.dtype[Any],
    layout: SampleLayout,
    padding: Padding,
) -> tuple[Pixels, Pixels | None, SampleLayout]:
    """Values as frames x channels x rows x columns, what else the samples hold, and their layout.

    Where every sample is just its value or padding, the layout returned has no bit field.
    """
    channels, rows, columns = frame
    words = np.frombuffer(data, _stored_type(dtype, layout))
    if layout.planar:
        words = words.reshape(-1, channels, rows, columns)
    else:
        words = words.reshape(-1, rows, columns, channels + layout.alpha).transpose(0, 3, 1, 2)
    if layout.wide:
        return _narrowed(words, dtype, layout.offset), None, layout
    if layout.alpha:
        return words[:, :-1], words[:, -1:], layout
    if not layout.bits:
        return words, None, layout
    if not layout.shift and _fit(words, layout.bits, padding):
        return words, None, layout._replace(bits=0)
    unused = 8 * dtype.itemsize - layout.bits
    values = (words << (unused - layout.shift)) >> unused  # the right shift extends the sign
    return values, words & ~_field(dtype, layout), layout


def _narrowed(samples: NDArray[Any], dtype: np.dtype[Any], offset: int) -> Pixels:
    return (samples.astype(np.int64) - np.int64(offset) if offset else samples).astype(dtype)


def _widened(values: Pixels, layout: SampleLayout) -> NDArray[Any]:
    """The samples that these values stand for, where the layout is wide; else the values."""
    if not layout.wide:
        return values
    # Only a damaged file overflows, and then the sum wraps round and a float becomes infinite.
    with np.errstate(over="ignore"):
        whole = values.astype(np.int64) + np.int64(layout.offset) if layout.offset else values
        return whole.astype(layout.wide)


def _fit(words: Pixels, bits: int, padding: Padding) -> bool:
    least = -(1 << (bits - 1)) if words.dtype.kind == "i" else 0
    most = least + (1 << bits) - 1
    if words.min() >= least and words.max() <= most:
        return True
    beyond = words[(words < least) | (words > most)]
    return padding is not None and padding[0] <= beyond.min() and beyond.max() <= padding[1]


def is_ambiguous(
    values: Pixels, spare: Pixels | None, layout: SampleLayout, padding: Padding
) -> bool:
    """Whether an approximation would be wrong for some readers, since not all mask the spare bits.

    That is so where those bits mostly extend the sign, which an approximation may change, and
    where the declared padding value has some of them set.
    """
    if spare is None or not layout.bits or layout.shift:
        return False
    if padding and not _fit(np.array(padding, values.dtype), layout.bits, None):
        return True
    above = spare[values < 0]
    return bool(2 * np.count_nonzero(above == ~_field(values.dtype, layout)) > above.size)


def join_samples(values: Pixels, spare: Pixels | None, layout: SampleLayout) -> memoryview:
    """The stored bytes, from what `split_samples` gave."""
    if layout.alpha and spare is not None:
        values = np.concatenate([values, spare], axis=1)
    elif layout.bits:
        values = (values << layout.shift) & _field(values.dtype, layout)
        if spare is not None:
            values |= spare
    values = _widened(values, layout)
    stored_type = _stored_type(values.dtype, layout)
    if layout.planar or values.shape[1] == 1:
        stored = np.ascontiguousarray(values, stored_type)
    else:
        stored = np.stack(list(values.swapaxes(0, 1)), axis=-1, dtype=stored_type)
    return stored.reshape(-1).view(np.uint8).data


def _field(dtype: np.dtype[Any], layout: SampleLayout) -> Any:
    return np.array(((1 << layout.bits) - 1) << layout.shift).astype(dtype)


def _stored_type(dtype: np.dtype[Any], layout: SampleLayout) -> np.dtype[Any]:
    return np.dtype(layout.wide or dtype).newbyteorder(">" if layout.big_endian else "<")
