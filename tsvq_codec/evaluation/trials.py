"""Codes one group of slices with tsvq and with the standard codecs: bytes, error and time."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from time import thread_time
from typing import Any, Literal, NamedTuple

import numpy as np

from tsvq_codec.codecs.goals import allowed_bytes
from tsvq_codec.codecs.group_decoder import decode_group
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.quality import Quality, measure_series
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.vectors.background import Padding, Pixels

_ERROR_STEP = 1.5  # the factor between the errors that a peer is aimed at
_MOST_ERROR_STEPS = 24  # in each direction
# The other efforts are compared with the default on a band of rows of about this many samples.
_BAND_SAMPLES = 1 << 18
_FEWEST_BAND_ROWS = 48


class PeerSetting(NamedTuple):
    """How to call one of the codecs of `imagecodecs`."""

    codec: str
    options: dict[str, Any]  # for its encoder
    gain: int = 1  # the pixels are multiplied by this first

    def function(self, way: Literal["encode", "decode"]) -> Callable[..., Any]:
        import imagecodecs

        options = {"numthreads": 1} if self.codec in ("jpeg2k", "jpegxl") else {}
        return partial(getattr(imagecodecs, f"{self.codec}_{way}"), **options)


class Peer(NamedTuple):
    """`lossy(error, top, full)` aims, roughly, at a root mean squared error.

    `top` is the largest value in the slices, and `full` the largest that their type holds.
    """

    name: str
    lossless: PeerSetting
    lossy: Callable[[float, int, int], PeerSetting]
    bounded: Callable[[int], PeerSetting] | None = None


def _jpeg_2000(error: float, top: int, full: int) -> PeerSetting:
    level = max(2, round(20 * math.log10(full / error)))
    return PeerSetting("jpeg2k", {"codecformat": "j2k", "level": level, "reversible": False})


def _htj2k(error: float, top: int, full: int) -> PeerSetting:
    level = min(max(4 * error / full, 1e-5), 0.5)
    return PeerSetting("htj2k", {"level": level, "reversible": False})


def _jpeg_ls(error: float, top: int, full: int) -> PeerSetting:
    return _bounded_jpeg_ls(min(max(1, round(1.7 * error)), 255, full // 2))


def _bounded_jpeg_ls(bound: int) -> PeerSetting:
    return PeerSetting("jpegls", {"level": bound})


def _jpeg_xl(error: float, top: int, full: int) -> PeerSetting:
    # It judges by brightness, so a 12-bit scan must not reach it as a nearly black 16-bit one.
    distance = min(max(150 * error / max(top, 1), 0.01), 25)
    return PeerSetting("jpegxl", {"distance": distance}, gain=full // max(top, 1))


PEERS = {
    "jpeg2000": Peer(
        "JPEG 2000", PeerSetting("jpeg2k", {"codecformat": "j2k", "reversible": True}), _jpeg_2000
    ),
    "htj2k": Peer("HTJ2K", PeerSetting("htj2k", {"reversible": True}), _htj2k),
    "jpegls": Peer("JPEG-LS", _bounded_jpeg_ls(0), _jpeg_ls, _bounded_jpeg_ls),
    "jpegxl": Peer("JPEG XL", PeerSetting("jpegxl", {"lossless": True}), _jpeg_xl),
}


class Trial(NamedTuple):
    quality: Quality
    coded_bytes: float
    encode_seconds: float  # of one thread
    decode_seconds: float  # 0 if it was not decoded

    @property
    def costs(self) -> tuple[float, float, float]:
        return self.coded_bytes, self.encode_seconds, self.decode_seconds


class Bench:
    """One group of slices. Decoding it with tsvq tells only the speed, so that is optional."""

    def __init__(self, pixels: Pixels, padding: Padding, times_decoding: bool = True) -> None:
        self.pixels, self._padding, self._times_decoding = pixels, padding, times_decoding
        # The peers take no signed values, so those are shifted to start at zero.
        self._shift = int(pixels.min()) if pixels.dtype.kind == "i" else 0

    def tsvq(self, settings: Settings) -> tuple[Trial, Pixels]:
        """The trial, and what the pixels come back as."""
        goal = Goal(allowed_bytes(self.pixels.shape, self.pixels.itemsize, settings))
        start = thread_time()
        group = encode_group(self.pixels, self._padding, settings, goal)
        middle, decode_seconds = thread_time(), 0.0
        if self._times_decoding:
            decode_group(group.data, lambda model_id: settings.model)
            decode_seconds = thread_time() - middle
        quality = Quality.total(group.header.slice_qualities)
        return Trial(quality, len(group.data), middle - start, decode_seconds), group.pixels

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

    def peer(self, setting: PeerSetting) -> Trial:
        """Slice by slice, as archives use it."""
        pixels, gain = self.pixels, setting.gain
        unsigned = ((pixels.astype(np.int32) - self._shift) * gain).astype(f"u{pixels.itemsize}")
        colour = pixels.shape[1] == 3
        views = np.moveaxis(unsigned, 1, -1) if colour else unsigned.reshape(-1, *pixels.shape[2:])
        images = [view.copy() for view in views]  # the peers need plain strides, even for one pixel
        encode, decode = setting.function("encode"), setting.function("decode")
        start = thread_time()
        streams = [encode(image, **setting.options) for image in images]
        middle = thread_time()
        decoded = [decode(stream) for stream in streams]
        seconds = middle - start, thread_time() - middle
        stack = (np.array(decoded, np.int32).reshape(views.shape) + gain // 2) // gain + self._shift
        stack = np.moveaxis(stack, -1, 1) if colour else stack.reshape(pixels.shape)
        quality = Quality.total(measure_series([(pixels, stack)], self._padding))
        return Trial(quality, sum(map(len, streams)), *seconds)

    def peer_at(self, peer: Peer, lossless: Trial, goals: Sequence[Quality]) -> list[Trial | None]:
        """At each goal's error, between the settings around it; None if it is never so coarse."""
        errors = [goal.rmse for goal in goals if goal.squared_error]
        curve = self._peer_curve(peer, min(errors), max(errors)) if errors else []
        return [_between(curve, lossless, goal) for goal in goals]

    def _peer_curve(self, peer: Peer, finest: float, coarsest: float) -> list[Trial]:
        top, full = int(self.pixels.max()) - self._shift, (1 << 8 * self.pixels.itemsize) - 1
        tried = [peer.lossy(finest, top, full)]
        trials = [self.peer(tried[0])]
        for factor, goal in ((1 / _ERROR_STEP, finest), (_ERROR_STEP, coarsest)):
            for steps in range(1, _MOST_ERROR_STEPS):
                errors = [trial.quality.rmse for trial in trials]
                if min(errors) <= goal if factor < 1 else max(errors) >= goal:
                    break
                if (setting := peer.lossy(finest * factor**steps, top, full)) not in tried:
                    tried.append(setting)
                    trials.append(self.peer(setting))
        lossy = (trial for trial in trials if trial.quality.squared_error)
        return sorted(lossy, key=lambda trial: trial.quality.rmse)


def _scaled(whole: Trial, other: Trial, usual: Trial) -> Trial:
    """What `whole` would be, if it changed as a part of it did from `usual` to `other`."""
    costs = zip(whole.costs, other.costs, usual.costs, strict=True)
    return Trial(whole.quality, *(cost * after / (before or 1) for cost, after, before in costs))


def _between(curve: list[Trial], lossless: Trial, goal: Quality) -> Trial | None:
    """Linear in the logarithms. Where a peer is never so fine, it needs its lossless bytes."""
    if not goal.squared_error or (curve and goal.rmse < curve[0].quality.rmse):
        return lossless._replace(quality=goal)
    if not curve or goal.rmse > curve[-1].quality.rmse:
        return None
    errors = np.log([trial.quality.rmse for trial in curve])
    costs = np.log(np.array([trial.costs for trial in curve]) + 1e-9)
    size, *seconds = (math.exp(np.interp(math.log(goal.rmse), errors, each)) for each in costs.T)
    return Trial(goal, min(size, lossless.coded_bytes), *seconds)
