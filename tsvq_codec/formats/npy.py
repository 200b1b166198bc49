"""NumPy's .npy files. Nothing in them is ever unpickled."""

import io
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from tsvq_codec.codecs.group_header import is_wide
from tsvq_codec.errors import InputError, LimitError, UsageError
from tsvq_codec.formats.array_format import HEADER_READ_BYTES, ArrayFormat, ArrayHeader
from tsvq_codec.formats.image import FileInfo, Image, Unmodelled
from tsvq_codec.limits import MAX_CHANNELS
from tsvq_codec.storage.source import Source
from tsvq_codec.vectors.background import Padding

_MOST_AXES = 64  # NumPy's own limit


def _read_utf8_header(file: IO[bytes]) -> Any:
    """Version 3 is version 2 in UTF-8. NumPy has no public reader for it, so names are escaped."""
    text = file.read(int.from_bytes(file.read(4), "little")).decode()
    escaped = text.encode("ascii", "backslashreplace")
    return npy_format.read_array_header_2_0(
        io.BytesIO(len(escaped).to_bytes(4, "little") + escaped)
    )


_HEADER_READERS: dict[int, Callable[[IO[bytes]], Any]] = {
    1: npy_format.read_array_header_1_0,
    2: npy_format.read_array_header_2_0,
    3: _read_utf8_header,
}


class Npy(ArrayFormat):
    name = "NumPy"

    def recognises(self, start: bytes) -> bool:
        return start.startswith(npy_format.MAGIC_PREFIX)

    def parse(self, start: bytes) -> ArrayHeader:
        """Of three or more axes, the fastest holds channels if it is short enough for that."""
        file = io.BytesIO(start[:HEADER_READ_BYTES])
        try:
            with warnings.catch_warnings(action="ignore"):  # of headers written by Python 2
                major, _ = npy_format.read_magic(file)
                shape, fortran_order, dtype = _HEADER_READERS[major](file)
        except Exception:  # the header is a Python literal, whose parser fails in many ways
            raise Unmodelled("a damaged NumPy file") from None
        if len(shape) > _MOST_AXES or min(shape, default=0) < 0 or dtype.subdtype:
            raise Unmodelled("a damaged NumPy file")
        if dtype.hasobject:
            raise Unmodelled("pickled Python objects")
        axes, channels = (shape[::-1] if fortran_order else shape), 1
        if len(axes) >= 3 and 1 <= axes[-1] <= MAX_CHANNELS and not dtype.names:
            axes, channels = axes[:-1], axes[-1]
        return ArrayHeader(file.tell(), dtype, shape, fortran_order, axes, channels)


def describe_array(
    pixels: NDArray[Any], *, channel_axis: int | None = None, padding: Padding = None
) -> FileInfo:
    """An array as a .npy file in memory, with the caller's word in place of guesses.

    The last two axes besides `channel_axis` are rows and columns. `padding` is a range of the
    array's own values. There is no `image` if the array can only be stored.
    """
    if pixels.dtype.hasobject:
        raise InputError("an array of Python objects cannot be encoded")
    if channel_axis is not None and not -pixels.ndim <= channel_axis < pixels.ndim:
        raise UsageError(f"channel_axis {channel_axis} is out of range")
    file, npy = io.BytesIO(), Npy()
    np.save(file, np.asarray(pixels, order="C"), allow_pickle=False)
    source = Source.of_bytes(file.getvalue())
    try:
        header = _with_channels(npy.parse(source.read(0, HEADER_READ_BYTES)), channel_axis)
        image = npy.describe_array(source, header, gzip=False)
    except Unmodelled as error:
        return FileInfo(source, reason=str(error))
    return FileInfo(source, replace(image, padding=_narrowed(padding, image)))


def _with_channels(header: ArrayHeader, channel_axis: int | None) -> ArrayHeader:
    shape = header.shape
    plain = header._replace(axes=shape, channels=1)
    if channel_axis is None or header.dtype.names:
        return plain
    axis = channel_axis % len(shape)
    if shape[axis] > MAX_CHANNELS:
        raise LimitError(f"an array may have at most {MAX_CHANNELS} channels")
    before, after = shape[:axis], shape[axis + 1 :]
    if not after or (len(after) == 2 and min(after) > 1):
        return header._replace(axes=before + after, channels=shape[axis], planar=bool(after))
    if len(after) == 1:  # a row of each channel in turn: they are coded side by side
        return plain._replace(axes=(*before, math.prod(shape[axis:])))
    return plain  # each channel is a stack of its own frames


def _narrowed(padding: Padding, image: Image) -> Padding:
    if padding is None or is_wide(image.dtype):
        return None
    limits, offset = np.iinfo(image.dtype), image.layout.offset
    low, high = max(padding[0] - offset, limits.min), min(padding[1] - offset, limits.max)
    return (low, high) if low <= high else None
