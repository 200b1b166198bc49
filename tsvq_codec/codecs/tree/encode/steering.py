"""Adjusts the step while a tile is coded, so that one pass meets a budget."""

from typing import Any

import numpy as np

from tsvq_codec.codecs.tree.closed_loop import CODES_AN_OCTAVE, STEPS
from tsvq_codec.codecs.tree.encode.forecast import Forecast
from tsvq_codec.cuts import even_ranges

_REACH = CODES_AN_OCTAVE  # the most by which the step code may move from the first
_FEW_BITS = 20  # a segment with fewer says nothing about the forecast
_STRIDE = 2  # between the codes that are tried
# The forecast is trusted as much as this share of the tile would be, once coded.
_PRIOR_SHARE = 0.08
# Moving the step by an octave is as bad as missing the budget by this share of it. So the last
# segments, which can correct little, do not swing far.
_MISS_AN_OCTAVE = 0.014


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
