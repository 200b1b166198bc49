# mypy: ignore-errors
"""The closed loop over one plane: predict a block, find or look up its codeword, and add the two.

A block depends on its left and upper neighbours only. So blocks are taken in diagonal runs, one
from each of up to 64 rows, in which none waits for another. The order is no part of the format.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint8_t, uint16_t
from cython.cimports.tsvq_codec.tree.search_kernel import descend_batch

Index = cython.typedef(cython.Py_ssize_t)

WEIGHT_BITS = 10
_SHIFT = cython.declare(cython.int, 10)
_LANES = cython.declare(Index, 64)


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
            for x in range(out.shape[1]):
                total: uint8_t = 0
                for y in range(width):
                    total += line[x * width + y]
                out[row, x] = total
    return counts


@cython.cclass
class Loop:
    """Decodes into `plane`, which has whole blocks and holds values less the group's lowest.

    Without weights there is no prediction, and codewords are pixels. `nodes` has a row of
    `codewords` for each block. The caller vouches for those, and for the weights' size.
    """

    _plane: uint16_t[:, ::1]
    _nodes: int32_t[:, ::1]
    _codewords: cython.const[int32_t][:, ::1]
    _weights: cython.const[int32_t][:, ::1]
    _height: Index
    _width: Index
    _k: Index
    _lag: Index  # in blocks, of each row behind the one above
    _low: int32_t
    _span: int32_t
    _tap_count: Index
    _tap_rows: Index[40]
    _tap_columns: Index[40]
    _tap_steps: Index[40]
    _pixel_steps: Index[64]
    _taps: int32_t[2560]  # tap x lane
    _values: int32_t[4096]  # component x lane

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
        for tap, (y, x) in enumerate(tap_offsets(self._height, self._width)):
            self._tap_rows[tap], self._tap_columns[tap] = y, x
            self._tap_steps[tap] = y * plane.shape[1] + x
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
                for step in range(columns + self._lag * (lanes - 1)):
                    first: Index = max(step - columns + self._lag, 0) // self._lag
                    count: Index = min(lanes, step // self._lag + 1) - first
                    row: Index = band * _LANES + first
                    column: Index = step - first * self._lag
                    if count > 0:
                        self._predict(row, column, count)
                        self._add_codewords(row, column, count)
                        self._store(row, column, count)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_codewords(self, row: Index, column: Index, count: Index) -> cython.void:
        lane: Index
        j: Index
        k: Index = self._k
        for lane in range(count):
            node: int32_t = self._nodes[row + lane, column - lane * self._lag]
            word: cython.pointer[cython.const[int32_t]] = cython.address(self._codewords[node, 0])
            for j in range(k):
                self._values[j * 64 + lane] += word[j]

    @cython.cfunc
    @cython.final
    @cython.nogil
    @cython.exceptval(check=False)
    def _predict(self, row: Index, column: Index, count: Index) -> cython.void:
        sums = cython.declare(int32_t[64])
        lane: Index
        tap: Index
        j: Index
        if self._tap_count:
            self._gather(row, column, count)
        for j in range(self._k):
            for lane in range(64):
                sums[lane] = 1 << _SHIFT - 1
            for tap in range(self._tap_count):
                weight: int32_t = self._weights[tap, j]
                for lane in range(64):
                    sums[lane] += weight * self._taps[tap * 64 + lane]
            offset: int32_t = 0 if self._tap_count else self._low
            for lane in range(64):
                self._values[j * 64 + lane] = (sums[lane] >> _SHIFT) - offset

    @cython.cfunc
    @cython.final
    @cython.nogil
    @cython.exceptval(check=False)
    def _gather(self, row: Index, column: Index, count: Index) -> cython.void:
        """A tap above or left of the plane takes the nearest pixel that comes before its block."""
        last: Index = self._plane.shape[1] - 1
        taps: Index = self._tap_count
        lane: Index
        tap: Index
        for lane in range(count):
            y: Index = (row + lane) * self._height
            x: Index = (column - lane * self._lag) * self._width
            if y >= 2 and x >= 2 and x + self._width + 1 <= last:
                corner: cython.pointer[uint16_t] = cython.address(self._plane[y, x])
                for tap in range(taps):
                    self._taps[tap * 64 + lane] = corner[self._tap_steps[tap]]
                continue
            anchor: int32_t = self._span >> 1
            if x or y:
                anchor = self._plane[y, x - 1] if x else self._plane[y - 1, 0]
            for tap in range(taps):
                v: Index = y + self._tap_rows[tap]
                u: Index = min(x + self._tap_columns[tap], last)
                self._taps[tap * 64 + lane] = self._plane[v, u] if v >= 0 and u >= 0 else anchor

    @cython.cfunc
    @cython.final
    @cython.nogil
    @cython.exceptval(check=False)
    def _store(self, row: Index, column: Index, count: Index) -> cython.void:
        corner: cython.pointer[uint16_t] = cython.address(
            self._plane[row * self._height, column * self._width]
        )
        stride: Index = self._height * self._plane.shape[1] - self._lag * self._width
        span: int32_t = self._span
        lane: Index
        j: Index
        for j in range(self._k):
            values: cython.pointer[int32_t] = self._values + j * 64
            for lane in range(64):
                values[lane] = min(max(values[lane], 0), span)
            pixel: cython.pointer[uint16_t] = corner + self._pixel_steps[j]
            for lane in range(count):
                pixel[lane * stride] = values[lane]

    def neighbours(self) -> np.ndarray:
        """Every block's taps in the plane as it stands, for fitting weights."""
        result = np.empty((self._nodes.shape[0], self._nodes.shape[1], self._tap_count), np.float32)
        out: cython.float[:, :, ::1] = result
        row: Index
        column: Index
        tap: Index
        with cython.nogil:
            for row in range(out.shape[0]):
                for column in range(out.shape[1]):
                    self._gather(row, column, 1)
                    for tap in range(self._tap_count):
                        out[row, column, tap] = self._taps[tap * 64]
        return result


@cython.final
@cython.cclass
class SearchLoop(Loop):
    """The encoder's loop: `plane` starts as the original, and `nodes` is filled in."""

    _children: cython.const[int32_t][::1]
    _planes: cython.const[cython.float][:, ::1]
    _hidden: cython.const[uint8_t][:, ::1]
    _hidden_counts: cython.const[uint8_t][:, ::1]
    _residuals: cython.float[:, :, ::1]
    _escapes: int32_t[:, ::1]
    _escape_count: Index
    _step: int32_t
    _tolerance: cython.float
    _vectors: cython.float[4096]  # of the blocks that are coded, in turn

    def search(
        self,
        tree: tuple,
        hidden: np.ndarray,
        hidden_counts: np.ndarray,
        step: int,
        tolerance: float,
        residuals: np.ndarray | None,
    ) -> np.ndarray:
        """Returns, in no order, a row for each block whose squared error passed the tolerance.

        The row has the block's number, then the correction of each pixel in steps.
        """
        self._children, self._planes = tree
        self._hidden, self._hidden_counts, self._residuals = hidden, hidden_counts, residuals
        self._step, self._tolerance = step, tolerance
        escapes = np.empty((hidden_counts.size, 1 + self._k), np.int32)
        self._escapes = escapes
        self.run()
        return escapes[: self._escape_count].copy()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_codewords(self, row: Index, column: Index, count: Index) -> cython.void:
        lanes = cython.declare(Index[64])
        leaves = cython.declare(int32_t[64])
        k: Index = self._k
        coded: Index = 0
        lane: Index
        j: Index
        for lane in range(count):
            r: Index = row + lane
            c: Index = column - lane * self._lag
            if self._hidden_counts[r, c] == k:
                continue
            vector: cython.p_float = self._vectors + coded * k
            corner: cython.pointer[uint16_t] = cython.address(
                self._plane[r * self._height, c * self._width]
            )
            for j in range(k):
                vector[j] = corner[self._pixel_steps[j]] - self._values[j * 64 + lane]
            if self._hidden_counts[r, c]:
                self._fill_hidden(r, c, vector)
            for j in range(k if self._residuals is not None else 0):
                self._residuals[r, c, j] = vector[j]
            lanes[coded] = lane
            coded += 1
        descend_batch(
            cython.address(self._children[0]),
            cython.address(self._planes[0, 0]),
            self._vectors,
            k,
            coded,
            leaves,
        )
        index: Index
        for index in range(coded):
            lane, vector = lanes[index], self._vectors + index * k
            r, c = row + lane, column - lane * self._lag
            self._nodes[r, c] = leaves[index]
            word: cython.pointer[cython.const[int32_t]] = cython.address(
                self._codewords[leaves[index], 0]
            )
            error: cython.float = 0
            for j in range(k):
                self._values[j * 64 + lane] += word[j]
                vector[j] -= word[j]
                error += vector[j] * vector[j]
            if error > self._tolerance:
                self._escape(r * self._nodes.shape[1] + c, lane, vector)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _fill_hidden(self, row: Index, column: Index, vector: cython.p_float) -> cython.void:
        """Any value will do for a hidden pixel; the mean of the others makes a likely vector."""
        hidden: cython.pointer[cython.const[uint8_t]] = cython.address(
            self._hidden[row * self._height, column * self._width]
        )
        total: cython.float = 0
        j: Index
        for j in range(self._k):
            total += 0 if hidden[self._pixel_steps[j]] else vector[j]
        for j in range(self._k):
            if hidden[self._pixel_steps[j]]:
                vector[j] = total / (self._k - self._hidden_counts[row, column])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _escape(self, block: Index, lane: Index, error: cython.p_float) -> cython.void:
        self._escapes[self._escape_count, 0] = block
        j: Index
        for j in range(self._k):
            steps: int32_t = cython.cast(
                int32_t, error[j] / self._step + (0.5 if error[j] > 0 else -0.5)
            )
            self._escapes[self._escape_count, 1 + j] = steps
            self._values[j * 64 + lane] += steps * self._step
        self._escape_count += 1
