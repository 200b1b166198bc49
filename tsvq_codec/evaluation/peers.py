"""The standard codecs, from imagecodecs. Each codes one unsigned slice, on one thread."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from tsvq_codec.vectors.background import Pixels

Stream = bytes | bytearray
# Encode and decode. Equal settings give the same pair, so that none is measured twice.
Round = tuple[Callable[[Pixels], Stream], Callable[[Stream], Pixels]]


@dataclass(frozen=True)
class Peer:
    """`lossy(error, top, full)` aims, roughly, at a root mean squared error.

    `top` is the largest value in the slices, and `full` the largest that their type holds.
    """

    name: str
    lossless: Callable[[], Round]
    lossy: Callable[[float, int, int], Round]
    bounded: Callable[[int], Round] | None = None


@lru_cache
def _jpeg_2000(**options: Any) -> Round:
    import imagecodecs

    return (
        lambda image: imagecodecs.jpeg2k_encode(image, codecformat="j2k", numthreads=1, **options),
        lambda data: imagecodecs.jpeg2k_decode(data, numthreads=1),
    )


def _lossy_jpeg_2000(error: float, top: int, full: int) -> Round:
    return _jpeg_2000(level=max(2, round(20 * math.log10(full / error))), reversible=False)


@lru_cache
def _htj2k(**options: Any) -> Round:
    import imagecodecs

    return lambda image: imagecodecs.htj2k_encode(image, **options), imagecodecs.htj2k_decode


def _lossy_htj2k(error: float, top: int, full: int) -> Round:
    return _htj2k(level=min(max(4 * error / full, 1e-5), 0.5), reversible=False)


@lru_cache
def _jpeg_ls(bound: int) -> Round:
    import imagecodecs

    return lambda image: imagecodecs.jpegls_encode(image, bound), imagecodecs.jpegls_decode


def _lossy_jpeg_ls(error: float, top: int, full: int) -> Round:
    return _jpeg_ls(min(max(1, round(1.7 * error)), 255, full // 2))


@lru_cache
def _jpeg_xl(gain: int = 1, **options: Any) -> Round:
    import imagecodecs

    def decode(data: Stream) -> Pixels:
        image: Pixels = imagecodecs.jpegxl_decode(data, numthreads=1)
        return image if gain == 1 else (image.astype(np.int32) + gain // 2) // gain

    return lambda image: imagecodecs.jpegxl_encode(image * gain, numthreads=1, **options), decode


def _lossy_jpeg_xl(error: float, top: int, full: int) -> Round:
    # It judges by brightness, so a 12-bit scan must not reach it as a nearly black 16-bit one.
    return _jpeg_xl(full // max(top, 1), distance=min(max(150 * error / max(top, 1), 0.01), 25))


PEERS = {
    "jpeg2000": Peer("JPEG 2000", lambda: _jpeg_2000(reversible=True), _lossy_jpeg_2000),
    "htj2k": Peer("HTJ2K", lambda: _htj2k(reversible=True), _lossy_htj2k),
    "jpegls": Peer("JPEG-LS", lambda: _jpeg_ls(0), _lossy_jpeg_ls, _jpeg_ls),
    "jpegxl": Peer("JPEG XL", lambda: _jpeg_xl(lossless=True), _lossy_jpeg_xl),
}
