"""Reads a group whose samples went through a compressor that needs no model."""

import bz2
import lzma
import math
from enum import IntEnum
from typing import Any

import numpy as np
import zstandard

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.codecs.synthetic.drawn import read_drawn
from tsvq_codec.errors import FormatError, NewerFormatError
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Reader

MOST_DICTIONARY_BYTES = 1 << 22
_LEAST_DICTIONARY_BYTES = 1 << 12  # that LZMA allows
MOST_DIFFERENCES = 2
_DO_NOT_FIT = "damaged: the compressed samples do not fit their group"


class Compressor(IntEnum):
    """The numbers are part of the file format."""

    LZMA2 = 0
    BZIP2 = 1
    BYTE_PLANES = 2  # through Zstandard
    DRAWN = 3  # our own, for text and graphics


def lzma_filter(sample_bytes: int) -> dict[str, int]:
    """With a dictionary that is no larger than these samples need."""
    size = min(max(sample_bytes, _LEAST_DICTIONARY_BYTES), MOST_DICTIONARY_BYTES)
    return {"id": lzma.FILTER_LZMA2, "dict_size": size}


def read_compressed(reader: Reader, shape: Shape, dtype: np.dtype[Any]) -> Pixels:
    size = math.prod(shape) * dtype.itemsize
    decompressor: lzma.LZMADecompressor | bz2.BZ2Decompressor
    match reader.unsigned():
        case Compressor.LZMA2:
            decompressor = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[lzma_filter(size)])
        case Compressor.BZIP2:
            decompressor = bz2.BZ2Decompressor()
        case Compressor.BYTE_PLANES:
            return _read_byte_planes(reader, shape, dtype)
        case Compressor.DRAWN:
            return read_drawn(reader, shape, dtype)
        case unknown:
            raise NewerFormatError(f"compressor {unknown} needs a newer tsvq")
    try:
        samples = decompressor.decompress(reader.rest(), size + 1)
    except (lzma.LZMAError, OSError):
        samples = b""
    if len(samples) != size or not decompressor.eof or decompressor.unused_data:
        raise FormatError(_DO_NOT_FIT)
    slices, channels, rows, columns = shape
    pixels = np.frombuffer(samples, dtype.newbyteorder("<"))
    return np.moveaxis(pixels.reshape(slices, rows, columns, channels), 3, 1).astype(dtype, "C")


def bias(sample_bytes: int) -> int:
    """Added to each difference, so that small ones of either sign have the same high bytes."""
    return int.from_bytes(b"\x80" * sample_bytes)


def _read_byte_planes(reader: Reader, shape: Shape, dtype: np.dtype[Any]) -> Pixels:
    differences, frame = reader.unsigned(MOST_DIFFERENCES), reader.rest()
    width = dtype.itemsize
    try:
        if zstandard.frame_content_size(frame) != math.prod(shape) * width:
            raise FormatError(_DO_NOT_FIT)
        data = zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError:
        raise FormatError(_DO_NOT_FIT) from None
    words = np.empty(shape, f"<u{width}")
    for picture, planes in zip(
        words, np.frombuffer(data, np.uint8).reshape(shape[0], width, -1), strict=True
    ):
        for place, plane in enumerate(planes):
            picture.reshape(-1).view(np.uint8)[place::width] = plane
        picture -= bias(width)
        for axis in (2, 1)[:differences]:
            np.cumsum(picture, axis, picture.dtype, picture)
    return words.view(dtype.newbyteorder("<")).astype(dtype, copy=False)
