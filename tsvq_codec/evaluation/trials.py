"""Codes one group of slices with tsvq and with the standard codecs: bytes, error and time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from time import thread_time
from typing import Any

import numpy as np

from tsvq_codec.codecs.goals import allowed_bytes
from tsvq_codec.codecs.group_decoder import decode_group
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.peak import span_of
from tsvq_codec.codecs.quality import Quality, SliceErrors
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.vectors.background import Padding, Pixels, extent, find_background

Stream = bytes | bytearray
# Encode and decode. Equal settings give the same pair, so that none is measured twice.
Round = tuple[Callable[[Pixels], Stream], Callable[[Stream], Pixels]]
_ERROR_STEP = 1.5  # the factor between the errors that a peer is aimed at
_MOST_ERROR_STEPS = 24  # in each direction
# The other efforts are compared with the default on a band of rows of about this many samples.
_BAND_SAMPLES = 1 << 18
_FEWEST_BAND_ROWS = 48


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


@dataclass(frozen=True)
class Trial:
    coded_bytes: float
    quality: Quality
    encode_seconds: float  # of one thread
    decode_seconds: float | None  # None if it was not decoded


class Bench:
    """One group of slices. Decoding it with tsvq tells only the speed, so that is optional."""

    def __init__(self, pixels: Pixels, padding: Padding, times_decoding: bool = True) -> None:
        self.pixels, self._padding, self._times_decoding = pixels, padding, times_decoding
        self._background = find_background(pixels, padding)
        self.peak = span_of([extent(pixels, self._background)])

    def tsvq(self, settings: Settings) -> tuple[Trial, Pixels]:
        """The trial, and what the pixels come back as."""
        goal = Goal(allowed_bytes(self.pixels.shape, self.pixels.itemsize, settings))
        start = thread_time()
        group = encode_group(self.pixels, self._padding, settings, goal)
        middle, decode_seconds = thread_time(), None
        if self._times_decoding:
            decode_group(group.data, lambda model_id: settings.model)
            decode_seconds = thread_time() - middle
        quality = replace(Quality.total(group.header.slice_qualities), peak=self.peak)
        return Trial(len(group.data), quality, middle - start, decode_seconds), group.pixels

    def at_efforts(self, default: Trial, efforts: Sequence[str]) -> list[Trial]:
        """Lossless trials. For a large group, the default's is scaled by what a band shows."""
        rows = self.pixels.shape[2]
        height = max(rows * _BAND_SAMPLES // self.pixels.size, _FEWEST_BAND_ROWS)
        if 2 * height > rows:
            return [self.tsvq(Settings(effort=effort))[0] for effort in efforts]
        part = self.pixels[:, :, (rows - height) // 2 : (rows + height) // 2].copy()
        band = Bench(part, self._padding, self._times_decoding)
        usual, *others = (band.tsvq(Settings(effort=effort))[0] for effort in ("default", *efforts))
        return [_scaled(default, other, usual) for other in others]

    def peer(self, codec: Round) -> Trial:
        """Slice by slice, as archives use it; signed values are shifted to start at zero."""
        shift = int(self.pixels.min()) if self.pixels.dtype.kind == "i" else 0
        unsigned = (self.pixels.astype(np.int32) - shift).astype(f"u{self.pixels.itemsize}")
        colour = self.pixels.shape[1] == 3
        views = (
            np.moveaxis(unsigned, 1, -1) if colour else unsigned.reshape(-1, *unsigned.shape[2:])
        )
        images = [view.copy() for view in views]  # the peers need plain strides, even for one pixel
        start = thread_time()
        streams = [codec[0](image) for image in images]
        middle = thread_time()
        decoded = [codec[1](stream) for stream in streams]
        seconds = middle - start, thread_time() - middle
        stack = np.array(decoded, np.int32).reshape(views.shape) + shift
        stack = np.moveaxis(stack, -1, 1) if colour else stack.reshape(self.pixels.shape)
        return Trial(sum(map(len, streams)), self._quality(stack), *seconds)

    def peer_at(self, peer: Peer, lossless: Trial, goals: Sequence[Quality]) -> list[Trial | None]:
        """At each goal's error, between the settings around it; None if it is never so coarse."""
        errors = [goal.rmse for goal in goals if goal.squared_error]
        curve = self._peer_curve(peer, min(errors), max(errors)) if errors else []
        return [_between(curve, lossless, goal) for goal in goals]

    def _peer_curve(self, peer: Peer, finest: float, coarsest: float) -> list[Trial]:
        least = int(self.pixels.min()) if self.pixels.dtype.kind == "i" else 0
        top, full = int(self.pixels.max()) - least, (1 << 8 * self.pixels.itemsize) - 1
        measure = cache(self.peer)
        trials = [measure(peer.lossy(finest, top, full))]
        for factor, goal in ((1 / _ERROR_STEP, finest), (_ERROR_STEP, coarsest)):
            for steps in range(1, _MOST_ERROR_STEPS):
                errors = [trial.quality.rmse for trial in trials]
                if min(errors) <= goal if factor < 1 else max(errors) >= goal:
                    break
                trials.append(measure(peer.lossy(finest * factor**steps, top, full)))
        lossy = (trial for trial in trials if trial.quality.squared_error)
        return sorted(lossy, key=lambda trial: trial.quality.rmse)

    def _quality(self, decoded: Pixels) -> Quality:
        if self._background is not None:
            decoded = np.where(self._background, self.pixels, decoded)
        errors = SliceErrors.of(self.pixels, decoded, self._background)
        return Quality.total(Quality(*numbers, self.peak) for numbers in errors.by_slice)


def _scaled(whole: Trial, other: Trial, usual: Trial) -> Trial:
    """What `whole` would be, if it changed as a part of it did from `usual` to `other`."""

    def scale(value: float | None, after: float | None, before: float | None) -> float:
        return (value or 0) * (after or 0) / (before or 1)

    return Trial(
        scale(whole.coded_bytes, other.coded_bytes, usual.coded_bytes),
        whole.quality,
        scale(whole.encode_seconds, other.encode_seconds, usual.encode_seconds),
        scale(whole.decode_seconds, other.decode_seconds, usual.decode_seconds) or None,
    )


def _between(curve: list[Trial], lossless: Trial, goal: Quality) -> Trial | None:
    """Linear in the logarithms. Where a peer is never so fine, it needs its lossless bytes."""
    if not goal.squared_error or (curve and goal.rmse < curve[0].quality.rmse):
        return replace(lossless, quality=goal)
    if not curve or goal.rmse > curve[-1].quality.rmse:
        return None
    errors = np.log([trial.quality.rmse for trial in curve])
    columns = np.array([(t.coded_bytes, t.encode_seconds, t.decode_seconds) for t in curve])
    size, *seconds = (
        math.exp(np.interp(math.log(goal.rmse), errors, column))
        for column in np.log(columns + 1e-9).T
    )
    return Trial(min(size, lossless.coded_bytes), goal, *seconds)
