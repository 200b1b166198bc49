# mypy: ignore-errors
"""Chooses coefficients' leaves by distortion + slope * rate, and lists their intervals."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.codecs.transform.coder_kernel import LANES, Coder
from cython.cimports.tsvq_codec.codecs.transform.trellis_kernel import best_subsets

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.float])


@cython.final
@cython.cclass
class Writer(Coder):
    _source: cython.const[cython.float][:, :, ::1]
    _scales: cython.const[cython.float][::1]
    _predictors: cython.const[int32_t][::1]
    _intervals: uint32_t[::1]
    _count: Index
    _pass: cython.float[::1]
    _filled: Index
    _bins: int32_t[::1]
    _folds: int32_t[::1]
    _choices: uint16_t[::1]
    _subsets: uint8_t[::1]
    _flag_intervals: cython.const[uint32_t][::1]
    _vector_intervals: cython.const[uint32_t][::1]
    _scalar_intervals: cython.const[uint32_t][::1]
    _vector_offsets: cython.const[int32_t][::1]
    _scalar_offsets: cython.const[int32_t][::1]
    _leaves: cython.const[cython.float][:, :, ::1]
    _reaches: cython.const[cython.float][:, ::1]
    _costs: cython.const[int16_t][:, ::1]
    _best_ranks: cython.const[uint8_t][:, ::1]
    _direct: cython.const[int32_t][::1]

    def __init__(self, search: object, capacity: Index, source: tuple, total: Index) -> None:
        """`source` is the coefficients, and each plane's 1 / step and predictor of means.

        The stream will hold at most `total` coefficients and flags.
        """
        codebook = search.codebook
        super().__init__(codebook, capacity)
        self._source, self._scales, self._predictors = source
        self._intervals = np.empty(total * 13 // 4 + 64, np.uint32)
        capacity += LANES
        self._pass = np.empty(capacity, np.float32)
        self._bins, self._folds = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
        self._choices, self._subsets = (
            np.empty(2 * capacity, np.uint16),
            np.empty(capacity, np.uint8),
        )
        self._flag_intervals = codebook.flags.intervals
        self._vector_intervals = codebook.vectors.intervals
        self._scalar_intervals = codebook.scalars.intervals
        self._vector_offsets = codebook.vectors.offsets
        self._scalar_offsets = codebook.scalars.offsets
        self._leaves, self._reaches, self._direct = search.leaves, search.reaches, search.direct
        self._costs, self._best_ranks = search.costs, search.ranks

    def intervals(self) -> uint32_t[::1]:
        return self._intervals[: self._count]

    def quantize(self, values: cython.const[cython.float][::1], levels: uint8_t[::1]) -> tuple:
        """For training: one pass's codewords, and its symbols as `list_symbols` has them."""
        out: cython.float[::1] = np.empty(values.shape[0], np.float32)
        symbols: int32_t[::1] = np.empty(values.shape[0], np.int32)
        with cython.nogil:
            memcpy(cython.address(self._pass[0]), cython.address(values[0]), 4 * values.shape[0])
            self.code(cython.address(levels[0]), cython.address(out[0]), values.shape[0])
            self.list_symbols(cython.address(symbols[0]))
        return out.base, symbols.base

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _put(self, interval: uint32_t) -> cython.void:
        self._intervals[self._count] = interval
        self._count += 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _put_bits(self, value: uint32_t, width: cython.int) -> cython.void:
        self._put(value << 32 - width | (1 << 16 - width) - 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _symbol(self, table: Index, rank: int32_t, negative: int32_t) -> int32_t:
        """A table holds ranks -direct to direct, and then escapes of rising rank."""
        direct: int32_t = self._direct[table]
        if rank <= direct:
            return self._scalar_offsets[table] + direct + ((rank ^ -negative) + negative)
        symbol: int32_t = self._scalar_offsets[table] + 2 * direct + 1
        while symbol + 1 < self._scalar_offsets[table + 1] and self._ranks[symbol + 1] <= rank:
            symbol += 1
        return symbol

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _escape(self, symbol: Index, rank: int32_t, negative: int32_t) -> cython.float:
        width: int32_t = self._widths[symbol]
        extra: int32_t = rank - self._ranks[symbol]
        self._put_bits((extra & 0xFFF) << 1 | negative, min(width, 12) + 1)
        if width > 12:
            self._put_bits(extra >> 12, width - 12)
        value: cython.float = self._values[symbol] + cython.cast(cython.float, 2 * extra)
        return -value if negative else value

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def predictor(self, plane: Index) -> cython.int:
        self._put_bits(self._predictors[plane], 3)
        return self._predictors[plane]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def single(
        self, plane: Index, block: Index, guess: cython.float, level: cython.int
    ) -> cython.float:
        value: cython.float = (self._source[plane, 0, block] * self._scales[plane] - guess) * 1.25
        fold: int32_t = 0
        cell: int32_t = _bin(value, level, cython.address(fold))
        subset: Index = 2 * (self._costs[cell, 2] < self._costs[cell, 0])
        rank: int32_t = self._best_ranks[cell, subset] + fold
        symbol: int32_t = self._symbol(2 * level, rank, value < 0)
        self._put(self._scalar_intervals[symbol])
        self._scalar_symbols[0] = symbol
        return (
            self._escape(symbol, rank, value < 0) if self._widths[symbol] else self._values[symbol]
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def used(
        self, plane: Index, band: Index, start: Index, count: Index, context: cython.int
    ) -> cython.bint:
        source = cython.address(self._source[plane, band, start])
        values: Floats = cython.address(self._pass[self._filled])
        scale: cython.float = self._scales[plane]
        sixteen: cython.float = 16
        most: cython.float = 256
        gain: int32_t = 0  # of coding the values that stand out, in sixteenths of a squared step
        index: Index
        for index in range(count):
            values[index] = source[index] * scale
            gain += max(
                cython.cast(int32_t, min(values[index] * values[index] * sixteen, most)) - 40, 0
            )
        used: cython.bint = gain > 24
        self._filled += used * count
        self._put(self._flag_intervals[2 * context + used])
        return used

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def code(self, levels: cython.pointer[uint8_t], out: Floats, count: Index) -> cython.void:
        self.sort(levels, count)
        index: Index
        for index in range(self._quiet_count):
            table: Index = self._classes[index]
            leaf: int32_t = self._leaf(table, cython.address(self._pass[self._quiet[index]]))
            self._vector_symbols[index] = self._vector_offsets[table] + leaf
            self._put(self._vector_intervals[self._vector_symbols[index]])
        self.place_vectors(levels, out)
        self._code_busy(levels, out)
        self._filled = 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _leaf(self, table: Index, x: Floats) -> int32_t:
        """The best leaf for a quiet vector. Leaf 0 is zero, and the last one is the escape."""
        norm: cython.float = x[0] * x[0] + x[1] * x[1] + x[2] * x[2] + x[3] * x[3]
        if norm < self._reaches[table, 0]:
            return 0
        escape: int32_t = self._vector_offsets[table + 1] - self._vector_offsets[table] - 1
        if norm > 1000:
            return escape
        cost: cython.float = self._reaches[table, 1] - norm
        index: int32_t
        for index in range(4):
            cost += min(x[index] * x[index] + 0.2, 1.6 + 0.2 * abs(x[index]))
        # A cost in fixed point, with the leaf in its low bits, makes the search a plain minimum.
        best: int32_t = cython.cast(int32_t, 256 * cost) << 8 | escape
        width: Index = self._leaves.shape[2]
        terms = cython.address(self._leaves[table, 0, 0])
        for index in range(escape + 7 & ~7):
            cost = terms[index] + x[0] * terms[width + index] + x[1] * terms[2 * width + index]
            cost += x[2] * terms[3 * width + index] + x[3] * terms[4 * width + index]
            best = min(best, cython.cast(int32_t, cost) << 8 | index)
        return best & 255

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _code_busy(self, levels: cython.pointer[uint8_t], out: Floats) -> cython.void:
        count: Index = 4 * self._busy_count
        rows: Index = (count + LANES - 1) // LANES
        values: Floats = cython.address(self._pass[0])
        bins: cython.pointer[int32_t] = cython.address(self._bins[0])
        folds: cython.pointer[int32_t] = cython.address(self._folds[0])
        subsets: cython.pointer[uint8_t] = cython.address(self._subsets[0])
        ranks = cython.declare(int32_t[LANES])
        first: Index
        index: Index
        lane: Index
        place: Index
        row: Index
        for first in range(0, count, 4):
            place = self._busy[first >> 2]
            for lane in range(4):
                bins[first + lane] = _bin(values[place + lane], levels[place + lane], ranks + lane)
            memcpy(folds + first, ranks, 16)
        for index in range(count, rows * LANES):
            bins[index] = self._costs.shape[0] - 1  # where every subset is free
        best_subsets(
            cython.address(self._costs[0, 0]), bins, rows, cython.address(self._choices[0]), subsets
        )
        for row in range(rows):
            first = row * LANES
            escapes: cython.int = 0
            lanes: Index = min(LANES, count - first)
            intervals: cython.pointer[uint32_t] = cython.address(self._intervals[self._count])
            for lane in range(lanes):
                index = first + lane
                place = self._busy[index >> 2] + (lane & 3)
                ranks[lane] = self._best_ranks[bins[index], subsets[index]] + folds[index]
                table: Index = 2 * (bins[index] >> 8) | subsets[index] & 1
                symbol: Index = self._symbol(table, ranks[lane], values[place] < 0)
                self._scalar_symbols[index], intervals[lane] = (
                    symbol,
                    self._scalar_intervals[symbol],
                )
                out[place] = self._values[symbol]
                escapes |= self._widths[symbol]
            self._count += lanes
            for lane in range(lanes if escapes else 0):
                symbol = self._scalar_symbols[first + lane]
                if self._widths[symbol]:
                    place = self._busy[first + lane >> 2] + (lane & 3)
                    out[place] = self._escape(symbol, ranks[lane], values[place] < 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _bin(value: cython.float, level: int32_t, fold: cython.pointer[int32_t]) -> int32_t:
    """The row of the search tables: 256 a class, in sixteenths of a step.

    From 12 steps on, leaves repeat every 4 steps, so a value is folded back by whole periods, and
    `fold` is the ranks that this takes off.
    """
    sixteen: cython.float = 16
    most: cython.float = 5e8  # keeps a rank within the widest escape
    fine: cython.float = abs(value) * sixteen
    cell: int32_t = cython.cast(int32_t, fine if fine < most else most)
    periods: int32_t = max(cell - 192, 0) >> 6
    fold[0] = 2 * periods
    return (level << 8) + cell - (periods << 6)
