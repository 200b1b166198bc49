"""Puts a group's samples through general-purpose compressors."""

import bz2
import lzma

import numpy as np
import zstandard

from tsvq_codec.codecs.synthetic.compressed import MOST_DIFFERENCES, Compressor, bias, lzma_filter
from tsvq_codec.vectors.background import Pixels

# How much larger than the limit the output of zstd, and then that of bzip2, may be for the next
# compressor to be tried. The slower ones gain most where the repeats are long.
_USUAL_MARGINS = 1.6, 1.12
_LONG_REPEAT_MARGINS = 2.2, 1.5
_MARGINS_AFTER_MIXING = 1.35, 1.35  # context mixing has already found nearly all that they would
_LONG_REPEAT_RATIO = 12  # zstd reaches this only where the repeats are long
_USUAL_MATCH, _LONGEST_MATCH = 64, 273  # at which LZMA stops looking for a better one
_PROBED_ROWS = 16


def quick_size(pixels: Pixels) -> int:
    return len(zstandard.compress(_interleaved(pixels)))


def _interleaved(pixels: Pixels) -> bytes:
    return np.moveaxis(pixels, 1, 3).astype(pixels.dtype.newbyteorder("<"), copy=False).tobytes()


def compress_samples(pixels: Pixels, most_bytes: int, mixed: bool) -> bytes | None:
    """By bzip2 or LZMA; None where the `quick_size` shows that neither would fit `most_bytes`."""
    zstd_bytes = quick_size(pixels)
    long_repeats = pixels.nbytes > _LONG_REPEAT_RATIO * zstd_bytes
    margins = _LONG_REPEAT_MARGINS if long_repeats else _USUAL_MARGINS
    zstd_margin, bzip2_margin = _MARGINS_AFTER_MIXING if mixed else margins
    if zstd_bytes > zstd_margin * most_bytes:
        return None
    samples = _interleaved(pixels)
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


def compress_planes(pixels: Pixels) -> bytes:
    """As byte planes, after as many differences as suit a few rows of the middle slice."""
    top = max(0, pixels.shape[2] - _PROBED_ROWS) // 2
    band = pixels[None, len(pixels) // 2, :, top : top + _PROBED_ROWS]
    differences = min(range(MOST_DIFFERENCES + 1), key=lambda n: len(_byte_planes(band, n)))
    return bytes([Compressor.BYTE_PLANES, differences]) + _byte_planes(pixels, differences)


def _byte_planes(pixels: Pixels, differences: int) -> bytes:
    """Each plane starts a block of its own, so that it gets its own Huffman code."""
    # Short matches in noise take more bits than the bytes that they stand for.
    parameters = zstandard.ZstdCompressionParameters.from_level(1, min_match=7)
    stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj(pixels.nbytes)
    parts = []
    for picture in pixels:
        words = picture.view(f"u{pixels.itemsize}").astype(f"<u{pixels.itemsize}")
        if differences:
            words[..., 1:] -= words[..., :-1]
        if differences > 1:
            words[:, 1:] -= words[:, :-1]
        words += bias(pixels.itemsize)
        for plane in words.view(np.uint8).reshape(-1, pixels.itemsize).T:
            parts.append(stream.compress(plane.copy().data))
            parts.append(stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
    return b"".join([*parts, stream.flush()])
