"""Reads a group whose samples went through a general-purpose compressor."""

import bz2
import lzma
import math
from enum import IntEnum
from typing import Any

import numpy as np

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.errors import FormatError, NewerFormatError
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Reader

MOST_DICTIONARY_BYTES = 1 << 22
_LEAST_DICTIONARY_BYTES = 1 << 12  # that LZMA allows


class Compressor(IntEnum):
    """The numbers are part of the file format."""

    LZMA2 = 0
    BZIP2 = 1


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
        case unknown:
            raise NewerFormatError(f"compressor {unknown} needs a newer tsvq")
    try:
        samples = decompressor.decompress(reader.rest(), size + 1)
    except (lzma.LZMAError, OSError):
        samples = b""
    if len(samples) != size or not decompressor.eof or decompressor.unused_data:
        raise FormatError("damaged: the compressed samples do not fit their group")
    slices, channels, rows, columns = shape
    pixels = np.frombuffer(samples, dtype.newbyteorder("<"))
    return np.moveaxis(pixels.reshape(slices, rows, columns, channels), 3, 1).astype(dtype, "C")
