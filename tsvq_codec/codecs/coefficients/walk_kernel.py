# mypy: ignore-errors
"""Codes a plane, in either direction.

Many rows of blocks are open at once, each behind the one above it. In a step, each open block codes
one diagonal, until the lanes are full.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, uint8_t
from cython.cimports.libc.string import memcmp, memcpy, memset
from cython.cimports.tsvq_codec.codecs.coefficients.context_kernel import (
    Source,
    begin_block,
    gather,
    make_features,
    predict,
    scatter,
    take_values,
)
from cython.cimports.tsvq_codec.codecs.coefficients.layout import (
    CHUNK,
    DIAGONALS,
    EDGE_DIAGONALS,
    LANES,
    OPEN_ROWS,
    PADDED,
    PITCH,
    PRODUCTS,
    STILL_CONTEXTS,
    Diagonal,
    Lanes,
    Row,
)
from cython.cimports.tsvq_codec.codecs.coefficients.network_kernel import Network
from cython.cimports.tsvq_codec.codecs.coefficients.symbol_kernel import Symbols
from cython.cimports.tsvq_codec.codecs.lossless.arithmetic import rough_log

from tsvq_codec.codecs.coefficients.planes import ACROSS, DIAGONAL, DOWN

Index = cython.typedef(cython.Py_ssize_t)
Float = cython.typedef(cython.float)
Block = cython.typedef(cython.pointer[int16_t])

ZEROS = cython.declare(int16_t[64], [0] * 64)
# For each place, -1 if it lies at or after the middle, so that a load can mask a block's end.
LATER = cython.declare(int16_t[128], [0] * 64 + [-1] * 64)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _count_from(block: Block, start: Index) -> Index:
    """The values that are not zero, from a place on."""
    count: int16_t = 0
    k: Index
    for k in range(64):
        count += (block[k] != 0) & LATER[64 - start + k]
    return count


@cython.final
@cython.cclass
class Walk:
    """The working memory for the planes of one group."""

    lanes: Lanes
    rows: Row[OPEN_ROWS]
    diagonals: Diagonal[DIAGONALS]
    sources: Source[3]
    symbols: Symbols
    network: Network
    copied: Block  # the plane whose blocks the still ones copy; else they copy a neighbour
    columns: Index
    slopes: Float[:, ::1]  # of the last block in each column
    stats = cython.declare(object, visibility="readonly")
    n_lanes = cython.declare(Index, visibility="readonly")
    n_chunks = cython.declare(Index, visibility="readonly")
    n_blocks = cython.declare(Index, visibility="readonly")

    def __init__(self, symbols: Symbols, edges: Float[:, :, :]) -> None:
        """`edges` has the far weights, near weights and gains, of two measures, by frequency."""
        self.symbols = symbols
        d: Index
        i: Index
        for d in range(DIAGONALS):
            diagonal = cython.address(self.diagonals[d])
            diagonal.start = np.searchsorted(DIAGONAL, d)
            diagonal.length, diagonal.later = min(d + 1, DIAGONALS - d), d >= 8
            for i in range(diagonal.length):
                first_row, first_column = d < 8 and i == 0, d < 8 and i == d
                diagonal.from_above[i] = 0 if first_row else 1 if first_column else 0.5
                diagonal.from_left[i] = 1 - diagonal.from_above[i]
                if d < EDGE_DIAGONALS:
                    for side, measure in np.ndindex(2, 2):
                        frequency: Index = i if side else d - i
                        diagonal.far[side][measure][i + (7 - d) * side] = edges[
                            0, measure, frequency
                        ]
                        diagonal.near[side][measure][i] = edges[1, measure, frequency]
                        diagonal.gains[side][measure][i] = edges[2, measure, frequency]
        for i in range(64):
            down, across = int(DOWN[i]), int(ACROSS[i])
            self.lanes.places[0][i] = 512 * (down + across - 5)
            self.lanes.places[1][i] = 512 * (down - across)
            self.lanes.places[2][i] = 2048 * ((down == 0) + (across == 0) + (i == 0))
        for i in range(PITCH):
            self.lanes.steps[i] = 1

    def code(self, plane: object, references: list, copied: object, network: Network) -> None:
        """Fill the plane's residuals and still flags, and its values too if decoding."""
        pictures: Index = plane.values.shape[0]
        rows: Index = plane.form.rows
        self.columns, self.network = plane.form.columns, network
        self.slopes = np.zeros((pictures * self.columns, 4), np.float32)
        self.lanes.referring = bool(references)
        values: int16_t[:, :, :, ::1]
        residuals: int16_t[:, :, :, ::1]
        still: uint8_t[:, :, ::1]
        k: Index
        for k, each in enumerate([plane, *references]):
            values, residuals, still = each.values, each.residuals, each.still
            assert each.values.shape == (pictures, rows, self.columns, 64)
            self.sources[k].values = cython.address(values[0, 0, 0, 0])
            self.sources[k].residuals = cython.address(residuals[0, 0, 0, 0])
            self.sources[k].still, self.sources[k].unit = cython.address(still[0, 0, 0]), each.unit
        self.copied = cython.NULL
        if copied is not None:
            values = copied.values
            self.copied = cython.address(values[0, 0, 0, 0])
        for k in range(PADDED):
            self.lanes.place_steps[k] = plane.form.steps[min(k, 63)]
            self.lanes.places[3][k] = rough_log(self.lanes.place_steps[k]) // 2 - 1536
        done: Index[::1] = np.zeros(pictures * rows, np.intp)
        with cython.nogil:
            self._code_rows(pictures, rows, cython.address(done[0]))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _code_rows(self, pictures: Index, rows: Index, done: cython.pointer[Index]) -> cython.int:
        """The pictures' rows take turns. `done` counts each row's finished blocks."""
        lanes = cython.address(self.lanes)
        total: Index = pictures * rows
        busy = cython.declare(Index[OPEN_ROWS])
        first: Index = 0
        opened: Index = 0
        number: Index
        k: Index
        while first < total:
            busy_count: Index = 0
            lanes.count = 0
            for number in range(first, min(first + OPEN_ROWS, total)):
                row = cython.address(self.rows[number & (OPEN_ROWS - 1)])
                ready: Index = done[number - pictures] if number >= pictures else self.columns
                if number == opened:
                    if not ready:
                        break
                    row.block = (number % pictures * rows + number // pictures) * self.columns
                    row.picture_column = number % pictures * self.columns
                    row.column, row.diagonal, opened = 0, -1, opened + 1
                    memset(row.slopes, 0, 16)
                if row.diagonal < 0:
                    self._open_block(row, ready, number >= pictures)
                    done[number] = row.column
                    if row.diagonal < 0:
                        continue
                diagonal = cython.address(self.diagonals[row.diagonal])
                if lanes.count + diagonal.length > LANES:
                    break
                row.lane, busy[busy_count], busy_count = lanes.count, number, busy_count + 1
                lanes.count += diagonal.length
                gather(lanes, row, diagonal)
            self._code_lanes()
            for k in range(busy_count):
                number = busy[k]
                row = cython.address(self.rows[number & (OPEN_ROWS - 1)])
                self._next_diagonal(row, number >= pictures)
                done[number] = row.column
            while first < total and done[first] == self.columns:
                first += 1
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _code_lanes(self) -> cython.int:
        lanes = cython.address(self.lanes)
        lanes.chunks = (lanes.count + CHUNK - 1) // CHUNK
        self.n_lanes += lanes.count
        self.n_chunks += lanes.chunks
        self.symbols.make_room(2 * LANES + OPEN_ROWS)
        make_features(lanes)
        self.network.run(lanes)
        predict(lanes)
        self.symbols.values(lanes)
        self.network.observe(lanes, self.symbols)
        take_values(lanes)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _open_block(
        self, row: cython.pointer[Row], ready: Index, has_above: cython.bint
    ) -> cython.int:
        """Pass over still blocks, and begin the next other one, if it is before column `ready`."""
        own: Source = self.sources[0]
        self.symbols.make_room(ready - row.column)
        k: Index
        while row.column < ready:
            left: Index = row.block - 1 if row.column else -1
            above: Index = row.block - self.columns if has_above else -1
            source: Block = ZEROS
            if self.copied:
                source = self.copied + 64 * row.block
            elif max(left, above) >= 0:
                source = own.values + 64 * max(left, above)
            context: Index = own.still[left] if left >= 0 else 0
            context += 2 * own.still[above] if has_above else 0
            context += 4 * ((source[1] | source[2] | source[3] | source[4] | source[5]) == 0)
            if self.lanes.referring:
                context += 8 * self.sources[1].still[row.block]
                context += 16 * self.sources[2].still[row.block]
            values: Block = own.values + 64 * row.block
            still: cython.bint = not self.symbols.decoding and memcmp(values, source, 128) == 0
            still = self.symbols.flag(cython.address(self.network.chances[context]), still)
            own.still[row.block] = still
            if not still:
                begin_block(
                    row, cython.address(self.lanes), self.diagonals, self.sources, left, above
                )
                for k in range(4):
                    inherited: Float = (
                        row.slopes[k] + self.slopes[row.picture_column + row.column, k]
                    )
                    row.sums[1 + PRODUCTS + k][0] = inherited * cython.cast(Float, 0.25)
                if not self.symbols.decoding:
                    memcpy(row.wanted, values, 128)
                    row.wanted[0] -= row.offset
                row.diagonal = 0
                self.n_blocks += 1
                break
            if self.symbols.decoding:
                memcpy(values, source, 128)
            memset(own.residuals + 64 * row.block, 0, 128)
            row.block, row.column = row.block + 1, row.column + 1
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _next_diagonal(self, row: cython.pointer[Row], has_above: cython.bint) -> cython.void:
        """After a diagonal of zeros, a flag says whether the rest of the block is zero too."""
        diagonal = cython.address(self.diagonals[row.diagonal])
        scatter(cython.address(self.lanes), row, diagonal)
        own: Source = self.sources[0]
        end: Index = diagonal.start + diagonal.length
        any_value: int16_t = 0
        k: Index
        for k in range(8):
            any_value |= self.lanes.values[row.lane + k] & ~LATER[64 - diagonal.length + k]
        if end < 64:
            ends: cython.bint = False
            if row.diagonal and not any_value:
                values: Block = own.values + 64 * row.block
                near: Index = _count_from(values - 64, end) if row.column else 0
                near += _count_from(values - 64 * self.columns, end) if has_above else 0
                context: Index = 3 * row.diagonal + (near > 0) + (near > 3)
                context *= 2
                if self.lanes.referring:
                    first: Source = self.sources[1]
                    if first.unit == 1:
                        context += _count_from(first.values + 64 * row.block, end) > 0
                scale: Index = self.lanes.scales[row.lane + diagonal.length // 2]
                context = 4 * context + (scale > -3300) + (scale > -2700) + (scale > -2100)
                ends = not self.symbols.decoding and _count_from(values, end) == 0
                chance = cython.address(self.network.chances[STILL_CONTEXTS + context])
                ends = self.symbols.flag(chance, ends)
            if not ends:
                row.diagonal += 1
                return
        row.values[0] += row.offset
        for k in range(64):
            row.values[k] &= ~LATER[64 - end + k]
            row.residuals[k] &= ~LATER[64 - end + k]
        if self.symbols.decoding:
            memcpy(own.values + 64 * row.block, row.values, 128)
        memcpy(own.residuals + 64 * row.block, row.residuals, 128)
        for k in range(4):
            row.slopes[k] = row.sums[1 + PRODUCTS + k][diagonal.length // 2]
            self.slopes[row.picture_column + row.column, k] = row.slopes[k]
        row.block, row.column, row.diagonal = row.block + 1, row.column + 1, -1
