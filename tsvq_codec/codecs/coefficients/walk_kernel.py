# mypy: ignore-errors
"""Codes a plane, in either direction.

Many rows of blocks are open at once, each behind the one above it. In a step, each open block codes
one diagonal, until the lanes are full.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, uint8_t
from cython.cimports.libc.string import memcmp, memcpy, memset
from cython.cimports.tsvq_codec.arithmetic import float_bits
from cython.cimports.tsvq_codec.codecs.coefficients.context_kernel import (
    add_products,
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
    STILL,
    STILL_CONTEXTS,
    Diagonal,
    Lanes,
    Row,
    Source,
    aligned,
)
from cython.cimports.tsvq_codec.codecs.coefficients.network_kernel import Network
from cython.cimports.tsvq_codec.codecs.coefficients.symbol_kernel import Symbols

from tsvq_codec.codecs.coefficients.planes import DIAGONAL

Index = cython.typedef(cython.Py_ssize_t)
Float = cython.typedef(cython.float)
Block = cython.typedef(cython.pointer[int16_t])

ZEROS = cython.declare(int16_t[64], [0] * 64)
# From index 64 - n on, this is a mask that keeps the first n of a block's numbers.
KEEP = cython.declare(int16_t[128], [-1] * 64 + [0] * 64)
DIAGONAL_AT = cython.declare(int16_t[64], DIAGONAL.tolist())


@cython.cfunc
@cython.inline
@cython.nogil
def _extent(block: Block) -> Index:
    """The last diagonal that has a value other than zero, or 0."""
    last: int16_t = 0
    k: Index
    for k in range(64):
        diagonal: int16_t = DIAGONAL_AT[k] & -cython.cast(int16_t, block[k] != 0)
        last = max(last, diagonal)
    return last


@cython.final
@cython.cclass
class Walk:
    """The working memory for the planes of one group."""

    memory: bytearray
    lanes: cython.pointer[Lanes]
    rows: cython.pointer[Row]
    diagonals: Diagonal[DIAGONALS]
    sources: Source[3]
    copying: cython.bint  # whether still blocks copy the first reference, and not a neighbour
    columns: Index
    products: Float[:, ::1]  # of the last block in each column that was not still
    edges: cython.const[Float][:, :, ::1]
    symbols: Symbols
    network: Network

    def __init__(self, symbols: Symbols, edges: np.ndarray) -> None:
        """`edges` has the far weights, near weights and gains, of two measures, by frequency."""
        self.symbols, self.edges = symbols, edges
        rows_bytes: Index = OPEN_ROWS * cython.sizeof(Row)
        self.memory = bytearray(rows_bytes + cython.sizeof(Lanes) + 64)
        self.rows = cython.cast(cython.pointer[Row], aligned(self.memory))
        self.lanes = cython.cast(cython.pointer[Lanes], self.rows + OPEN_ROWS)

    @cython.cfunc
    @cython.exceptval(check=True)
    def _describe_diagonals(self, steps: tuple) -> None:
        place: Index = 0
        d: Index
        i: Index
        side: Index
        measure: Index
        for d in range(DIAGONALS):
            diagonal = cython.address(self.diagonals[d])
            diagonal.start, diagonal.length = place, min(d + 1, DIAGONALS - d)
            diagonal.later, diagonal.column = d > 7, max(7 - d, 0)
            diagonal.ahead = diagonal.length - (d >= 7)
            for i in range(diagonal.length):
                down: Index = i + max(d - 7, 0)
                across: Index = d - down
                step: Float = steps[place]
                place += 1
                diagonal.from_above[i] = (down > 0) + (down > 0 and across == 0)
                diagonal.from_left[i] = (across > 0) + (across > 0 and down == 0)
                diagonal.places[0][i] = 512 * (d - 5)
                diagonal.places[1][i] = 512 * (down - across)
                diagonal.places[2][i] = 2048 * ((down == 0) + (across == 0) + (d == 0))
                diagonal.places[3][i] = (float_bits(step) >> 14) - (130 << 9)
                if d >= EDGE_DIAGONALS:
                    continue
                for side in range(2):
                    frequency: Index = down if side else across
                    for measure in range(2):
                        far: Float = self.edges[0, measure, frequency] * step
                        diagonal.far[side][measure][i + diagonal.column * side] = far
                        diagonal.near[side][measure][i] = self.edges[1, measure, frequency] * step
                        diagonal.gains[side][measure][i] = self.edges[2, measure, frequency] / step

    def code(self, plane: object, references: list, copying: bool, network: Network) -> None:
        """Fill the plane's misses and marks, and its values too if decoding."""
        pictures: Index = plane.values.shape[0]
        rows: Index = plane.form.rows
        self.columns, self.network, self.copying = plane.form.columns, network, copying
        self.products = np.zeros((pictures * self.columns, 4), np.float32)
        self.lanes.referring = bool(references)
        self._describe_diagonals(plane.form.steps)
        k: Index
        place: Index
        for k, each in enumerate([plane, *references]):
            assert each.values.shape == each.misses.shape == (pictures, rows, self.columns, 64)
            values: int16_t[:, :, :, ::1] = each.values
            misses: int16_t[:, :, :, ::1] = each.misses
            marks: uint8_t[:, :, ::1] = each.marks
            self.sources[k].values = cython.address(values[0, 0, 0, 0])
            self.sources[k].misses = cython.address(misses[0, 0, 0, 0])
            self.sources[k].marks = cython.address(marks[0, 0, 0])
            for place, (theirs, own) in enumerate(
                zip(each.form.steps, plane.form.steps, strict=True)
            ):
                scale: Float = cython.cast(Float, 4 * theirs) / cython.cast(Float, own)
                self.sources[k].scales[place] = min(scale, 1024)
        done: Index[::1] = np.zeros(pictures * rows, np.intp)
        with cython.nogil:
            self._code_rows(pictures, rows, cython.address(done[0]))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _code_rows(self, pictures: Index, rows: Index, done: cython.pointer[Index]) -> cython.int:
        """The pictures' rows take turns. `done` counts each row's finished blocks."""
        lanes = self.lanes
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
                    memset(row.products, 0, cython.sizeof(row.products))
                if row.diagonal < 0:
                    if row.column < ready:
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
                row = cython.address(self.rows[busy[k] & (OPEN_ROWS - 1)])
                self._next_diagonal(row, busy[k] >= pictures)
                done[busy[k]] = row.column
            while first < total and done[first] == self.columns:
                first += 1
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _code_lanes(self) -> cython.int:
        lanes = self.lanes
        lanes.chunks = (lanes.count + CHUNK - 1) // CHUNK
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
        own = cython.address(self.sources[0])
        self.symbols.make_room(ready - row.column)
        k: Index
        while row.column < ready:
            left: Index = row.block - 1 if row.column else -1
            above: Index = row.block - self.columns if has_above else -1
            source = own + self.copying
            copied: Index = row.block if self.copying else max(left, above)
            original: Block = source.values + 64 * copied if copied >= 0 else ZEROS
            mark: Index = source.marks[copied] | STILL if copied >= 0 else STILL
            context: Index = mark == STILL
            context += 2 * (own.marks[left] // STILL) if left >= 0 else 0
            context += 4 * (own.marks[above] // STILL) if has_above else 0
            if self.lanes.referring:
                context += 8 * (self.sources[1].marks[row.block] // STILL)
                context += 16 * (self.sources[2].marks[row.block] // STILL)
            values: Block = own.values + 64 * row.block
            still: cython.bint = not self.symbols.decoding and memcmp(values, original, 128) == 0
            if not self.symbols.flag(cython.address(self.network.chances[context]), still):
                for k in range(4):
                    row.products[k] += self.products[row.picture_column + row.column, k]
                    row.products[k] *= cython.cast(Float, 0.375)
                begin_block(row, self.sources, self.lanes.referring, self.diagonals, left, above)
                row.diagonal, row.extent, row.promised = 0, 0, False
                if not self.symbols.decoding:
                    memcpy(row.values, values, 128)
                    row.values[0] -= row.offset
                    row.extent = _extent(values)
                break
            if self.symbols.decoding:
                memcpy(values, original, 128)
            memcpy(own.misses + 64 * row.block, ZEROS, 128)
            own.marks[row.block] = mark
            row.block, row.column = row.block + 1, row.column + 1
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _next_diagonal(self, row: cython.pointer[Row], has_above: cython.bint) -> cython.void:
        """After each diagonal, a flag says whether the rest of the block is zero."""
        d: Index = row.diagonal
        diagonal = cython.address(self.diagonals[d])
        scatter(self.lanes, row, diagonal)
        own = cython.address(self.sources[0])
        count: int16_t = 0
        k: Index
        for k in range(8):
            count += (self.lanes.values[row.lane + k] != 0) & KEEP[64 - diagonal.length + k]
        if self.symbols.decoding:
            memcpy(row.values + diagonal.start, self.lanes.values + row.lane, 16)
            row.extent = d if count else row.extent
        row.promised &= count == 0
        if d < DIAGONALS - 1:
            row.diagonal += 1
            if row.promised:
                return
            left: Index = own.marks[row.block - 1] % STILL if row.column else 0
            above: Index = own.marks[row.block - self.columns] % STILL if has_above else 0
            context: Index = 3 * d + min(count, 2)
            context = 4 * context + (left > d) + (above > d) + (left + above > 2 * d + 4)
            context *= 2
            if self.lanes.referring:
                context += self.sources[1].marks[row.block] % STILL > d
            scale: Index = self.lanes.scales[row.lane + diagonal.length // 2]
            context = 8 * context + min((scale + 4096) // 400, 7)
            chance = cython.address(self.network.chances[STILL_CONTEXTS + context])
            if not self.symbols.flag(chance, row.extent <= d):
                row.promised = True
                return
        keep: Block = KEEP + 64 - diagonal.start - diagonal.length
        for k in range(64):
            row.values[k] &= keep[k]
            row.misses[8 + k] &= keep[k]
        if self.lanes.referring:
            add_products(row)
            memcpy(
                cython.address(self.products[row.picture_column + row.column, 0]), row.products, 16
            )
        if self.symbols.decoding:
            memcpy(own.values + 64 * row.block, row.values, 128)
            own.values[64 * row.block] += row.offset
        memcpy(own.misses + 64 * row.block, row.misses + 8, 128)
        own.marks[row.block] = row.extent
        row.block, row.column, row.diagonal = row.block + 1, row.column + 1, -1
