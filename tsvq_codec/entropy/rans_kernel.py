# mypy: ignore-errors
# ruff: noqa: F821  (this module's .pxd file defines those names)
# distutils: extra_compile_args = -fno-tree-slp-vectorize -funroll-loops -finline-limit=2000
# (Packing the four states into a vector at each call would only delay the next one.)
"""The one entropy coder: rANS with four interleaved states.

A symbol is coded as its *interval* of the 65,536 slots, packed as ``start << 16 | length - 1``.
An encoder lists its intervals in decoding order and calls `encode`. A state stays within
[2**24, 2**40), and moves to and from the stream 16 bits at a time.

A table of 11 bits leaves the low 5 bits of a slot free, so up to 5 raw bits can be *attached* to
its symbols. They are coded in the same step, which is far quicker than an interval of their own.
"""

from functools import cache

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.entropy.batch import ATTACHING_BITS, BATCH, MOST_ATTACHED, Batch
from cython.cimports.tsvq_codec.entropy.rans_steps import raw_interval, refill, without

from tsvq_codec.errors import FormatError

Index = cython.typedef(cython.Py_ssize_t)

LOWEST_STATE = cython.declare(uint64_t, 1 << 24)
STATE_BYTES = cython.declare(cython.Py_ssize_t, 5)
ATTACHING_TABLE_BITS = ATTACHING_BITS
Bytes = cython.typedef(cython.pointer[cython.const[uint8_t]])


@cython.final
@cython.cclass
class Tables:
    """Static frequency tables, each of which sums to ``2**bits``.

    Symbols are numbered through all the tables: table t has ``offsets[t]`` to ``offsets[t + 1]``,
    and ``intervals[symbol]`` is what `encode` takes. The numbers may come from a file.
    """

    def __init__(self, frequencies: np.ndarray, sizes: np.ndarray, bits: int) -> None:
        frequencies, sizes = frequencies.astype(np.int64), sizes.astype(np.int64)
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        if not (
            1 <= bits <= 16
            and 0 < len(sizes) << bits <= 1 << 24
            and sizes.min() > 0
            and offsets[len(sizes)] == len(frequencies) <= 1 << 16
            and frequencies.min() > 0
            and (np.add.reduceat(frequencies, offsets[: len(sizes)]) == 1 << bits).all()
        ):
            raise FormatError("damaged: a frequency table does not add up")
        lengths = frequencies << (16 - bits)
        starts = (np.cumsum(lengths) - lengths) & 0xFFFF
        self.bits, self.count, self.offsets = bits, len(sizes), offsets.astype(np.int32)
        self.intervals = ((starts << 16) | (lengths - 1)).astype(np.uint32)
        # A search starts at the first symbol of a span of slots. Few spans keep it in the cache.
        # Tables that can have bits attached are small enough to need no search at all.
        span_bits = max(8, int(sizes.max()).bit_length() + 2)
        shift = 16 - (bits if bits == ATTACHING_BITS else min(bits, span_bits))
        spans = np.diff(-(-np.cumsum(lengths) >> shift), prepend=0)
        symbols: uint16_t[::1] = np.repeat(np.arange(len(lengths), dtype=np.uint16), spans)
        ranges: uint32_t[:, ::1] = np.column_stack([starts, lengths]).astype(np.uint32)
        intervals: uint32_t[::1] = self.intervals
        self._arrays, self._intervals = (symbols, ranges), cython.address(intervals[0])
        self._search.first_symbols, self._search.shift = cython.address(symbols[0]), shift
        self._search.ranges = cython.address(ranges[0, 0])


@cache
def _reciprocals() -> np.ndarray:
    """For each length less one, what divides by that length as the high half of a product."""
    return np.uint64((1 << 64) - 1) // np.arange(1, (1 << 16) + 1, dtype=np.uint64)


def encode(
    intervals: cython.const[uint32_t][::1], widths: cython.const[uint8_t][::1] | None = None
) -> bytes:
    """The stream from which a `Decoder` takes these intervals, first to last.

    `widths` says how many bits are attached to each. Their value is added to the interval's start.
    """
    count: Index = intervals.shape[0]
    stream = np.empty(2 * count + 4 * STATE_BYTES + 2, np.uint8)
    view: uint8_t[::1] = stream
    end: cython.pointer[uint8_t] = cython.address(view[0]) + view.shape[0]
    table: cython.const[uint64_t][::1] = _reciprocals()
    reciprocals = cython.address(table[0])
    first = cython.address(intervals[0]) if count else cython.NULL
    with cython.nogil:
        if widths is None or count == 0:
            start = _put_all(first, cython.NULL, False, count, reciprocals, end)
        else:
            start = _put_all(first, cython.address(widths[0]), True, count, reciprocals, end)
    return start[: end - start]


@cython.cfunc
@cython.inline
@cython.nogil
def _put_all(
    intervals: cython.pointer[cython.const[uint32_t]],
    widths: Bytes,
    attaching: cython.bint,
    count: Index,
    reciprocals: cython.pointer[cython.const[uint64_t]],
    cursor: cython.pointer[uint8_t],
) -> cython.pointer[uint8_t]:
    """Write the stream backwards from `cursor`, and return where it starts."""
    a: uint64_t = LOWEST_STATE
    b: uint64_t = LOWEST_STATE
    c: uint64_t = LOWEST_STATE
    d: uint64_t = LOWEST_STATE
    index: Index
    for index in range(count - 1, -1, -1):
        halves = cython.cast(cython.pointer[uint16_t], intervals + index)  # the low one first
        width: cython.int = widths[index] if attaching else 0
        others: uint64_t = halves[0] ^ 0xFFFF  # the slots outside the interval
        last: uint64_t = cython.cast(uint64_t, halves[0]) >> width  # of one value's slots
        reciprocal: uint64_t = reciprocals[last]
        # A state that is too large spills 16 bits first, without a branch.
        full: uint64_t = cython.cast(int64_t, last - (d >> 24)) >> 63
        word: uint16_t = d
        memcpy(cursor - 2, cython.address(word), 2)
        cursor += 2 * full
        d >>= 16 & full
        # The reciprocal is rounded down, and adding 1 makes up for that in any state below 2**48.
        quotient: uint64_t = (cython.cast(uint128_t, d + 1) * reciprocal) >> 64
        a, b, c, d = (d << width) + halves[1] + quotient * others, a, b, c
    cursor -= 4 * STATE_BYTES
    for index in range(STATE_BYTES):
        cursor[index], cursor[STATE_BYTES + index] = a >> (8 * index), b >> (8 * index)
        cursor[2 * STATE_BYTES + index] = c >> (8 * index)
        cursor[3 * STATE_BYTES + index] = d >> (8 * index)
    return cursor


@cython.cfunc
@cython.inline
@cython.nogil
def _find(search: Search, table: uint32_t, slot: uint32_t) -> Index:
    """The symbol whose interval holds the slot. `table` is its table's number, times 65,536."""
    symbol: Index = search.first_symbols[(table + slot) >> search.shift]
    if cython.unlikely(slot - search.ranges[2 * symbol] >= search.ranges[2 * symbol + 1]):
        while slot - search.ranges[2 * symbol] >= search.ranges[2 * symbol + 1]:
            symbol += 1
    return symbol


@cython.cfunc
@cython.inline
@cython.nogil
def _take(
    state: uint64_t,
    search: Search,
    chosen: cython.pointer[cython.const[int32_t]],
    out: cython.pointer[int32_t],
    index: Index,
) -> uint64_t:
    """Decode one symbol, and return the state before its refill."""
    symbol: Index = _find(search, chosen[index] << 16, state & 0xFFFF)
    state = without(state, search.ranges[2 * symbol], search.ranges[2 * symbol + 1])
    out[index] = symbol
    return state


@cython.final
@cython.cclass
class Decoder:
    """Reads one stream. Damaged data gives wrong symbols, but only ones from the chosen tables."""

    def __init__(self, data: cython.const[uint8_t][::1]) -> None:
        if data.shape[0] < 4 * STATE_BYTES:
            raise FormatError("truncated: a coded stream ends early")
        self._data, self._size = b"".join([data, bytes(2 * BATCH)]), data.shape[0]
        self._bytes = cython.address(self._data[0])
        self._position = 4 * STATE_BYTES
        index: Index
        for index in range(4 * STATE_BYTES - 1, -1, -1):
            lane: Index = index // STATE_BYTES
            self._states[lane] = self._states[lane] << 8 | data[index]

    def symbols(
        self,
        tables: Tables,
        chosen: cython.pointer[cython.const[int32_t]],
        out: cython.pointer[int32_t],
        count: Index,
    ) -> cython.void:
        """One symbol from each chosen table. The caller vouches for the tables' numbers."""
        search: Search = tables._search
        a, b, c, d = self._states[0], self._states[1], self._states[2], self._states[3]
        index: Index = 0
        while index < count:
            start: Bytes = self._bytes + min(self._position, self._size)
            cursor: Bytes = start
            end: Index = min(index + BATCH, count)
            while index + 4 <= end:
                a = refill(_take(a, search, chosen, out, index), cython.address(cursor))
                b = refill(_take(b, search, chosen, out, index + 1), cython.address(cursor))
                c = refill(_take(c, search, chosen, out, index + 2), cython.address(cursor))
                d = refill(_take(d, search, chosen, out, index + 3), cython.address(cursor))
                index += 4
            while index < end:
                a = refill(_take(a, search, chosen, out, index), cython.address(cursor))
                a, b, c, d = b, c, d, a
                index += 1
            self._position += cursor - start
        self._states[0], self._states[1], self._states[2], self._states[3] = a, b, c, d

    def batch(
        self,
        tables: Tables,
        batch: cython.pointer[Batch],
        first: Index,
        stop: Index,
        attaching: cython.bint,
    ) -> cython.void:
        """Up to `BATCH` symbols with floors. Only `attaching` reads the bits that are attached."""
        if attaching:
            _batch(self, tables._search, batch, first, stop, True)
        else:
            _batch(self, tables._search, batch, first, stop, False)

    def bits(self, width: cython.int) -> uint32_t:
        """A uniform number of 0 to 16 bits. Width 0 has an interval too: all the slots."""
        value: uint32_t = self.slot() >> (16 - width)
        self.advance(raw_interval(value, width))
        return value

    def add_bits(
        self,
        widths: cython.pointer[cython.const[int32_t]],
        values: cython.pointer[int32_t],
        count: Index,
    ) -> cython.void:
        """To each of up to `BATCH` values whose width is not 0, add a uniform number so wide."""
        places = cython.declare(int32_t[BATCH])
        wide: Index = 0
        index: Index
        for index in range(count):
            places[wide] = index
            wide += widths[index] != 0
        a: uint64_t = self._states[0]
        b: uint64_t = self._states[1]
        c: uint64_t = self._states[2]
        d: uint64_t = self._states[3]
        start: Bytes = self._bytes + min(self._position, self._size)
        cursor: Bytes = start
        for index in range(wide):
            spare: cython.int = 16 - widths[places[index]]
            values[places[index]] += (a & 0xFFFF) >> spare
            a = (a >> 16 << spare) | (a & ~(-cython.cast(uint64_t, 1) << spare))
            a, b, c, d = b, c, d, refill(a, cython.address(cursor))
        self._position += cursor - start
        self._states[0], self._states[1], self._states[2], self._states[3] = a, b, c, d

    def slot(self) -> uint32_t:
        """For adaptive models: find the interval that holds this slot, and `advance` by it."""
        return self._states[0] & 0xFFFF

    def advance(self, interval: uint32_t) -> cython.void:
        states: cython.pointer[uint64_t] = self._states
        start: Bytes = self._bytes + min(self._position, self._size)
        cursor: Bytes = start
        state: uint64_t = without(states[0], interval >> 16, (interval & 0xFFFF) + 1)
        state = refill(state, cython.address(cursor))
        self._position += cursor - start
        states[0], states[1], states[2], states[3] = states[1], states[2], states[3], state

    def overran(self) -> cython.bint:
        """Whether the data ran out, so that the latest symbols may be wrong."""
        return self._position > self._size

    def read(self, tables: Tables, chosen: cython.const[int32_t][::1]) -> np.ndarray:
        """`symbols`, for callers in Python."""
        count: Index = chosen.shape[0]
        out = np.empty(count, np.int32)
        if count:
            if not 0 <= np.min(chosen) <= np.max(chosen) < tables.count:
                raise FormatError("damaged: no such frequency table")
            view: int32_t[::1] = out
            with cython.nogil:
                self.symbols(tables, cython.address(chosen[0]), cython.address(view[0]), count)
        return out

    def finish(self) -> None:
        """Check that the stream ends where, and as, its encoder began."""
        lane: cython.int
        for lane in range(4):
            if self._states[lane] != LOWEST_STATE or self._position != self._size:
                raise FormatError("damaged: a coded stream does not end as it should")


@cython.cfunc
@cython.inline
@cython.nogil
def _batch(
    decoder: Decoder,
    search: Search,
    batch: cython.pointer[Batch],
    index: Index,
    stop: Index,
    attaching: cython.bint,
) -> cython.void:
    a, b, c, d = decoder._states[0], decoder._states[1], decoder._states[2], decoder._states[3]
    start: Bytes = decoder._bytes + min(decoder._position, decoder._size)
    cursor: Bytes = start
    while index + 4 <= stop:
        a = refill(_take_of_batch(a, search, batch, index, attaching), cython.address(cursor))
        b = refill(_take_of_batch(b, search, batch, index + 1, attaching), cython.address(cursor))
        c = refill(_take_of_batch(c, search, batch, index + 2, attaching), cython.address(cursor))
        d = refill(_take_of_batch(d, search, batch, index + 3, attaching), cython.address(cursor))
        index += 4
    while index < stop:
        a = refill(_take_of_batch(a, search, batch, index, attaching), cython.address(cursor))
        a, b, c, d = b, c, d, a
        index += 1
    decoder._position += cursor - start
    decoder._states[0], decoder._states[1], decoder._states[2], decoder._states[3] = a, b, c, d


@cython.cfunc
@cython.inline
@cython.nogil
def _take_of_batch(
    state: uint64_t,
    search: Search,
    batch: cython.pointer[Batch],
    index: Index,
    attaching: cython.bint,
) -> uint64_t:
    """As `_take`, with the floor and the attached bits."""
    slot: uint32_t = cython.cast(uint16_t, state)
    ranges = search.ranges
    symbol: Index
    if attaching:  # such tables have a span for each step of their frequencies
        symbol = search.first_symbols[(batch.tables[index] + slot) >> MOST_ATTACHED]
    else:
        symbol = _find(search, batch.tables[index], slot)
    batch.symbols[index] = symbol
    if cython.unlikely(batch.symbols[index] <= batch.floors[index]):
        floor: Index = batch.floors[index]
        return without(state, 0, ranges[2 * floor] + ranges[2 * floor + 1])
    state = without(state, ranges[2 * symbol], ranges[2 * symbol + 1])
    if attaching:
        batch.attached[index] = state
        state >>= batch.widths[index]
    return state
