"""Encodes a group with a codebook of classes, at the step that meets its goal."""

import math
from collections.abc import Sequence

import numpy as np

from tsvq_codec.codecs.group_input import Coded, GroupInput
from tsvq_codec.codecs.rate_search import search_rate
from tsvq_codec.codecs.tree.closed_loop import CODES_AN_OCTAVE, STEPS
from tsvq_codec.codecs.tree.codebook import ClassCodebook
from tsvq_codec.codecs.tree.encode import paths
from tsvq_codec.codecs.tree.encode.forecast import Forecast, Steering, step_for_bits
from tsvq_codec.codecs.tree.encode.quantize import Original, Pacer, Quantized, mix_colours, quantize
from tsvq_codec.codecs.tree.encode.search import SLOPE, Search
from tsvq_codec.codecs.tree.stream import ClassHeader, TileStream
from tsvq_codec.codecs.tree.tiles import regions
from tsvq_codec.threads import thread_map
from tsvq_codec.trees.tree import Reals
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Writer

_LOG_STEPS = np.log2(STEPS, dtype=np.float64)
_ENOUGH_ERROR = 0.965  # of a limit: within 0.15 dB
_ERROR_AT_UNIT_STEP = 0.06  # a usual mean squared error
_ERROR_POWER = 1.5  # the error goes about as the step to this power
_BYTES_POWER = -0.8  # likewise the bytes
# Between the steps of a group's slices, so that a smooth slice does not get a far coarser one.
_WIDEST_SPREAD = CODES_AN_OCTAVE // 2
_STEERED_PASSES = 2
_SEGMENTS = 24  # of a tile, in all its planes together
_SEGMENT_BITS = 5  # what a segment's step takes, about
_BYTES_A_SEGMENT = 150  # of paths, at least
_TILE_BYTES = 28  # what a tile takes besides its paths and steps
_HEADER_BYTES, _HEADER_BYTES_A_SLICE = 16, 8  # of a group, about
_CURVE_RATES = np.geomspace(1 / 128, 8, 21)  # bits a sample


class StepEncoder:
    """Codes one group at one step after another."""

    def __init__(self, group: GroupInput, book: ClassCodebook, raw: bool, threads: int) -> None:
        self._group, self._book, self._threads = group, book, threads
        self._header = ClassHeader(raw, mixing_helps(group.pixels))
        self._search = Search.of_classes(book, raw)
        self._planes = math.prod(group.canvas.shape[:2])
        self._regions = regions(group.canvas.shape, book)
        self._originals = [
            Original.cut(group, region, book, self._header.mixed) for region in self._regions
        ]

    def within_bytes(self, budget: int) -> Coded | None:
        """Adjusting the step while coding usually meets the budget in one pass.

        If it misses twice, search with fixed steps.
        """
        # With what the headers may leave unused, this meets a target within 3%.
        enough = min(0.974 + 12 / budget, 0.992)
        planes, tiles = self._planes, len(self._originals)
        segments = max(1, min(_SEGMENTS, budget // (tiles * _BYTES_A_SEGMENT)) // planes)
        aim = budget * (1 + enough) / 2
        bits = max(8 * (aim - tiles * _TILE_BYTES) - _SEGMENT_BITS * tiles * planes * segments, 1)

        forecasts = [Forecast.of(original, segments) for original in self._originals]
        best = None
        for _ in range(_STEERED_PASSES):
            code = step_for_bits(_total_bits(forecasts), bits)
            shares = np.array([forecast.bits(code).sum() for forecast in forecasts])
            pacers = [
                Steering(forecast, code, share, original.tile.layout.count)
                for forecast, share, original in zip(
                    forecasts, shares * bits / shares.sum(), self._originals, strict=True
                )
            ]
            coded = self._code(pacers)
            if len(coded.data) <= budget:
                best = coded
                if len(coded.data) >= enough * budget or coded.errors is None:
                    return coded
            forecasts = [
                pacer.corrected(each) for pacer, each in zip(pacers, forecasts, strict=True)
            ]
            bits = max(sum(pacer.spent for pacer in pacers) + 8 * (aim - len(coded.data)), 1)

        def trial(code: int) -> tuple[float, Coded]:
            coded = self.at_step(code)
            return len(coded.data) / budget, coded

        found = search_rate(trial, _LOG_STEPS, code, _BYTES_POWER, enough)
        if found and (best is None or len(found.result.data) > len(best.data)):
            return found.result
        return best

    def within_error(self, limit: float) -> Coded | None:
        """Every slice's mean squared error keeps to the limit."""
        slices, channels = self._group.canvas.shape[:2]
        code = _nearest_code(math.sqrt(limit / _ERROR_AT_UNIT_STEP))
        offsets = np.zeros(slices, int)

        def trial(code: int) -> tuple[float, Coded]:
            codes = np.clip(code + offsets, 0, len(STEPS) - 1).repeat(channels).tolist()
            coded = self._code([codes] * len(self._originals))
            return (coded.errors.worst_mean_squared / limit if coded.errors else 0), coded

        if slices > 1 and (first := trial(code)[1].errors):
            # Each slice gets the step that brings its error level with the others'.
            means = np.maximum(first.squared / np.maximum(first.samples, 1), 1e-3 * limit)
            wanted = np.array(
                [_moved(code, math.sqrt(_ENOUGH_ERROR) * limit / mean) for mean in means]
            )
            code = int(wanted.min())
            offsets[:] = np.minimum(wanted - code, _WIDEST_SPREAD)
        found = search_rate(trial, _LOG_STEPS, code, _ERROR_POWER, _ENOUGH_ERROR)
        return found.result if found else None

    def at_rate(self, rate: float) -> Coded:
        """So many bits a pixel, with what precedes these bytes, unless the image is too tiny."""
        canvas = Writer()
        self._group.canvas.write(canvas)
        before = len(canvas.data) + _HEADER_BYTES + _HEADER_BYTES_A_SLICE * len(self._group.pixels)
        allowed = int(rate * self._group.pixels[:, 0].size / 8)
        # A mask never takes more than half of the bytes away from the picture.
        budget = max(allowed - before, allowed // 2, 1)
        return self.within_bytes(budget) or self.at_step(self._code_for(rate))

    def at_step(self, step_code: int) -> Coded:
        return self._code([[step_code] * self._planes] * len(self._originals))

    def vectors_at(self, rate: float) -> list[Quantized]:
        """Each tile's paths with their vectors, at about so many bits a pixel."""
        codes = [self._code_for(rate)] * self._planes
        return [
            quantize(self._book, self._search, original, codes, None, keep_vectors=True)
            for original in self._originals
        ]

    def size_curve(self) -> list[tuple[float, float]]:
        """From the forecast alone. The step fixes what a bit is worth, and that gives the error."""
        total_bits, samples = self._forecast_bits(), self._group.pixels.size
        codes = np.unique([step_for_bits(total_bits, rate * samples) for rate in _CURVE_RATES])
        errors = np.cumsum(-np.gradient(total_bits) * SLOPE * np.square(STEPS)) / samples
        fixed = len(self._originals) * (_TILE_BYTES + self._planes)
        return [(float(errors[code]), float(total_bits[code]) / 8 + fixed) for code in codes]

    def _forecast_bits(self) -> Reals:
        return _total_bits([Forecast.of(original) for original in self._originals])

    def _code_for(self, rate: float) -> int:
        """The step code at which the forecast is so many bits a pixel."""
        return step_for_bits(self._forecast_bits(), rate * self._group.pixels[:, 0].size)

    def _code(self, steps: Sequence[Sequence[int] | Pacer]) -> Coded:
        pixels, forest = np.empty_like(self._group.pixels), self._book.forest
        write_paths = paths.raw if self._header.raw else paths.entropy_coded

        def code_tile(number: int) -> TileStream:
            original, out = self._originals[number], pixels[self._regions[number]]
            chosen = quantize(self._book, self._search, original, steps[number], out)
            step_codes = np.array(chosen.closed_loop.step_codes, np.int32)
            return TileStream(step_codes, write_paths(forest, chosen.leaves), chosen.escapes)

        writer = Writer()
        self._header.write(writer)
        for stream in thread_map(code_tile, range(len(steps)), self._threads):
            stream.write(writer)
        self._group.canvas.finish(pixels)
        errors = self._group.errors(pixels)
        return Coded(bytes(writer.data), pixels, errors if errors.largest.any() else None)


def _total_bits(forecasts: list[Forecast]) -> Reals:
    return np.asarray(sum(forecast.total_bits() for forecast in forecasts))


def _nearest_code(step: float) -> int:
    return min(int(np.searchsorted(STEPS, step)), len(STEPS) - 1)


def _moved(code: int, error_factor: float) -> int:
    """The step code at which the error should be this many times as large."""
    return _nearest_code(float(STEPS[code]) * error_factor ** (1 / _ERROR_POWER))


def mixing_helps(pixels: Pixels) -> bool:
    """Whether three channels change less from pixel to pixel after the colour transform."""
    if pixels.shape[1] != 3 or pixels.shape[3] < 2:
        return False
    lines = pixels[len(pixels) // 2, :, :: pixels.shape[2] // 32 + 1]
    changes = np.diff(lines.astype(np.float32), axis=2)
    mixed = np.array([mix_colours(changes, channel) for channel in range(3)])
    return bool(np.log1p(np.square(mixed)).sum() < np.log1p(np.square(changes)).sum())
