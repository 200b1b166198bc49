# mypy: ignore-errors
"""The passes that the splitter makes over a cell of training vectors.

Vectors are stored one component to a row, and a cell is a run of columns. Loops go through a cell
in batches of 256, which stay in the cache, and sum in eight lanes, which the compiler vectorises.
"""

import cython
from cython.cimports.libc.math import pow, powf, sqrtf
from cython.cimports.libc.stdint import int32_t, uint8_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tsvq_codec.trees.cells_kernel import MOST_COMPONENTS

MAX_LENGTH = MOST_COMPONENTS  # for callers in Python


@cython.cfunc
@cython.nogil
def _sum(values: cython.p_float, count: cython.Py_ssize_t) -> cython.double:
    total: cython.double = 0
    i: cython.Py_ssize_t
    for i in range(count):
        total += values[i]
    return total


@cython.cfunc
@cython.nogil
def _to_weights(
    squares: cython.p_float, count: cython.Py_ssize_t, scale: cython.float, power: cython.float
) -> cython.void:
    """Scaled squared distances become distances to the power less 2."""
    least: cython.float = 1e-6
    i: cython.Py_ssize_t
    if power == 1:  # the usual choice after 2, which the compiler vectorises
        for i in range(count):
            squares[i] = cython.cast(cython.float, 1) / sqrtf(squares[i] * scale + least)
    else:
        for i in range(count):
            squares[i] = powf(squares[i] * scale + least, power / 2 - 1)


@cython.cclass
class Cells:
    """Works on one cell at a time. Two of these may share their arrays, but not a cell."""

    def __init__(
        self,
        components: cython.float[:, ::1],
        spare: cython.float[::1],
        sides: uint8_t[::1],
        power: float,
    ) -> None:
        self._arrays, self._power = (components, spare, sides), power
        self._vectors, self._spare = cython.address(components[0, 0]), cython.address(spare[0])
        self._sides = cython.address(sides[0])
        self._k, self._stride = components.shape[0], components.shape[1]

    def _assign(
        self, start: cython.Py_ssize_t, end: cython.Py_ssize_t, plane: cython.p_float
    ) -> cython.Py_ssize_t:
        """Mark, count and sum (about the centre) the vectors that lie above a plane."""
        memset(self._sums, 0, 8 * self._k)
        threshold: cython.float = plane[self._k]
        batch: cython.p_float = self._batch
        sides: cython.pointer[uint8_t] = self._sides
        second: int32_t = 0
        at: cython.Py_ssize_t
        i: cython.Py_ssize_t
        for at in range(start, end, 256):
            count: cython.Py_ssize_t = self._project(at, end, plane)
            for i in range(count):
                side: int32_t = batch[i] > threshold
                sides[at + i], batch[i] = side, side
                second += side
            self._accumulate(at, count, self._centre)
        return second

    def _partition(self, start: cython.Py_ssize_t, end: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Move the marked vectors to the end of the cell, and return where they start."""
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        first: cython.Py_ssize_t = start
        for j in range(self._k):
            row: cython.p_float = self._vectors + j * self._stride
            second: cython.Py_ssize_t = start
            first = start
            for i in range(start, end):
                row[first] = self._spare[second] = row[i]
                first += 1 - self._sides[i]
                second += self._sides[i]
            memcpy(row + first, self._spare + start, 4 * (second - start))
        return first

    def _mean(
        self, start: cython.Py_ssize_t, end: cython.Py_ssize_t, mean: cython.p_float
    ) -> cython.void:
        at: cython.Py_ssize_t
        j: cython.Py_ssize_t
        for j in range(256):
            self._batch[j] = 1
        for j in range(self._k):
            mean[j], self._sums[j] = self._vectors[j * self._stride + start], 0
        for at in range(start, end, 256):
            self._accumulate(at, min(256, end - at), mean)
        for j in range(self._k):
            mean[j] += self._sums[j] / (end - start)

    def _centroid(
        self,
        start: cython.Py_ssize_t,
        end: cython.Py_ssize_t,
        word: cython.p_float,
        steps: cython.int,
    ) -> cython.void:
        """Move a codeword to less distortion by reweighted means, damped above power 2."""
        at: cython.Py_ssize_t
        i: cython.Py_ssize_t
        if self._power == 2:
            return
        # Squared distances are relative to their mean, which keeps the weights within float32.
        unit: cython.double = 0
        for at in range(start, end, 256):
            unit += _sum(self._batch, self._squared_distances(at, end, word)) / (end - start)
        for _ in range(steps if unit > 1e-30 else 0):
            memset(self._sums, 0, 8 * self._k)
            total: cython.double = 0
            for at in range(start, end, 256):
                count: cython.Py_ssize_t = self._squared_distances(at, end, word)
                _to_weights(self._batch, count, 1 / unit, self._power)
                total += _sum(self._batch, count)
                self._accumulate(at, count, word)
            moved: cython.double = 0
            for i in range(self._k):
                step: cython.double = self._sums[i] / total / max(1.0, self._power - 1)
                word[i] += step
                moved += step * step
            if moved < 1e-7 * unit:
                return

    def _distortion(
        self, start: cython.Py_ssize_t, end: cython.Py_ssize_t, word: cython.p_float
    ) -> cython.double:
        total: cython.double = 0
        at: cython.Py_ssize_t
        i: cython.Py_ssize_t
        for at in range(start, end, 256):
            for i in range(self._squared_distances(at, end, word)):
                total += (
                    self._batch[i] if self._power == 2 else pow(self._batch[i], self._power / 2)
                )
        return total

    def _project(
        self, at: cython.Py_ssize_t, end: cython.Py_ssize_t, normal: cython.p_float
    ) -> cython.Py_ssize_t:
        """Fill the batch with projections, and return its length."""
        count: cython.Py_ssize_t = min(256, end - at)
        batch: cython.p_float = self._batch
        memset(batch, 0, 4 * count)
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        for j in range(self._k):
            row: cython.p_float = self._vectors + j * self._stride + at
            weight: cython.float = normal[j]
            for i in range(count):
                batch[i] += row[i] * weight
        return count

    def _squared_distances(
        self, at: cython.Py_ssize_t, end: cython.Py_ssize_t, word: cython.p_float
    ) -> cython.Py_ssize_t:
        count: cython.Py_ssize_t = min(256, end - at)
        batch: cython.p_float = self._batch
        memset(batch, 0, 4 * count)
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        for j in range(self._k):
            row: cython.p_float = self._vectors + j * self._stride + at
            component: cython.float = word[j]
            for i in range(count):
                batch[i] += (row[i] - component) * (row[i] - component)
        return count

    def _accumulate(
        self, at: cython.Py_ssize_t, count: cython.Py_ssize_t, origin: cython.p_float
    ) -> cython.void:
        """Add to the sums the vectors' offsets from an origin, weighted by the batch."""
        lanes = cython.declare(cython.float[8])
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        lane: cython.Py_ssize_t
        for j in range(self._k):
            row: cython.p_float = self._vectors + j * self._stride + at
            component: cython.float = origin[j]
            memset(lanes, 0, 32)
            for i in range(count >> 3):
                for lane in range(8):
                    lanes[lane] += self._batch[8 * i + lane] * (row[8 * i + lane] - component)
            total: cython.double = 0
            for i in range(count & ~7, count):
                total += self._batch[i] * (row[i] - component)
            for lane in range(8):
                total += lanes[lane]
            self._sums[j] += total
