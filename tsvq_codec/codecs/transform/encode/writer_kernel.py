# mypy: ignore-errors
"""Chooses coefficients' leaves by distortion + slope * rate, and lists their intervals."""

import cython
import numpy as np
from cython.cimports.libc.math import log2, lround, pow
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.arithmetic import float_bits, round_up
from cython.cimports.tsvq_codec.codecs.transform.coder_kernel import Coder
from cython.cimports.tsvq_codec.codecs.transform.constants import LANES, STRETCH_FLAG
from cython.cimports.tsvq_codec.codecs.transform.encode.trellis_kernel import best_subsets
from cython.cimports.tsvq_codec.entropy.rans_steps import raw_interval
from cython.cimports.tsvq_codec.vectors.rows_kernel import prefetch_rows

from tsvq_codec.vectors.rows_kernel import aligned

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.float])

# The step stays as it is while the expected total is within this share of the target.
TOLERANCE = cython.declare(cython.double, 0.008)
# The weight of the first estimate against the bits counted so far, as a share of the stripe.
PRIOR_SHARE = cython.declare(cython.double, 0.4)


@cython.final
@cython.cclass
class Throttle:
    """Rate control: meets a stripe's budget by changing the step a little between passes."""

    _rest: cython.double[:, ::1]
    _target: cython.double
    _foreseen: cython.double
    _passes: Index

    def __init__(self, pass_bits: np.ndarray, target: float) -> None:
        """`pass_bits` are the estimates of `Sampler.pass_bits`."""
        rest = np.zeros((len(pass_bits) + 1, 2))
        np.cumsum(np.maximum(pass_bits[::-1], 0), axis=0, out=rest[1:])
        self._rest, self._target = rest[::-1].copy(), target

    @cython.cfunc
    @cython.nogil
    def advise(self, spent: cython.double, stretch: cython.int) -> cython.int:
        """After each pass: the change to the stretch, which is in 64ths of the step."""
        self._passes += 1
        factor: cython.double = 1 + stretch / 64.0
        rest: cython.double = self._rest[self._passes, 0] + 1
        power: cython.double = max(2 * log2(rest / (self._rest[self._passes, 1] + 1)), 0.2)
        ahead: cython.double = rest * pow(factor, -power)
        before: cython.double = self._rest[self._passes - 1, 0] + 1
        slope: cython.double = max(2 * log2(before / (self._rest[self._passes - 1, 1] + 1)), 0.2)
        self._foreseen += max(before * pow(factor, -slope) - ahead, 0)
        # If the estimate has been off so far, it is likely to stay off by the same factor.
        doubt: cython.double = PRIOR_SHARE * self._rest[0, 0] + 1
        ahead *= (spent + doubt) / (self._foreseen + doubt)
        if abs(spent + ahead - self._target) < TOLERANCE * (self._target + ahead):
            return 0
        wanted: cython.double = factor * pow(ahead / max(self._target - spent, 1), 1 / power)
        change: cython.int = lround(64 * min(max(wanted, 0.8), 1.3)) - 64 - stretch
        return min(max(change, -8), 7)


@cython.final
@cython.cclass
class Writer(Coder):
    _source: cython.const[cython.float][:, :, ::1]
    _scales: cython.const[cython.float][::1]
    _predictors: cython.const[int32_t][::1]
    _intervals: uint32_t[::1]
    _count: Index
    _counted: Index  # the intervals whose bits are in `_spent`
    _spent: cython.double
    _throttle: Throttle
    _factor: cython.float
    _pass: cython.float[::1]
    _filled: Index
    _busy_values: cython.float[::1]
    _cells: int32_t[::1]
    _picks: cython.const[uint16_t][:, ::1]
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
        self._factor = 1
        self._intervals = np.empty(total * 13 // 4 + 64, np.uint32)
        capacity += LANES
        self._pass = aligned((capacity,))
        self._busy_values = aligned((capacity,))
        self._cells = aligned((capacity,), np.int32)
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
        self._costs, self._best_ranks, self._picks = search.costs, search.ranks, search.picks

    def intervals(self) -> uint32_t[::1]:
        return self._intervals[: self._count]

    def take_bits(self) -> float:
        """The bits put since this was last called."""
        bits, self._spent = self._bits(), 0
        return bits

    def steer(self, throttle: Throttle) -> None:
        self._throttle = throttle

    @cython.cfunc
    @cython.nogil
    def _bits(self) -> cython.double:
        intervals = cython.address(self._intervals[0])
        total: cython.longlong = 0  # of the lengths' logarithms, in units of 2**-23
        index: Index
        for index in range(self._counted, self._count):  # vectorised
            length: cython.float = cython.cast(int32_t, intervals[index] & 0xFFFF) + 1
            bits: int32_t = float_bits(length)
            # Approximate log2 from the float's bits, with a cubic correction, to within 0.001.
            x: int32_t = (bits >> 11) & 4095
            bulge: int32_t = x * (4096 - x)
            skew: int32_t = x * 321
            logarithm: uint32_t = bits - (127 << 23) + (bulge >> 12) * (866 - (skew >> 12))
            total += logarithm
        self._spent += 16 * (self._count - self._counted) - total / 8388608.0
        self._counted = self._count
        return self._spent

    @cython.cfunc
    @cython.nogil
    def change(self, stretch: cython.int, allowed: cython.bint) -> cython.int:
        change: cython.int = 0
        if self._throttle is not None:
            change = self._throttle.advise(self._bits(), stretch) * allowed
        if allowed:
            self._put(self._flag_intervals[2 * STRETCH_FLAG + (change != 0)])
        if change:
            self._put_bits(change + 8, 4)
            self._factor = 1 + (stretch + change) / 64.0
        return change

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
    def _put(self, interval: uint32_t) -> cython.void:
        self._intervals[self._count] = interval
        self._count += 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _put_bits(self, value: uint32_t, width: cython.int) -> cython.void:
        self._put(raw_interval(value, width))

    @cython.cfunc
    @cython.nogil
    def predictor(self, plane: Index) -> cython.int:
        self._put_bits(self._predictors[plane], 3)
        return self._predictors[plane]

    @cython.cfunc
    @cython.nogil
    def single(
        self, plane: Index, block: Index, guess: cython.float, level: cython.int
    ) -> cython.float:
        value: cython.float = (self._source[plane, 0, block] * self._scales[plane] - guess) * 1.25
        cell: Index = level << 8 | _cell(value)
        place: Index = self._count
        self._count += 1
        subset: Index = 2 * (self._costs[cell, 2] < self._costs[cell, 0])
        self._scalar_symbols[0] = self._code_far(cython.address(value), cell, subset)
        self._intervals[place] = self._scalar_intervals[self._scalar_symbols[0]]
        return value

    @cython.cfunc
    @cython.nogil
    def used(
        self, plane: Index, band: Index, start: Index, count: Index, context: cython.int
    ) -> cython.bint:
        source = cython.address(self._source[plane, band, start])
        prefetch_rows(cython.cast(Floats, source) + self._source.shape[2], 1, 0, count)
        values: Floats = cython.address(self._pass[self._filled])
        scale: cython.float = self._scales[plane] / self._factor
        sixteen: cython.float = 16
        least: int32_t = 40
        most: cython.float = 256
        gain: int32_t = 0  # of coding the values that stand out, in sixteenths of a squared step
        index: Index
        for index in range(count):  # vectorised
            values[index] = source[index] * scale
            square: int32_t = cython.cast(
                int32_t, min(values[index] * values[index] * sixteen, most)
            )
            gain += max(square, least) - least
        used: cython.bint = gain > 24
        self._filled += used * count
        self._put(self._flag_intervals[2 * context + used])
        return used

    @cython.cfunc
    @cython.nogil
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
        leaves: int32_t = round_up(escape, 8)
        for index in range(leaves):  # vectorised
            cost = terms[index] + x[0] * terms[width + index] + x[1] * terms[2 * width + index]
            cost += x[2] * terms[3 * width + index] + x[3] * terms[4 * width + index]
            best = min(best, cython.cast(int32_t, cost) << 8 | index)
        return best & 255

    @cython.cfunc
    @cython.nogil
    def _code_busy(self, levels: cython.pointer[uint8_t], out: Floats) -> cython.void:
        count: Index = 4 * self._busy_count
        rows: Index = (count + LANES - 1) // LANES
        busy: cython.pointer[int32_t] = self._busy
        values: Floats = cython.address(self._busy_values[0])
        cells: cython.pointer[int32_t] = cython.address(self._cells[0])
        subsets: cython.pointer[uint8_t] = cython.address(self._subsets[0])
        source: Floats = cython.address(self._pass[0])
        index: Index
        for index in range(self._busy_count):
            memcpy(values + 4 * index, source + busy[index], 16)
            memcpy(subsets + 4 * index, levels + busy[index], 4)
        for index in range(count):  # vectorised
            cells[index] = (subsets[index] << 8) | _cell(values[index])
        for index in range(count, rows * LANES):
            cells[index] = self._costs.shape[0] - 1  # where every subset is free
        best_subsets(
            cython.address(self._costs[0, 0]),
            cells,
            rows,
            cython.address(self._choices[0]),
            subsets,
        )
        # The usual symbols are looked up in a loop with no branch, in which the loads overlap.
        symbols, picks = self._scalar_symbols, cython.address(self._picks[0, 0])
        for index in range(count):  # vectorised
            symbols[index] = 8 * cells[index] + 2 * subsets[index] + (values[index] < 0)
        for index in range(count):
            symbols[index] = picks[symbols[index]]
        for index in range(rows):
            self._code_row(index * LANES, min((index + 1) * LANES, count))
        for index in range(count >> 2):
            memcpy(out + busy[index], values + 4 * index, 16)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _code_row(self, first: Index, end: Index) -> cython.void:
        """Put a symbol for each lane and then the escapes' numbers; values become codewords."""
        values: Floats = cython.address(self._busy_values[0])
        cells = cython.address(self._cells[0])
        subsets = cython.address(self._subsets[0])
        known = cython.address(self._scalar_intervals[0])
        intervals = cython.address(self._intervals[self._count]) - first
        symbols, codewords = self._scalar_symbols, self._values
        self._count += end - first
        index: Index
        for index in range(first, end):
            symbol: Index = symbols[index]
            if symbol:
                values[index] = codewords[symbol]
            else:
                symbol = self._code_far(values + index, cells[index], subsets[index])
                symbols[index] = symbol
            intervals[index] = known[symbol]

    @cython.cfunc
    @cython.nogil
    def _code_far(self, value: Floats, cell: Index, subset: Index) -> Index:
        """The symbol for any value, which becomes its codeword. Puts an escape's number only."""
        negative: int32_t = value[0] < 0
        rank: int32_t = self._best_ranks[cell, subset] + 2 * _periods(_sixteenths(value[0]))
        table: Index = 2 * (cell >> 8) + (subset & 1)
        direct: int32_t = self._direct[table]
        symbol: Index = self._scalar_offsets[table] + direct  # of zero, between the signed ranks
        if rank <= direct:
            symbol += -rank if negative else rank
            value[0] = self._values[symbol]
            return symbol
        symbol += direct + 1
        while symbol + 1 < self._scalar_offsets[table + 1] and self._ranks[symbol + 1] <= rank:
            symbol += 1
        width: int32_t = self._widths[symbol]
        extra: int32_t = rank - self._ranks[symbol]
        self._put_bits((extra & 0xFFF) << 1 | negative, min(width, 12) + 1)
        if width > 12:
            self._put_bits(extra >> 12, width - 12)
        magnitude: cython.float = self._values[symbol] + cython.cast(cython.float, 2 * extra)
        value[0] = -magnitude if negative else magnitude
        return symbol


@cython.cfunc
@cython.inline
@cython.nogil
def _sixteenths(value: cython.float) -> int32_t:
    sixteen: cython.float = 16
    most: cython.float = 5e8  # keeps a rank within the widest escape
    fine: cython.float = abs(value) * sixteen
    return cython.cast(int32_t, fine if fine < most else most)


@cython.cfunc
@cython.inline
@cython.nogil
def _periods(sixteenths: int32_t) -> int32_t:
    """From 12 steps on, the subsets repeat every 4 steps, which is 2 ranks."""
    start: int32_t = 192  # a bare number would make vector loops work in 64 bits
    return (max(sixteenths, start) - start) >> 6


@cython.cfunc
@cython.inline
@cython.nogil
def _cell(value: cython.float) -> int32_t:
    """One of the 256 rows that a class has in the search tables."""
    sixteenths: int32_t = _sixteenths(value)
    return sixteenths - (_periods(sixteenths) << 6)
