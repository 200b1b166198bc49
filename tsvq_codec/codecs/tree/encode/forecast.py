"""Forecasts the bits that a tile takes at any step, and steers the step to meet a budget.

A forecast comes from the tile's roughness. It is usually right to a tenth or two, and off by much
the same factor all over a tile. So it gives the first step, and then how much is still to come.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tsvq_codec.codecs.tree.closed_loop import CODES_AN_OCTAVE, STEPS
from tsvq_codec.codecs.tree.encode.quantize import Original, mix_colours
from tsvq_codec.cuts import even_ranges
from tsvq_codec.trees.tree import Reals

_SAMPLES = 1 << 12  # from a plane, about
_LEAST_SAMPLES = 1 << 10  # from a plane of a series
_BINS, _BINS_AN_OCTAVE = 40, 2  # of roughness, from 1 up
# These four were fitted to the bits of CT, MR and X-ray images at 0.3 to 2.5 bits a pixel.
_GRADIENT_WEIGHT = 0.6  # of first differences in the roughness, beside second differences
_KNEE = 1.4  # the roughness, in steps, from which each doubling takes one more bit
_KNEE_SHARPNESS = 4
_LATER_SLICES = 0.95  # their bits over those of a first slice
_LEAST_BITS = 0.002  # a pixel, however coarse the step

_ROUGHNESS = np.exp2((np.arange(_BINS) + 0.5) / _BINS_AN_OCTAVE) - 1
# Step codes x bins: the bits of a pixel.
_BITS = _LEAST_BITS + (
    np.log2(1 + (_ROUGHNESS / (_KNEE * STEPS[:, None])) ** _KNEE_SHARPNESS) / _KNEE_SHARPNESS
)

_REACH = CODES_AN_OCTAVE  # the most by which the step code may move from the first
_FEW_BITS = 20  # a segment with fewer says nothing about the forecast
_STRIDE = 2  # between the codes that are tried
# The forecast is trusted as much as this share of the tile would be, once coded.
_PRIOR_SHARE = 0.08
# Moving the step by an octave is as bad as missing the budget by this share of it. So the last
# segments, which can correct little, do not swing far.
_MISS_AN_OCTAVE = 0.014


@dataclass(frozen=True)
class Forecast:
    histograms: Reals  # planes x segments x bins: about how many pixels have each roughness

    @classmethod
    def of(cls, original: Original, segments: int = 1) -> "Forecast":
        """For equal runs of each plane's diagonals."""
        tile, layout = original.tile, original.tile.layout
        slices, channels, rows, columns = tile.shape
        wanted = max(_SAMPLES // slices, _LEAST_SAMPLES)
        stride = math.isqrt(rows * columns // wanted) | 1
        ys = np.arange(min(stride // 2, rows - 1), rows, stride)
        xs = np.arange(min(stride // 2, columns - 1), columns, stride)
        diagonals = xs // layout.width + layout.lag * (ys // layout.height)[:, None]
        places = np.arange(slices * channels).reshape(slices, channels, 1, 1) * segments
        places = (places + diagonals * segments // layout.count) * _BINS
        bins = _BINS_AN_OCTAVE * _log_roughness(original, ys, xs)
        places += np.minimum(bins, _BINS - 1).astype(int)
        if original.hidden is not None:
            places = places[~_cross(original.hidden, ys, xs).any(axis=0)]
        counts = np.bincount(places.ravel(), minlength=slices * channels * segments * _BINS)
        area = rows * columns / diagonals.size
        # The small constant keeps a tile whose samples were all hidden from seeming free.
        histograms = (counts * area + 1e-3).reshape(-1, segments, _BINS)
        histograms[channels:] *= _LATER_SLICES
        return cls(histograms)

    def times(self, factors: Reals) -> "Forecast":
        """With a factor for each segment of each plane."""
        factors = factors.reshape(*self.histograms.shape[:2], 1)
        return replace(self, histograms=self.histograms * factors)

    def bits(self, step_code: int) -> Reals:
        """Planes x segments."""
        return np.asarray(self.histograms @ _BITS[step_code])

    def total_bits(self) -> Reals:
        """At every step code."""
        return np.asarray(_BITS @ self.histograms.sum(axis=(0, 1)))

    def still_to_come(self, step_codes: slice) -> Reals:
        """The bits from each segment on, and last zero, at each of these codes."""
        bits = self.histograms.reshape(-1, _BINS) @ _BITS[step_codes].T
        return np.vstack([np.cumsum(bits[::-1], axis=0)[::-1], np.zeros(bits.shape[1])])


def step_for_bits(total_bits: Reals, bits: float) -> int:
    """The finest step code at which a `total_bits` curve is within so many bits."""
    return min(int(np.count_nonzero(total_bits > bits)), len(STEPS) - 1)


def _cross(planes: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """The samples at a grid of places, and those above, below, left and right of them."""
    rows, columns = planes.shape[2:]
    above, below = (
        planes.take(near, 2) for near in (np.maximum(ys - 1, 0), np.minimum(ys + 1, rows - 1))
    )
    line = planes.take(ys, 2)
    left, right = np.maximum(xs - 1, 0), np.minimum(xs + 1, columns - 1)
    parts = (line, xs), (above, xs), (below, xs), (line, left), (line, right)
    return np.stack([part.take(places, 3) for part, places in parts])


def _log_roughness(original: Original, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """Of each plane, or of its change from the slice before where that is the smoother."""
    samples = _cross(original.pixels, ys, xs).astype(np.float32)
    if original.tile.mixed:
        colours = np.moveaxis(samples, 2, 0)
        samples = np.stack([mix_colours(colours, channel) for channel in range(3)], axis=2)
    own = np.log2(1 + _roughness(samples))
    if len(own) > 1:
        changes = np.log2(1 + _roughness(np.diff(samples, axis=1)))
        smoother = changes.sum(axis=(2, 3)) < own[1:].sum(axis=(2, 3))
        own[1:][smoother] = changes[smoother]
    return np.asarray(own)


def _roughness(samples: np.ndarray) -> np.ndarray:
    """The sizes of the first and second differences, down and across."""
    centre, above, below, left, right = samples
    curvature = np.abs(2 * centre - above - below) + np.abs(2 * centre - left - right)
    return np.asarray(curvature + _GRADIENT_WEIGHT * (np.abs(above - below) + np.abs(left - right)))


class Steering:
    """A `Pacer`. Before each segment it picks the step at which the rest should just fit."""

    def __init__(self, forecast: Forecast, step_code: int, bits: float, diagonals: int) -> None:
        codes = slice(max(step_code - _REACH, 0), min(step_code + _REACH + 1, len(STEPS)), _STRIDE)
        self._codes = np.arange(len(STEPS))[codes]
        self._to_come = forecast.still_to_come(codes)
        self._segments = even_ranges(diagonals, forecast.histograms.shape[1])
        self._budget, self.spent, self._expected = bits, 0.0, 0.0
        self._factors: list[float] = []  # by which each segment passed its forecast
        octaves = (self._codes - step_code) / CODES_AN_OCTAVE
        self._penalties = np.square(_MISS_AN_OCTAVE * bits * octaves)

    def __call__(self, plane: int, loop: Any) -> list[int]:
        before, prior, step_codes = self.spent, _PRIOR_SHARE * self._budget, []
        for number, segment in enumerate(self._segments, plane * len(self._segments)):
            factor = (self.spent + prior) / (self._expected + prior)
            misses = factor * self._to_come[number] + (self.spent - self._budget)
            choice = (misses * misses + self._penalties).argmin()
            step_codes.append(int(self._codes[choice]))
            loop.run(segment.start, segment.stop, STEPS[step_codes[-1]])
            spent = before + loop.bits - self.spent
            expected = self._to_come[number, choice] - self._to_come[number + 1, choice]
            self._factors.append((spent + _FEW_BITS) / (expected + _FEW_BITS))
            self.spent += spent
            self._expected += expected
        return step_codes

    def corrected(self, forecast: Forecast) -> Forecast:
        """The forecast, calibrated by the pass that this has steered."""
        return forecast.times(np.array(self._factors))
