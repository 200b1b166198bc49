# mypy: ignore-errors
"""Predicts a diagonal of pixels at once: fixed Wiener weights, then weights that adapt (LMS).

No pixel of a diagonal depends on another, so each row is a *lane* of a vector loop. A *sheet* holds
a plane diagonal by diagonal, which makes every tap a contiguous run. A diagonal's *span* runs from
its first to its last pixel that is not hidden, and anything read outside it is the nearer end.
"""

import cython
import numpy as np
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tsvq_codec.codecs.exact.layout import (
    BLOCK,
    BLOCK_FEATURES,
    FEATURES,
    LEVEL_FEATURE,
)

from tsvq_codec.codecs.exact import taps

MARGIN = cython.declare(cython.Py_ssize_t, 5)  # lanes: no tap reaches further past a side
BEFORE = cython.declare(cython.Py_ssize_t, 12)  # diagonals that taps reach, before the first
AFTER = cython.declare(cython.Py_ssize_t, 4)  # and after the last

# Rows of the states after the adaptive weights: two running means of the residuals' magnitude.
QUICK = cython.declare(cython.Py_ssize_t, len(taps.ADAPTIVE_TAPS))
SLOW = cython.declare(cython.Py_ssize_t, len(taps.ADAPTIVE_TAPS) + 1)


@cython.final
@cython.cclass
class Predictor:
    """For the planes of one tile, in order, whose pixels run from 0 to `top`."""

    def __init__(self, shape: tuple, channels: int, top: int, step: int) -> None:
        planes, rows, columns = shape
        self._rows, self._columns, self._top, self._step = rows, columns, top, step
        self._inverse_step = 1 / self._step
        self.diagonals = columns + 2 * rows - 2 + AFTER
        diagonal = np.arange(-BEFORE, self.diagonals)
        first = np.maximum((diagonal - columns + 2) // 2, 0) - MARGIN
        lengths = np.maximum(np.minimum(diagonal // 2, rows - 1) + MARGIN + 1 - first, 0)
        if planes > 1:
            places = np.cumsum(lengths) - lengths
        else:  # nothing reads this plane later, so a few diagonals' room serves them all in turn
            places = (diagonal + BEFORE) % 16 * lengths.max()
        self._starts = places - first
        size = (places + lengths).max() + BLOCK + MARGIN
        self._pixel_sheets = np.zeros((min(planes, max(channels, 2) + 1), size), np.float32)
        self._residual_sheets = np.zeros((min(planes, 2), size), np.float32)
        pitch = (self.diagonals + rows + BLOCK + 2) // 32 * 32 + 48  # spread over the cache's sets
        self._states = np.zeros((SLOW + 1, pitch), np.float32)
        self._gains, self._typical, self.predictions = np.zeros((3, rows + BLOCK), np.float32)
        self._wiener_taps, self._adaptive_taps = taps.WIENER_TAPS, taps.ADAPTIVE_TAPS
        self._ring_ends, self._ring_rates = taps.RING_ENDS, taps.RING_RATES

    def start_plane(self, plane: int, references: list, weights: np.ndarray) -> None:
        """`weights` must be no more than the references allow."""
        index: cython.Py_ssize_t
        for index, source in enumerate([plane, *references]):
            self._pixels[index] = cython.address(
                self._pixel_sheets[source % self._pixel_sheets.shape[0], 0]
            )
        self._residuals[0] = cython.address(self._residual_sheets[plane % 2, 0])
        self._residuals[1] = cython.address(self._residual_sheets[max(plane - 1, 0) % 2, 0])
        self._weights, self._weight_count = weights, len(weights)
        self._ring_count = 6 if references else 4
        self._last_pixel, self._last_residual = 0, 16
        self._drift, self._known_first, self._known_stop = self.diagonals + 1, 0, 1
        # Weights start off zero, so that they never decay into slow, subnormal numbers.
        for index in range(SLOW + 1):
            self._states[index, self._drift] = 1.0 / 65536 if index < QUICK else 16
        self._gains[:] = 0
        for index in range(-BEFORE, 0):
            self.begin(index, 0, 0)
            self.learn(cython.NULL)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def begin(
        self, diagonal: cython.Py_ssize_t, first: cython.Py_ssize_t, count: cython.Py_ssize_t
    ) -> cython.void:
        """Move to the next diagonal, whose span is `count` rows from row `first`."""
        self._diagonal, self._first, self._count = diagonal, first, count
        if count == 0:
            return
        self._widen(first - 1, first + count)
        self._drift -= 1  # so that a lane's new state takes the place of the old one above it
        index: cython.Py_ssize_t
        for index in range(max(self._weight_count, 4)):  # the features need the nearest four
            tap = cython.address(self._wiener_taps[index, 0])
            self._wiener_inputs[index] = self._pixels[tap[0]] + self._at(tap, diagonal)
        for index in range(self._ring_ends[self._ring_count - 1]):
            tap = cython.address(self._adaptive_taps[index, 0])
            self._adaptive_inputs[index] = self._residuals[tap[0]] + self._at(tap, diagonal)
            self._earlier_inputs[index] = self._residuals[tap[0]] + self._at(tap, diagonal - 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _at(
        self, tap: cython.pointer[cython.const[int32_t]], diagonal: cython.Py_ssize_t
    ) -> cython.Py_ssize_t:
        return self._starts[BEFORE + diagonal + 2 * tap[1] + tap[2]] + self._first + tap[1]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _widen(self, first: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> cython.void:
        """Give the lanes outside the latest span the states at its ends."""
        lane: cython.Py_ssize_t
        index: cython.Py_ssize_t
        for lane in range(first, min(stop, self._known_first)):
            for index in range(SLOW + 1):
                state = cython.address(self._states[index, self._drift])
                state[lane] = state[self._known_first]
        for lane in range(max(first, self._known_stop), stop):
            for index in range(SLOW + 1):
                state = cython.address(self._states[index, self._drift])
                state[lane] = state[self._known_stop - 1]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def predict(
        self, lane: cython.Py_ssize_t, features: cython.pointer[cython.float]
    ) -> cython.void:
        """A block of `predictions` from this lane of the span on, and FEATURES x BLOCK features."""
        fixed = cython.declare(cython.float[BLOCK])
        correction = cython.declare(cython.float[BLOCK])
        found = cython.declare(cython.float[BLOCK_FEATURES])
        self._wiener(lane, fixed)
        self._adaptive(lane, correction, cython.address(found[6 * BLOCK]))
        north, west = self._wiener_inputs[0] + lane, self._wiener_inputs[1] + lane
        north_west, north_east = self._wiener_inputs[2] + lane, self._wiener_inputs[3] + lane
        quick = cython.address(self._states[QUICK, self._drift + self._first + lane])
        slow = cython.address(self._states[SLOW, self._drift + self._first + lane])
        scale: cython.float = self._inverse_step
        top: cython.float = self._top
        half: cython.float = 0.5
        zero: cython.float = 0
        step: cython.float = self._step
        index: cython.Py_ssize_t
        j: cython.Py_ssize_t
        for j in range(BLOCK):
            value: cython.float = min(max(fixed[j] + correction[j] * step, zero), top)
            fixed[j] = value
            found[j] = (quick[j] + quick[j + 1]) * half
            found[BLOCK + j] = (slow[j] + slow[j + 1]) * half
            found[2 * BLOCK + j] = scale * (
                fabsf(west[j] - north_west[j])
                + fabsf(north[j] - north_west[j])
                + fabsf(north[j] - north_east[j])
            )
            found[3 * BLOCK + j] = scale * fabsf(value - (north[j] + west[j]) * half)
            found[4 * BLOCK + j] = fabsf(correction[j])
            found[LEVEL_FEATURE * BLOCK + j] = scale * value + half
        for j in range(BLOCK):
            correction[j] = 16 * found[j]
        for index in range(6, FEATURES):
            for j in range(BLOCK):
                correction[j] += found[index * BLOCK + j]
        memcpy(quick, found, 4 * BLOCK)
        memcpy(slow, cython.address(found[BLOCK]), 4 * BLOCK)
        memcpy(cython.address(self.predictions[lane]), fixed, 4 * BLOCK)
        memcpy(cython.address(self._typical[lane]), correction, 4 * BLOCK)
        memcpy(features, found, 4 * FEATURES * BLOCK)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _wiener(self, lane: cython.Py_ssize_t, out: cython.pointer[cython.float]) -> cython.void:
        total = cython.declare(cython.float[BLOCK])
        index: cython.Py_ssize_t
        j: cython.Py_ssize_t
        for j in range(BLOCK):
            total[j] = 0
        for index in range(self._weight_count):
            weight: cython.float = self._weights[index]
            inputs = self._wiener_inputs[index] + lane
            for j in range(BLOCK):
                total[j] += weight * inputs[j]
        for j in range(BLOCK):
            out[j] = total[j]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _adaptive(
        self,
        lane: cython.Py_ssize_t,
        out: cython.pointer[cython.float],
        magnitudes: cython.pointer[cython.float],
    ) -> cython.void:
        """Average each weight with the one above, correct it by the lane's last error, apply it."""
        total = cython.declare(cython.float[BLOCK])
        magnitude = cython.declare(cython.float[BLOCK])
        gain = cython.declare(cython.float[BLOCK])
        updated = cython.declare(cython.float[BLOCK])
        gains = cython.address(self._gains[self._first + lane])
        keep: cython.float = 0.498046875  # 255 / 512: weights fade where nothing supports them
        ring: cython.Py_ssize_t
        index: cython.Py_ssize_t
        j: cython.Py_ssize_t
        for j in range(BLOCK):
            total[j] = 0
        for ring in range(self._ring_count):
            for j in range(BLOCK):
                magnitude[j] = 0
                gain[j] = gains[j] * self._ring_rates[ring]
            for index in range(self._ring_ends[ring - 1] if ring else 0, self._ring_ends[ring]):
                weights = cython.address(self._states[index, self._drift + self._first + lane])
                inputs = self._adaptive_inputs[index] + lane
                earlier = self._earlier_inputs[index] + lane
                for j in range(BLOCK):
                    updated[j] = (weights[j] + weights[j + 1]) * keep + gain[j] * earlier[j]
                    total[j] += updated[j] * inputs[j]
                    magnitude[j] += fabsf(inputs[j])
                for j in range(BLOCK):
                    weights[j] = updated[j]
            for j in range(BLOCK):
                magnitudes[ring * BLOCK + j] = magnitude[j]
        for j in range(self._ring_count * BLOCK, 6 * BLOCK):
            magnitudes[j] = 0
        for j in range(BLOCK):
            out[j] = total[j]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def learn(self, pixels: cython.pointer[cython.const[int32_t]]) -> cython.void:
        """Take the span's decoded pixels."""
        count: cython.Py_ssize_t = self._count
        start: cython.Py_ssize_t = self._starts[BEFORE + self._diagonal] + self._first
        memset(
            cython.address(self._gains[self._known_first]),
            0,
            4 * (self._known_stop - self._known_first),
        )
        if count == 0:
            self._fill_margins(self._pixels[0], self._last_pixel, self._last_pixel)
            self._fill_margins(self._residuals[0], self._last_residual, self._last_residual)
            return
        values, residuals = self._pixels[0] + start, self._residuals[0] + start
        predictions, near = cython.address(self.predictions[0]), cython.address(self._typical[0])
        quick = cython.address(self._states[QUICK, self._drift + self._first])
        slow = cython.address(self._states[SLOW, self._drift + self._first])
        gains = cython.address(self._gains[self._first])
        scale: cython.float = self._inverse_step
        quarter: cython.float = 0.25
        eighth: cython.float = 0.125
        rate: cython.float = 0.03125
        least: cython.float = 1.0 / 1024
        j: cython.Py_ssize_t
        for j in range(count):
            values[j] = pixels[j]
            residuals[j] = (values[j] - predictions[j]) * scale
        for j in range(count):
            usual: cython.float = rate * near[j]
            gains[j] = residuals[j] / (
                usual * usual + quarter * residuals[j] * residuals[j] + eighth
            )
        for j in range(count):
            size: cython.float = fabsf(residuals[j]) + least
            quick[j] += quarter * (size - quick[j])
            slow[j] += rate * (size - slow[j])
        self._known_first, self._known_stop = self._first, self._first + count
        self._last_pixel, self._last_residual = values[0], residuals[0]
        self._fill_margins(self._pixels[0], values[0], values[count - 1])
        self._fill_margins(self._residuals[0], residuals[0], residuals[count - 1])

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _fill_margins(
        self, sheet: cython.pointer[cython.float], before: cython.float, after: cython.float
    ) -> cython.void:
        diagonal: cython.Py_ssize_t = self._diagonal
        lanes = sheet + self._starts[BEFORE + diagonal]
        first: cython.Py_ssize_t = max(diagonal - self._columns + 2 >> 1, 0) - MARGIN
        stop: cython.Py_ssize_t = min(diagonal >> 1, self._rows - 1) + MARGIN + 1
        lane: cython.Py_ssize_t
        for lane in range(first, self._first if self._count else stop):
            lanes[lane] = before
        for lane in range(self._first + self._count if self._count else stop, stop):
            lanes[lane] = after
