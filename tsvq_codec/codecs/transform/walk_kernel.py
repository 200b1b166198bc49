# mypy: ignore-errors
"""The order in which coefficients are coded, for writer and reader alike.

The block means of all planes come first. Then each stripe of blocks takes the planes in turn, and
in each the diagonals of bands, from low frequencies to high, as one pass each.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tsvq_codec.arithmetic import rough_log2
from cython.cimports.tsvq_codec.codecs.transform.coder_kernel import Coder
from cython.cimports.tsvq_codec.codecs.transform.constants import BAND_FEATURES, LEVELS
from cython.cimports.tsvq_codec.codecs.transform.context_kernel import Context
from cython.cimports.tsvq_codec.vectors.rows_kernel import prefetch_rows

from tsvq_codec.vectors.rows_kernel import aligned

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.float])

# Sixteenths of the means to the west, north, north-west and north-east.
PREDICTORS = cython.declare(
    cython.float[32],
    [
        0, 0, 0, 0,    3, 3, 0, 0,      6, 6, -1, 1,   8, 7, -1, 2,
        10, 10, -6, 2,  14, 13, -12, 1,  13, 6, -5, 2,  7, 13, -5, 1,
    ],
)  # fmt: skip


@cython.cfunc
@cython.inline
@cython.nogil
def _weigh(values: Floats, x: Index, y: Index, across: Index, weights: Floats) -> cython.float:
    """A sum over the four blocks before one, where the nearest stands in for a missing one."""
    if x + y == 0:
        return 0
    here: Index = y * across + x
    west: Index = here - 1 if x else here - across
    north: Index = here - across if y else west
    total: cython.float = weights[0] * values[west] + weights[1] * values[north]
    total += weights[2] * values[north - (x > 0 and y > 0)]
    total += weights[3] * values[north + (x + 1 < across and y > 0)]
    return total / 16


def guess_mean(means: Floats, x: Index, y: Index, across: Index, predictor: Index) -> cython.float:
    return _weigh(means, x, y, across, PREDICTORS + 4 * predictor)


def walk_means(
    coder: Coder,
    coefficients: cython.float[:, :, ::1],
    residuals: cython.float[:, ::1],
    down: Index,
    across: Index,
    trace: object,
) -> None:
    """Code band (0, 0) of every plane, by prediction."""
    traced: cython.bint = trace is not None
    symbols: int32_t[:, :, ::1] = trace.symbols if traced else None
    sizes: cython.float[::1] = np.empty(down * across, np.float32)
    nearness = cython.declare(cython.float[4], [5, 5, 2, 3])
    shrink: cython.float = 0.8
    floor: cython.float = 0.375
    plane: Index
    y: Index
    x: Index
    with cython.nogil:
        for plane in range(coefficients.shape[0]):
            means: Floats = cython.address(coefficients[plane, 0, 0])
            predictor: Index = coder.predictor(plane)
            for y in range(down):
                for x in range(across):
                    block: Index = y * across + x
                    size: cython.float = (
                        _weigh(cython.address(sizes[0]), x, y, across, nearness) + floor
                    )
                    level: cython.int = LEVELS - 1
                    if block and size < 512:
                        level = cython.cast(cython.int, 3.0 * rough_log2(size) + 28.5)
                    guess: cython.float = guess_mean(means, x, y, across, predictor)
                    residual: cython.float = coder.single(plane, block, guess, level)
                    means[block] = guess + shrink * residual
                    residuals[plane, block], sizes[block] = residual, abs(residual)
                    if traced:
                        symbols[plane, 0, block] = coder._scalar_symbols[0]


@cython.final
@cython.cclass
class Walk:
    """One stripe's way through the other bands."""

    _coder: Coder
    _context: Context
    _coefficients: cython.float[:, :, ::1]
    _size: Index
    _start: Index
    _count: Index
    _levels: uint8_t[::1]
    _values: cython.float[::1]
    _stretch: cython.int  # of the step, in 64ths
    _traced: cython.bint
    _pass_symbols: int32_t[::1]
    _symbols: int32_t[:, :, ::1]
    _all_levels: uint8_t[:, :, ::1]
    _features: int16_t[:, :, :, ::1]
    _band_features: cython.float[:, :, ::1]
    _flag_contexts: uint8_t[:, ::1]

    def __init__(
        self, coder: Coder, context: Context, coefficients: np.ndarray, start: Index, trace: object
    ) -> None:
        self._coder, self._context, self._coefficients = coder, context, coefficients
        self._size, self._start, self._count = context._size, start, context._count
        self._levels = np.empty(self._size * self._count, np.uint8)
        self._values = aligned((self._size * self._count,))
        self._traced = trace is not None
        if self._traced:
            self._pass_symbols = np.empty(self._size * self._count, np.int32)
            self._symbols, self._all_levels = trace.symbols, trace.levels
            self._features, self._band_features = trace.features, trace.band_features
            self._flag_contexts = trace.flag_contexts

    def plane(self, plane: Index, depth: cython.float, residuals: cython.float[:, ::1]) -> bool:
        """Code a plane; False if the data ran out first."""
        diagonal: Index
        whole: cython.bint = True
        with cython.nogil:
            self._context.start_plane(
                cython.address(self._coefficients[plane, 0, self._start]),
                self._coefficients.shape[2],
                cython.address(residuals[plane, self._start]),
                depth,
            )
            for diagonal in range(1, 2 * self._size - 1):
                whole = whole and self._diagonal(plane, diagonal)
            self._context.end_plane()
        return whole

    @cython.cfunc
    @cython.nogil
    def _diagonal(self, plane: Index, diagonal: Index) -> cython.bint:
        size: Index = self._size
        start: Index = self._start
        count: Index = self._count
        levels: cython.pointer[uint8_t] = cython.address(self._levels[0])
        values: Floats = cython.address(self._values[0])
        places = cython.declare(Index[32])  # where each band lies in the pass, or -1
        factor: cython.float = 1 + self._stretch / 64.0
        filled: Index = 0
        index: Index
        u: Index
        for u in range(max(0, diagonal - size + 1), min(size, diagonal + 1)):
            band: Index = u * size + diagonal - u
            context: cython.int = self._context.start_band(u, diagonal - u)
            places[u] = filled if self._coder.used(plane, band, start, count, context) else -1
            features: cython.pointer[int16_t] = cython.NULL
            if self._traced:
                self._flag_contexts[plane, band] = context
                memcpy(
                    cython.address(self._band_features[plane, band, 0]),
                    self._context.band_features,
                    4 * BAND_FEATURES,
                )
                if self._features is not None:
                    features = cython.address(self._features[plane, band, 0, start])
            prefetch_rows(cython.address(self._coefficients[plane, band, start]), 1, 0, count)
            if places[u] >= 0:
                self._context.levels(
                    u,
                    diagonal - u,
                    self._stretch,
                    levels + filled,
                    features,
                    self._coefficients.shape[2],
                )
                if self._traced:
                    memcpy(
                        cython.address(self._all_levels[plane, band, start]), levels + filled, count
                    )
                filled += count
        self._coder.code(levels, values, filled)
        if self._coder.stopped():
            return False
        if self._traced:
            self._coder.list_symbols(cython.address(self._pass_symbols[0]))
        for u in range(max(0, diagonal - size + 1), min(size, diagonal + 1)):
            band = u * size + diagonal - u
            target: Floats = cython.address(self._coefficients[plane, band, start])
            if places[u] < 0:
                memset(target, 0, 4 * count)
            else:
                for index in range(count):  # vectorised
                    target[index] = values[places[u] + index] * factor
                if self._traced:
                    memcpy(
                        cython.address(self._symbols[plane, band, start]),
                        cython.address(self._pass_symbols[places[u]]),
                        4 * count,
                    )
            self._context.end_band(u, diagonal - u, places[u] >= 0)
        self._stretch = min(
            max(self._stretch + self._coder.change(self._stretch, filled > 0), -32), 32
        )
        return True
