# mypy: ignore-errors
"""Stores a plane so that the blocks which can be coded together lie side by side.

A block is predicted from blocks to its left and above. So none of the blocks on a diagonal, where
`column + lag * row` is constant, waits for another. A *skewed plane* has one layer for each pixel
of a block, and a last one for the size of its coded vector. In a layer, a diagonal is one stretch
of memory, and a given neighbour is at the same distance from every block.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t, uint8_t, uint16_t

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.float])
sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)

REACH = 4  # how far a tap may lie outside its block, in pixels
MAGNITUDE_REACH = 2  # the same for a tap on the vectors' sizes, in blocks
_SPARE_LANES = 32  # loops read this far past the end of a diagonal


def lag_of(block_width: int) -> int:
    return 3 if block_width == 1 else 2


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


def round_levels(
    levels: cython.const[cython.float][:, ::1], span: int, low: int, out: sample[:, :]
) -> None:
    """Clip and round, halves to even, and add `low`. The columns of `out` must be adjacent."""
    top: cython.float = span
    zero: cython.float = 0
    rounder: cython.float = 1 << 23  # a sum with this has no fraction left
    offset: int32_t = low - (1 << 23)
    y: Index
    x: Index
    with cython.nogil:
        for y in range(out.shape[0]):
            line: cython.pointer[cython.const[cython.float]] = cython.address(levels[y, 0])
            pixels: cython.pointer[sample] = cython.address(out[y, 0])
            count: Index = out.shape[1]
            for x in range(count):
                pixels[x] = cython.cast(int32_t, min(max(line[x], zero), top) + rounder) + offset


@cython.final
@cython.cclass
class Diagonals:
    """The layout of skewed planes of so many blocks. With `margins`, they can be extended."""

    def __init__(self, block: tuple, rows: Index, columns: Index, margins: cython.bint) -> None:
        self.height, self.width = block
        self.k, self.rows, self.columns = self.height * self.width, rows, columns
        self.lag = lag_of(self.width)
        self.count = columns + self.lag * (rows - 1)
        reach: Index = max(-(-REACH // min(block)), MAGNITUDE_REACH)
        self.margin = reach if margins else 0
        all_rows: Index = rows + 2 * self.margin
        self.stride = min(all_rows, (columns + 2 * self.margin) // self.lag + 1)
        self.origin = reach * ((1 + self.lag) * self.stride + 1)
        self.layer = self.place(rows - 1, columns - 1) + self.origin + _SPARE_LANES

    def place(self, row: Index, column: Index) -> Index:
        return self.origin + (column + self.lag * row) * self.stride + row

    def first_row(self, diagonal: Index) -> Index:
        return max(diagonal - self.columns + self.lag, 0) // self.lag

    def end_row(self, diagonal: Index) -> Index:
        return min(self.rows, diagonal // self.lag + 1)

    def put_diagonal(
        self,
        values: cython.pointer[cython.const[cython.float]],
        layer: Index,
        diagonal: Index,
        levels: Floats,
    ) -> cython.void:
        """Copy a diagonal's values, which lie at pixel * `layer` + row, to a plane of pixels."""
        line: Index = self.columns * self.width
        stride: Index = self.height * line - self.lag * self.width
        first: Index = self.first_row(diagonal)
        end: Index = self.end_row(diagonal)
        y: Index
        x: Index
        row: Index
        levels += diagonal * self.width
        if self.height == self.width == 2:  # the usual block, in one loop
            for row in range(first, end):
                block: Floats = levels + row * stride
                block[0], block[1] = values[row], values[layer + row]
                block[line], block[line + 1] = values[2 * layer + row], values[3 * layer + row]
            return
        for y in range(self.height):
            for x in range(self.width):
                for row in range(first, end):
                    levels[row * stride + y * line + x] = values[(y * self.width + x) * layer + row]

    def new_levels(self) -> np.ndarray:
        """Rows x columns of pixels, in whole blocks."""
        return np.empty((self.rows * self.height, self.columns * self.width), np.float32)

    def new_plane(self) -> np.ndarray:
        return np.zeros((self.k + 1) * self.layer, np.float32)

    def skew(self, levels: cython.const[cython.float][:, ::1]) -> np.ndarray:
        """A skewed copy of a plane of whole blocks."""
        result = self.new_plane()
        plane: cython.float[::1] = result
        stride: Index = self.stride
        width: Index = self.width
        y: Index
        x: Index
        column: Index
        with cython.nogil:
            for y in range(self.rows * self.height):
                for x in range(width):
                    line: Floats = cython.address(plane[_line_start(self, y, x)])
                    pixels = cython.address(levels[y, x])
                    for column in range(self.columns):
                        line[column * stride] = pixels[column * width]
        return result

    def straighten(self, plane: cython.float[::1]) -> np.ndarray:
        """The levels of a skewed plane, as rows x columns of pixels."""
        result = self.new_levels()
        levels: cython.float[:, ::1] = result
        diagonal: Index
        with cython.nogil:
            for diagonal in range(self.count):
                values: Floats = cython.address(plane[self.place(0, diagonal)])
                self.put_diagonal(values, self.layer, diagonal, cython.address(levels[0, 0]))
        return result

    def extend(self, plane: cython.float[::1]) -> None:
        """Fill the margins with the nearest levels of the plane."""
        last_row: Index = self.rows * self.height - 1
        stride: Index = self.stride
        y: Index
        x: Index
        column: Index
        with cython.nogil:
            for y in range(-self.margin * self.height, last_row + 1 + self.margin * self.height):
                inside: Index = min(max(y, 0), last_row)
                left: cython.float = plane[_line_start(self, inside, 0)]
                end: Index = _line_start(self, inside, self.width - 1)
                right: cython.float = plane[end + (self.columns - 1) * stride]
                for x in range(self.width):
                    line: Floats = cython.address(plane[_line_start(self, y, x)])
                    for column in range(self.margin):
                        line[(-1 - column) * stride] = left
                        line[(self.columns + column) * stride] = right
                    if y != inside:
                        nearest: Floats = cython.address(plane[_line_start(self, inside, x)])
                        for column in range(self.columns):
                            line[column * stride] = nearest[column * stride]


@cython.cfunc
@cython.inline
@cython.nogil
def _line_start(layout: Diagonals, y: Index, x: Index) -> Index:
    """Where pixel (y, x) of the first column of blocks lies. `y` may be in the margin."""
    below: Index = y + layout.margin * layout.height
    pixel: Index = below % layout.height * layout.width + x
    return pixel * layout.layer + layout.place(below // layout.height - layout.margin, 0)
