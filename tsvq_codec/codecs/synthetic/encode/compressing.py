"""Puts a group's samples through general-purpose compressors, the quickest first."""

import bz2
import lzma

import numpy as np
import zstandard

from tsvq_codec.codecs.synthetic.compressed import Compressor, lzma_filter
from tsvq_codec.vectors.background import Pixels

# How much larger than the limit the output of zstd, and then that of bzip2, may be for the next
# compressor to be tried. The slower ones gain most where the repeats are long.
_USUAL_MARGINS = 1.6, 1.12
_LONG_REPEAT_MARGINS = 2.2, 1.5
_LONG_REPEAT_RATIO = 12  # zstd reaches this only where the repeats are long
_USUAL_MATCH, _LONGEST_MATCH = 64, 273  # at which LZMA stops looking for a better one


def compress_samples(pixels: Pixels, most_bytes: int, enlarged: bool) -> bytes | None:
    """What `read_compressed` reads, or None where that is unlikely to fit in `most_bytes`."""
    samples = np.moveaxis(pixels, 1, 3).astype(pixels.dtype.newbyteorder("<"), copy=False).tobytes()
    zstd_bytes = len(zstandard.compress(samples))
    long_repeats = len(samples) > _LONG_REPEAT_RATIO * zstd_bytes
    zstd_margin, bzip2_margin = _LONG_REPEAT_MARGINS if long_repeats or enlarged else _USUAL_MARGINS
    if zstd_bytes > zstd_margin * most_bytes:
        return None
    by_bzip2 = bytes([Compressor.BZIP2]) + bz2.compress(samples)
    if min(zstd_bytes, len(by_bzip2)) > bzip2_margin * most_bytes:
        return None
    # The position of a byte within a 16-bit sample takes one of the four bits of literal context.
    position_bits = pixels.itemsize - 1
    options = lzma_filter(len(samples)) | {
        "lc": 4 - position_bits,
        "lp": position_bits,
        "pb": position_bits,
        "nice_len": _LONGEST_MATCH if long_repeats else _USUAL_MATCH,
    }
    by_lzma = bytes([Compressor.LZMA2]) + lzma.compress(samples, lzma.FORMAT_RAW, filters=[options])
    return min(by_bzip2, by_lzma, key=len)
