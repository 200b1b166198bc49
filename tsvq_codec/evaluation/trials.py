"""Codes one group of slices with tsvq and with its peers: bytes, error and time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from time import thread_time
from typing import Any

import numpy as np

from tsvq_codec.archive.arrays import decode, encode
from tsvq_codec.codecs.quality import Quality, SliceErrors
from tsvq_codec.evaluation.peers import Peer, Round
from tsvq_codec.models.model import Model
from tsvq_codec.vectors.background import Padding, Pixels, extent, find_background

_RUNG = 1.5  # between the errors that a peer is aimed at
_MOST_RUNGS = 24  # in each direction


@dataclass(frozen=True)
class Trial:
    coded_bytes: float
    quality: Quality
    encode_seconds: float  # of one thread
    decode_seconds: float


class Bench:
    def __init__(self, pixels: Pixels, padding: Padding) -> None:
        self.pixels, self._padding = pixels, padding
        self._background = find_background(pixels, padding)
        low, high = extent(pixels, self._background) or (0, 0)
        self.peak = high - low

    def tsvq(self, model: Model | None, **target: Any) -> tuple[Trial, Pixels]:
        start = thread_time()
        data = encode(
            self.pixels, padding=self._padding, channel_axis=1, model=model, threads=1, **target
        )
        middle = thread_time()
        decoded = decode(data, model=model, threads=1)
        seconds = middle - start, thread_time() - middle
        return Trial(len(data), self._quality(decoded), *seconds), decoded

    def peer(self, codec: Round) -> Trial:
        """Slice by slice, as archives use it; signed values are shifted to start at zero."""
        shift = int(self.pixels.min()) if self.pixels.dtype.kind == "i" else 0
        unsigned = (self.pixels.astype(np.int32) - shift).astype(f"u{self.pixels.itemsize}")
        images = np.ascontiguousarray(np.moveaxis(unsigned, 1, -1))
        start = thread_time()
        streams = [codec[0](image if image.shape[2] > 1 else image[..., 0]) for image in images]
        middle = thread_time()
        decoded = [codec[1](stream) for stream in streams]
        seconds = middle - start, thread_time() - middle
        stack = np.moveaxis(np.array(decoded, np.int32).reshape(images.shape), -1, 1) + shift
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
        for factor, goal in ((1 / _RUNG, finest), (_RUNG, coarsest)):
            for rung in range(1, _MOST_RUNGS):
                errors = [trial.quality.rmse for trial in trials]
                if min(errors) <= goal if factor < 1 else max(errors) >= goal:
                    break
                trials.append(measure(peer.lossy(finest * factor**rung, top, full)))
        lossy = (trial for trial in trials if trial.quality.squared_error)
        return sorted(lossy, key=lambda trial: trial.quality.rmse)

    def _quality(self, decoded: Pixels) -> Quality:
        if self._background is not None:
            decoded = np.where(self._background, self.pixels, decoded)
        errors = SliceErrors.of(self.pixels, decoded, self._background)
        return Quality.total(Quality(*numbers, self.peak) for numbers in errors.by_slice)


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
