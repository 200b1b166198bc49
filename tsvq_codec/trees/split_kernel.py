# mypy: ignore-errors
"""Splits a cell in two: the best cut along a few axes, then two-means Lloyd iteration."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs, log2, sqrt
from cython.cimports.libc.stdint import int32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tsvq_codec.trees.cells_kernel import MOST_COMPONENTS, MOST_PLANE, Cells

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.float])

_ITERATIONS = cython.declare(cython.int, 40)
_TOLERANCE = cython.declare(
    cython.double, 3e-5
)  # of a split's gain, from one iteration to the next


@cython.cfunc
@cython.nogil
def _split_bits(first: cython.double, second: cython.double) -> cython.double:
    """The entropy of the choice between two children, over all their vectors."""
    return -first * log2(first / (first + second)) - second * log2(second / (first + second))


@cython.final
@cython.cclass
class Splitter(Cells):
    _slope: cython.double
    _min_cell: Index
    _seed: uint64_t
    _plane: cython.float[MOST_PLANE]
    _left: cython.float[MOST_COMPONENTS]
    _right: cython.float[MOST_COMPONENTS]

    def __init__(self, arrays: tuple, power: float, slope: float, min_cell: int, seed: int) -> None:
        super().__init__(*arrays, power)
        self._slope, self._min_cell, self._seed = slope, min_cell, seed

    def root(self) -> tuple:
        """The centroid of all the vectors, and their total distortion."""
        with cython.nogil:
            self._mean(0, self._stride, self._centre)
            self._centroid(0, self._stride, self._centre, 100)
            distortion: cython.double = self._distortion(0, self._stride, self._centre)
        return np.array([self._centre[j] for j in range(self._k)], np.float32), distortion

    def split(self, start: Index, end: Index) -> tuple | None:
        """Reorder a cell into its two children, if it has a split.

        Returns where the second child starts, both distortions, the bits of entropy added, and
        the plane and both codewords as float32 bytes.
        """
        with cython.nogil:
            middle: Index = self._split(start, end)
            if middle:
                first: cython.double = self._distortion(start, middle, self._left)
                second: cython.double = self._distortion(middle, end, self._right)
        if not middle:
            return None
        plane: bytes = cython.cast(cython.p_char, self._plane)[: 4 * self._k + 4]
        pair: bytes = cython.cast(cython.p_char, self._left)[: 4 * self._k]
        pair += cython.cast(cython.p_char, self._right)[: 4 * self._k]
        return middle, first, second, _split_bits(middle - start, end - middle), plane, pair

    @cython.cfunc
    @cython.nogil
    def _split(self, start: Index, end: Index) -> Index:
        """Sets `_plane`, `_left` and `_right`. Returns 0 where there is no split."""
        if end - start < 2 * self._min_cell:
            return 0
        self._mean(start, end, self._centre)
        if not self._first_cut(start, end) or not self._lloyd(start, end):
            return 0
        middle: Index = self._partition(start, end)
        plane = cython.declare(cython.float[MOST_PLANE])
        for _ in range(_ITERATIONS if self._power != 2 else 0):
            self._centroid(start, middle, self._left, 2)
            self._centroid(middle, end, self._right, 2)
            self._bisect(1, plane)
            second: Index = self._assign(start, end, plane)
            if min(second, end - start - second) < self._min_cell:
                break
            memcpy(self._plane, plane, 4 * self._k + 4)
            moved: Index = end - second - middle
            middle = self._partition(start, end)
            if fabs(moved) < 1e-3 * min(second, end - start - second):
                break
        return middle

    @cython.cfunc
    @cython.nogil
    def _first_cut(self, start: Index, end: Index) -> cython.bint:
        """Try the principal axis; with a slope the components too, along which tails are long."""
        plane = cython.declare(cython.float[MOST_PLANE])
        best: cython.double = -INFINITY
        axis: Index
        for axis in range(-1, self._k if self._slope and 1 < self._k <= 16 else 0):
            memset(plane, 0, 4 * self._k)
            plane[max(axis, 0)] = 1
            if axis < 0 and self._k > 1:
                self._principal_axis(start, end, plane)
            gain: cython.double = self._best_threshold(start, end, plane)
            if gain > best:
                best = gain
                memcpy(self._plane, plane, 4 * self._k + 4)
        return best > -INFINITY

    @cython.cfunc
    @cython.nogil
    def _principal_axis(self, start: Index, end: Index, axis: Floats) -> cython.void:
        """Power iteration from a seeded direction; the first rounds use only some batches."""
        state: uint64_t = self._seed + start * 1000003 + end
        j: Index
        for j in range(self._k):
            state = (state ^ state >> 29) * 1664525 + 1013904223
            axis[j] = cython.cast(int32_t, state) / 2147483648.0
        for iteration in range(6):
            offset: cython.float = 0
            for j in range(self._k):
                offset += axis[j] * self._centre[j]
                self._sums[j] = 0
            at: Index = start
            while at < end:
                count: Index = self._project(at, end, axis)
                for j in range(count):
                    self._batch[j] -= offset
                self._accumulate(at, count, self._centre)
                at += max(256, (end - start) >> 4) if iteration < 5 else 256
            norm: cython.double = 0
            for j in range(self._k):
                norm += self._sums[j] * self._sums[j]
            for j in range(self._k if norm else 0):
                axis[j] = self._sums[j] / sqrt(norm)

    @cython.cfunc
    @cython.nogil
    def _best_threshold(self, start: Index, end: Index, plane: Floats) -> cython.double:
        """Set the threshold along a unit normal from a histogram, and return its gain."""
        counts = cython.declare(cython.double[256])
        sums = cython.declare(cython.double[256])
        tops = cython.declare(cython.float[256])
        low: cython.float = INFINITY
        high: cython.float = -INFINITY
        at: Index
        i: Index
        for at in range(start, end, 256):
            for i in range(self._project(at, end, plane)):
                self._spare[at + i] = self._batch[i]
                low, high = min(low, self._batch[i]), max(high, self._batch[i])
        bins: Index = min(256, 2 * (end - start))
        scale: cython.double = (bins - 0.5) / max(cython.cast(cython.double, high) - low, 1e-300)
        for i in range(bins):
            counts[i], sums[i], tops[i] = 0, 0, low
        total: cython.double = 0
        for at in range(start, end):
            height: cython.double = cython.cast(cython.double, self._spare[at]) - low
            i = cython.cast(Index, height * scale)
            counts[i] += 1
            sums[i] += height
            tops[i] = max(tops[i], self._spare[at])
            total += height
        best: cython.double = -INFINITY
        below: cython.double = 0
        moment: cython.double = 0
        for i in range(bins):
            below += counts[i]
            moment += sums[i]
            above: cython.double = end - start - below
            if counts[i] and min(below, above) >= self._min_cell:
                gap: cython.double = (total - moment) / above - moment / below
                gain: cython.double = self._gain(gap * gap, below, above)
                if gain > best:
                    best, plane[self._k] = gain, tops[i]
        return best

    @cython.cfunc
    @cython.nogil
    def _gain(
        self, squared_gap: cython.double, first: cython.double, second: cython.double
    ) -> cython.double:
        """The fall in D + slope H, from the children's sizes and the gap between their means."""
        gain: cython.double = squared_gap * first * second / (first + second)
        return gain - self._slope * _split_bits(first, second) if self._slope else gain

    @cython.cfunc
    @cython.nogil
    def _lloyd(self, start: Index, end: Index) -> cython.bint:
        """Ends on the codewords' own plane, unless that would leave a child too small."""
        plane = cython.declare(cython.float[MOST_PLANE])
        second: Index = self._assign(start, end, self._plane)
        gain: cython.double = -INFINITY
        j: Index
        for _ in range(_ITERATIONS):
            first: Index = end - start - second
            squared_gap: cython.double = 0
            for j in range(self._k):
                self._left[j] = self._centre[j] - self._sums[j] / first
                self._right[j] = self._centre[j] + self._sums[j] / second
                squared_gap += (self._right[j] - self._left[j]) ** 2
            previous: cython.double = gain
            gain = self._gain(squared_gap, first, second)
            self._bisect(cython.cast(cython.double, first) / second, plane)
            second = self._assign(start, end, plane)
            if min(second, end - start - second) < self._min_cell:
                self._assign(start, end, self._plane)
                break
            memcpy(self._plane, plane, 4 * self._k + 4)
            if gain - previous <= _TOLERANCE * fabs(gain):
                break
        return gain > 0

    @cython.cfunc
    @cython.nogil
    def _bisect(self, odds: cython.double, plane: Floats) -> cython.void:
        """The plane on which distance + slope * bits is the same for both codewords."""
        threshold: cython.double = self._slope * log2(odds) / 2
        j: Index
        for j in range(self._k):
            plane[j] = self._right[j] - self._left[j]
            threshold += plane[j] * (0.5 * self._left[j] + 0.5 * self._right[j])
        plane[self._k] = threshold
