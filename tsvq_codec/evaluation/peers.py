"""The standard codecs, from imagecodecs. Each codes one unsigned slice, on one thread."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsvq_codec.evaluation.extras import require
from tsvq_codec.vectors.background import Pixels

# Encode and decode. Equal settings give the same pair, so that none is measured twice.
Round = tuple[Callable[[Pixels], bytes], Callable[[bytes], Pixels]]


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
def _jpeg_2000(**options: object) -> Round:
    codecs = require("imagecodecs")
    return (
        lambda image: codecs.jpeg2k_encode(image, codecformat="j2k", numthreads=1, **options),
        lambda data: codecs.jpeg2k_decode(data, numthreads=1),
    )


def _lossy_jpeg_2000(error: float, top: int, full: int) -> Round:
    return _jpeg_2000(level=max(2, round(20 * math.log10(full / error))), reversible=False)


@lru_cache
def _htj2k(**options: object) -> Round:
    codecs = require("imagecodecs")
    return lambda image: codecs.htj2k_encode(image, **options), codecs.htj2k_decode


def _lossy_htj2k(error: float, top: int, full: int) -> Round:
    return _htj2k(level=min(max(4 * error / full, 1e-5), 0.5), reversible=False)


@lru_cache
def _jpeg_ls(bound: int) -> Round:
    codecs = require("imagecodecs")
    return lambda image: codecs.jpegls_encode(image, bound), codecs.jpegls_decode


def _lossy_jpeg_ls(error: float, top: int, full: int) -> Round:
    return _jpeg_ls(min(max(1, round(1.7 * error)), 255, full // 2))


@lru_cache
def _jpeg_xl(gain: int = 1, **options: object) -> Round:
    codecs = require("imagecodecs")

    def decode(data: bytes) -> Pixels:
        image: Pixels = codecs.jpegxl_decode(data, numthreads=1)
        return image if gain == 1 else (image.astype(np.int32) + gain // 2) // gain

    return lambda image: codecs.jpegxl_encode(image * gain, numthreads=1, **options), decode


def _lossy_jpeg_xl(error: float, top: int, full: int) -> Round:
    # It judges by brightness, so a 12-bit scan must not reach it as a nearly black 16-bit one.
    return _jpeg_xl(full // max(top, 1), distance=min(max(150 * error / max(top, 1), 0.01), 25))


PEERS = {
    "jpeg2000": Peer("JPEG 2000", lambda: _jpeg_2000(reversible=True), _lossy_jpeg_2000),
    "htj2k": Peer("HTJ2K", lambda: _htj2k(reversible=True), _lossy_htj2k),
    "jpegls": Peer("JPEG-LS", lambda: _jpeg_ls(0), _lossy_jpeg_ls, _jpeg_ls),
    "jpegxl": Peer("JPEG XL", lambda: _jpeg_xl(lossless=True), _lossy_jpeg_xl),
}
