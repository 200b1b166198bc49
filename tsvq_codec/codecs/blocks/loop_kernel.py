# mypy: ignore-errors
"""The closed loop over one plane: predict a block, find or look up its codeword, and add the two.

A block depends on its left and upper neighbours only. So blocks are taken in diagonal runs, one
from each of up to 64 rows, in which none waits for another. Recent runs are kept in a ring,
lane beside lane, so that a tap is one stretch of memory. The order is no part of the format.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint8_t, uint16_t
from cython.cimports.libc.string import memcpy

Index = cython.typedef(cython.Py_ssize_t)

WEIGHT_BITS = 10
_SHIFT = cython.declare(cython.int, 10)
_LANES = cython.declare(Index, 64)
_MARGIN = cython.declare(Index, 8)  # before a run's first lane, for the taps that reach above it


def tap_offsets(height: int, width: int) -> list:
    """(row, column) from a block's first pixel: two rows above it, and two columns to its left."""
    above = [(y, x) for y in (-2, -1) for x in range(-2, width + 2)]
    return above + [(y, x) for y in range(height) for x in (-2, -1)]


def count_hidden(hidden: cython.const[uint8_t][:, ::1], height: Index, width: Index) -> np.ndarray:
    """How many pixels of each block are hidden, in a plane of whole blocks."""
    counts = np.empty((hidden.shape[0] // height, hidden.shape[1] // width), np.uint8)
    out: uint8_t[:, ::1] = counts
    sums: uint8_t[::1] = np.empty(hidden.shape[1], np.uint8)
    row: Index
    y: Index
    x: Index
    with cython.nogil:
        line: cython.pointer[uint8_t] = cython.address(sums[0])
        for row in range(out.shape[0]):
            sums[:] = 0
            for y in range(row * height, (row + 1) * height):
                source: cython.pointer[cython.const[uint8_t]] = cython.address(hidden[y, 0])
                for x in range(sums.shape[0]):
                    line[x] += source[x]
            totals: cython.pointer[uint8_t] = cython.address(out[row, 0])
            if width == 2:  # the usual width, which the compiler vectorises
                for x in range(out.shape[1]):
                    totals[x] = line[2 * x] + line[2 * x + 1]
                continue
            for x in range(out.shape[1]):
                totals[x] = line[x * width]
                for y in range(1, width):
                    totals[x] += line[x * width + y]
    return counts


@cython.cclass
class Loop:
    """Decodes into `plane`, which has whole blocks and holds values less the group's lowest.

    Without weights there is no prediction, and codewords are pixels. `nodes` has a row of
    `codewords` for each block. The caller vouches for those, and for the weights' size.
    """

    def __init__(
        self,
        plane: np.ndarray,
        nodes: np.ndarray,
        codewords: np.ndarray,
        weights: np.ndarray,
        value_range: tuple,
    ) -> None:
        self._plane, self._nodes, self._codewords, self._weights = plane, nodes, codewords, weights
        self._height = plane.shape[0] // nodes.shape[0]
        self._width = plane.shape[1] // nodes.shape[1]
        self._k, self._lag = self._height * self._width, 3 if self._width == 1 else 2
        self._low, self._span = value_range[0], value_range[1] - value_range[0]
        self._tap_count = len(weights)
        height: object = self._height  # as Python's integers, whose division rounds down
        width: object = self._width
        for tap, (y, x) in enumerate(tap_offsets(height, width)):
            self._tap_rows[tap], self._tap_columns[tap] = y, x
            (up, row), (back, column) = divmod(y, height), divmod(x, width)
            self._tap_ages[tap] = -up * self._lag - back
            self._tap_places[tap] = _MARGIN + (row * self._width + column) * _LANES + up
        self._ring = np.zeros((16, _MARGIN + self._k * _LANES), np.int32)
        self._lane_step = self._height * plane.shape[1] - self._lag * self._width
        for j in range(self._k):
            self._pixel_steps[j] = j // self._width * plane.shape[1] + j % self._width

    def run(self) -> None:
        rows: Index = self._nodes.shape[0]
        columns: Index = self._nodes.shape[1]
        band: Index
        step: Index
        with cython.nogil:
            for band in range((rows + _LANES - 1) // _LANES):
                lanes: Index = min(_LANES, rows - band * _LANES)
                self._top = band * _LANES
                for step in range(columns + self._lag * (lanes - 1)):
                    self._step = step
                    self._first = max(step - columns + self._lag, 0) // self._lag
                    self._end = min(lanes, step // self._lag + 1)
                    self._values = cython.address(self._ring[step & 15, _MARGIN])
                    if self._first < self._end:
                        self._predict()
                        self._add_vectors()
                        self._store()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_vectors(self) -> cython.void:
        nodes: cython.pointer[int32_t] = cython.address(self._nodes[self._top, 0]) + self._step
        words: cython.pointer[cython.const[int32_t]] = cython.address(self._codewords[0, 0])
        values: cython.pointer[int32_t] = self._values
        stride: Index = self._nodes.shape[1] - self._lag
        k: Index = self._k
        lane: Index
        j: Index
        for lane in range(self._first, self._end):
            word: cython.pointer[cython.const[int32_t]] = words + nodes[lane * stride] * k
            if k == 4:
                for j in range(4):
                    values[j * 64 + lane] += word[j]
            else:
                for j in range(k):
                    values[j * 64 + lane] += word[j]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _predict(self) -> cython.void:
        """All 64 lanes are computed, since fixed loops are quickest; idle ones are never used."""
        sums = cython.declare(int32_t[64])
        values: cython.pointer[int32_t] = self._values
        offset: int32_t = 0 if self._tap_count else self._low
        lane: Index
        tap: Index
        j: Index
        if self._tap_count:
            self._gather()
        for j in range(self._k):
            for lane in range(64):
                sums[lane] = 1 << _SHIFT - 1
            for tap in range(self._tap_count):
                weight: int32_t = self._weights[tap, j]
                for lane in range(64):
                    sums[lane] += weight * self._taps[tap * 64 + lane]
            for lane in range(64):
                values[j * 64 + lane] = (sums[lane] >> _SHIFT) - offset

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _gather(self) -> cython.void:
        """From the ring; then from the plane, for lanes at the edge of the band or the plane."""
        tap: Index
        lane: Index
        for tap in range(self._tap_count):
            run: Index = self._step - self._tap_ages[tap] & 15
            source: cython.pointer[int32_t] = cython.address(self._ring[run, self._tap_places[tap]])
            memcpy(self._taps + tap * 64, source, 64 * 4)
        for lane in range(
            self._first, min(max(self._first + 1, 1 + (self._height == 1)), self._end)
        ):
            self._gather_one(self._top + lane, self._step - lane * self._lag, lane)
        lane = self._end - 1
        if self._step - lane * self._lag < 2:
            self._gather_one(self._top + lane, self._step - lane * self._lag, lane)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _gather_one(self, row: Index, column: Index, lane: Index) -> cython.void:
        """A tap above or left of the plane takes the nearest pixel that comes before its block."""
        plane: cython.pointer[uint16_t] = cython.address(self._plane[0, 0])
        stride: Index = self._plane.shape[1]
        y: Index = row * self._height
        x: Index = column * self._width
        anchor: int32_t = 0  # the corner of a scan is mostly air
        tap: Index
        if x or y:
            anchor = self._plane[y, x - 1] if x else self._plane[y - 1, 0]
        for tap in range(self._tap_count):
            v: Index = y + self._tap_rows[tap]
            u: Index = min(x + self._tap_columns[tap], stride - 1)
            self._taps[tap * 64 + lane] = plane[v * stride + u] if v | u >= 0 else anchor

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _corner(self) -> Index:
        """Where lane 0's block starts in the plane. Each lane's is `_lane_step` further on."""
        return self._top * self._height * self._plane.shape[1] + self._step * self._width

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _store(self) -> cython.void:
        corner: cython.pointer[uint16_t] = cython.address(self._plane[0, 0]) + self._corner()
        stride: Index = self._lane_step
        span: int32_t = self._span
        lane: Index
        j: Index
        for j in range(self._k):
            values: cython.pointer[int32_t] = self._values + j * 64
            for lane in range(64):
                values[lane] = min(max(values[lane], 0), span)
            pixel: cython.pointer[uint16_t] = corner + self._pixel_steps[j]
            for lane in range(self._first, self._end):
                pixel[lane * stride] = values[lane]

    def neighbours(
        self, rows: cython.Py_ssize_t[::1], columns: cython.Py_ssize_t[::1]
    ) -> np.ndarray:
        """These blocks' taps in the plane as it stands, for fitting weights."""
        result = np.empty((rows.shape[0], self._tap_count), np.float32)
        out: cython.float[:, ::1] = result
        index: Index
        tap: Index
        for index in range(rows.shape[0]):
            self._gather_one(rows[index], columns[index], 0)
            for tap in range(self._tap_count):
                out[index, tap] = self._taps[tap * 64]
        return result
