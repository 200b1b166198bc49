# mypy: ignore-errors
"""Predicts a diagonal of pixels at once: fixed Wiener weights, then weights that adapt (LMS).

No pixel of a diagonal depends on another, so each row is a *lane* of a vector loop. A *sheet* holds
a plane diagonal by diagonal, which makes every tap a contiguous run. A diagonal's *span* runs from
its first to its last pixel that is not hidden, and anything read outside it is the nearer end.
"""

import math

import cython
import numpy as np
from cython.cimports.libc.string import memset
from cython.cimports.tsvq_codec.codecs.exact.filter_kernel import adapt, describe, update, weigh
from cython.cimports.tsvq_codec.codecs.exact.layout import PITCH, RING_FEATURE, RINGS, Lanes

from tsvq_codec.codecs.exact import taps

Index = cython.typedef(cython.Py_ssize_t)

MARGIN = cython.declare(Index, 5)  # lanes: no tap reaches further past a side
BEFORE = cython.declare(Index, 12)  # diagonals that taps reach, before the first
AFTER = 3  # and after the last


def _aligned_zeros(*shape: int) -> np.ndarray:
    spare = np.zeros(math.prod(shape) + 16, np.float32)
    view: cython.float[::1] = spare
    skip = -cython.cast(Index, cython.address(view[0])) // 4 & 15
    return spare[skip : skip + len(spare) - 16].reshape(shape)


@cython.final
@cython.cclass
class Predictor:
    """For the planes of one tile, in order, whose pixels run from 0 to `top`."""

    def __init__(self, shape: tuple, channels: int, top: int, step: int) -> None:
        planes, rows, columns = shape
        self._rows, self._columns, self._top, self._step = rows, columns, top, step
        self._inverse_step = 1 / self._step
        diagonal = np.arange(-BEFORE, columns + 2 * rows - 2 + AFTER)
        first = rows - 1 - np.minimum(diagonal >> 1, rows - 1) - MARGIN & -8
        stop = rows - np.maximum(diagonal - columns + 2 >> 1, 0) + MARGIN + 7 & -8
        lengths = np.maximum(stop - first, 0)
        if planes > 1:
            places = np.cumsum(lengths) - lengths
        else:  # nothing reads this plane later, so a few diagonals' room serves them all in turn
            places = (diagonal + BEFORE & 15) * (lengths.max() + 16)
        self._starts = places - first + 16
        size = int(places.max()) + PITCH + 32
        self._pixel_sheets = _aligned_zeros(min(planes, max(channels, 2) + 1), size)
        self._residual_sheets = _aligned_zeros(min(planes, 2), size)
        self._memory = _aligned_zeros(cython.sizeof(Lanes) // 4)
        view: cython.float[::1] = self._memory
        self.lanes = cython.cast(cython.pointer[Lanes], cython.address(view[0]))
        self._adaptive_taps, self._ring_rates = taps.ADAPTIVE_TAPS, taps.RING_RATES

    def start_plane(self, plane: int, references: list, weights: np.ndarray) -> None:
        """`weights` are a multiple of eight, and no more than the references' taps."""
        index: Index
        for index, source in enumerate([plane, *references]):
            self._pixels[index] = cython.address(
                self._pixel_sheets[source % self._pixel_sheets.shape[0], 0]
            )
        self._residuals[0] = cython.address(self._residual_sheets[plane % 2, 0])
        self._residuals[1] = cython.address(self._residual_sheets[max(plane - 1, 0) % 2, 0])
        self._weights, self._wiener_taps = weights, taps.WIENER_TAPS[len(references)]
        self._ring_count = taps.RING_COUNTS[bool(references)]
        self._last_pixel, self._last_residual = 0, 16
        self._known_first, self._known_stop = 0, 1
        # Weights start off zero, so that they never decay into slow, subnormal numbers.
        for index in range(4 * RINGS):
            self.lanes.weights[index][0] = 1.0 / 65536
        self.lanes.trust[0] = 1
        self.lanes.quick[0] = self.lanes.slow[0] = 16
        for index in range(-BEFORE, 0):
            self.begin(index, 0, 0)
            self.learn()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def begin(self, diagonal: Index, first: Index, stop: Index) -> cython.void:
        """Move to the next diagonal, whose span is the lanes from `first` up to `stop`."""
        lanes = self.lanes
        self._diagonal, lanes.first, lanes.stop, lanes.start = diagonal, first, stop, first & -8
        lanes.blocks = stop - lanes.start + 15 >> 4
        lane: Index
        if first < stop:
            for lane in range(first, min(stop + 1, self._known_first)):
                self._inherit(lane, self._known_first)
            for lane in range(max(first, self._known_stop), stop + 1):
                self._inherit(lane, self._known_stop - 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _inherit(self, lane: Index, source: Index) -> cython.void:
        lanes = self.lanes
        index: Index
        for index in range(4 * RINGS):
            lanes.weights[index][lane] = lanes.weights[index][source]
        lanes.quick[lane], lanes.slow[lane] = lanes.quick[source], lanes.slow[source]
        lanes.trust[lane], lanes.gains[lane] = lanes.trust[source], 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _at(self, down: Index, right: Index) -> Index:
        """Where in a sheet a tap's run starts."""
        return self._starts[BEFORE + self._diagonal + 2 * down + right] + self.lanes.start - down

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def predict(self) -> cython.void:
        """Set the lanes' predictions and features."""
        lanes = self.lanes
        start: Index = lanes.start
        count: Index = 16 * lanes.blocks
        inputs = cython.declare(cython.p_float[8])
        group: Index
        index: Index
        memset(lanes.predictions + start, 0, 4 * count)
        memset(lanes.corrections + start, 0, 4 * count)
        memset(lanes.typical + start, 0, 4 * count)
        for group in range(self._weights.shape[0] >> 3):
            for index in range(8):
                tap = cython.address(self._wiener_taps[8 * group + index, 0])
                inputs[index] = self._pixels[tap[0]] + self._at(tap[1], tap[2])
            weigh(
                lanes.predictions + start, inputs, cython.address(self._weights[8 * group]), count
            )
        for group in range(self._ring_count):
            for index in range(4):
                tap = cython.address(self._adaptive_taps[4 * group + index, 0])
                inputs[index] = self._residuals[tap[0]] + self._at(tap[1], tap[2])
                inputs[4 + index] = self._residuals[tap[0]] + self._at(tap[1], tap[2] - 1)
            adapt(
                lanes.weights[4 * group] + start,
                lanes.corrections + start,
                lanes.typical + start,
                lanes.features[RING_FEATURE + group] + start,
                lanes.gains + start,
                inputs,
                self._ring_rates[group],
                count,
            )
        inputs[0], inputs[1] = self._pixels[0] + self._at(-1, 0), self._pixels[0] + self._at(0, -1)
        inputs[2], inputs[3] = self._pixels[0] + self._at(-1, -1), self._pixels[0] + self._at(-1, 1)
        describe(
            lanes.predictions + start,
            lanes.quick + start,
            lanes.slow + start,
            lanes.trust + start,
            lanes.features[0] + start,
            lanes.corrections + start,
            inputs,
            self._step,
            self._top,
            count,
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def learn(self) -> cython.void:
        """Take the lanes' decoded values."""
        lanes = self.lanes
        if lanes.first == lanes.stop:
            memset(lanes.gains + self._known_first, 0, 4 * (self._known_stop - self._known_first))
            self._fill_margins(self._pixels[0], self._last_pixel, self._last_pixel)
            self._fill_margins(self._residuals[0], self._last_residual, self._last_residual)
            return
        at: Index = self._starts[BEFORE + self._diagonal]
        pixels, residuals = self._pixels[0] + at, self._residuals[0] + at
        update(pixels, residuals, lanes, self._inverse_step)
        self._known_first, self._known_stop = lanes.first, lanes.stop
        self._last_pixel, self._last_residual = pixels[lanes.stop - 1], residuals[lanes.stop - 1]
        self._fill_margins(self._pixels[0], pixels[lanes.first], self._last_pixel)
        self._fill_margins(self._residuals[0], residuals[lanes.first], self._last_residual)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _fill_margins(
        self, sheet: cython.p_float, before: cython.float, after: cython.float
    ) -> cython.void:
        diagonal: Index = self._diagonal
        run = sheet + self._starts[BEFORE + diagonal]
        first: Index = self._rows - 1 - min(diagonal >> 1, self._rows - 1) - MARGIN
        stop: Index = self._rows - max(diagonal - self._columns + 2 >> 1, 0) + MARGIN
        empty: cython.bint = self.lanes.first == self.lanes.stop
        lane: Index
        for lane in range(first, stop if empty else self.lanes.first):
            run[lane] = before
        for lane in range(stop if empty else self.lanes.stop, stop):
            run[lane] = after
