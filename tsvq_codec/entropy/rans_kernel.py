# mypy: ignore-errors
# distutils: extra_compile_args = -fno-tree-slp-vectorize
# (Packing the four states into a vector at each call would only delay the next one.)
"""The one entropy coder: rANS with four interleaved states.

A symbol is coded as its *interval* of the 65,536 slots, packed as ``start << 16 | length - 1``.
An encoder lists its intervals in decoding order and calls `encode`. A state stays within
[2**24, 2**40), and moves to and from the stream 16 bits at a time.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from tsvq_codec.errors import FormatError

LOWEST_STATE = cython.declare(uint64_t, 1 << 24)
STATE_BYTES = cython.declare(cython.Py_ssize_t, 5)
BATCH = cython.declare(cython.Py_ssize_t, 256)  # symbols between two checks for the stream's end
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
        lengths = frequencies << 16 - bits
        starts = (np.cumsum(lengths) - lengths) & 0xFFFF
        self.bits, self.count, self.offsets = bits, len(sizes), offsets.astype(np.int32)
        self.intervals = (starts << 16 | lengths - 1).astype(np.uint32)
        # A search starts at the first symbol of a span of slots. Few spans keep it in the cache.
        self._shift = 16 - min(bits, max(8, int(sizes.max()).bit_length() + 2))
        spans = np.diff(-(-np.cumsum(lengths) >> self._shift), prepend=0)
        symbols: uint16_t[::1] = np.repeat(np.arange(len(lengths), dtype=np.uint16), spans)
        ranges: uint32_t[:, ::1] = np.column_stack([starts, lengths]).astype(np.uint32)
        intervals: uint32_t[::1] = self.intervals
        self._arrays, self._intervals = (symbols, ranges), cython.address(intervals[0])
        self._symbols, self._ranges = cython.address(symbols[0]), cython.address(ranges[0, 0])


def encode(intervals: cython.const[uint32_t][::1]) -> bytes:
    """The stream from which a `Decoder` takes these intervals, first to last."""
    count: cython.Py_ssize_t = intervals.shape[0]
    stream = np.empty(2 * count + 4 * STATE_BYTES + 2, np.uint8)
    view: uint8_t[::1] = stream
    out: cython.pointer[uint8_t] = cython.address(view[0])
    position: cython.Py_ssize_t = view.shape[0]
    a: uint64_t = LOWEST_STATE
    b: uint64_t = LOWEST_STATE
    c: uint64_t = LOWEST_STATE
    d: uint64_t = LOWEST_STATE
    index: cython.Py_ssize_t
    with cython.nogil:
        for index in range(count - 1, -1, -1):
            length: uint64_t = (intervals[index] & 0xFFFF) + 1
            full: uint64_t = d >= length << 24
            out[position - 2] = cython.cast(uint8_t, d)
            out[position - 1] = cython.cast(uint8_t, d >> 8)
            position -= 2 * full
            d >>= 16 * full
            # Exact below 2**40 thanks to the half, and no division waits for the state.
            inverse: cython.double = 0.5 / cython.cast(int64_t, length)
            quotient: uint64_t = cython.cast(int64_t, cython.cast(int64_t, 2 * d + 1) * inverse)
            a, b, c, d = d + quotient * (65536 - length) + (intervals[index] >> 16), a, b, c
    states = b"".join([int(state).to_bytes(STATE_BYTES, "little") for state in (a, b, c, d)])
    return states + stream[position:].tobytes()


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _step(
    high: uint64_t, length: uint64_t, place: uint64_t, cursor: cython.pointer[Bytes]
) -> uint64_t:
    """A state after an interval is taken out of it, refilled without a branch."""
    state: uint64_t = length * high + place
    low: uint64_t = -cython.cast(uint64_t, state < 1 << 24)
    word: uint64_t = cursor[0][0] | cursor[0][1] << 8
    cursor[0] -= 2 * low
    return state << (16 & low) | word & low


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _symbol(
    state: uint64_t,
    firsts: cython.pointer[cython.const[uint16_t]],
    shift: cython.int,
    ranges: cython.pointer[cython.const[uint32_t]],
    table: uint32_t,
    floor: int64_t,
    out: cython.pointer[int32_t],
    cursor: cython.pointer[Bytes],
) -> uint64_t:
    slot: uint32_t = state & 0xFFFF
    symbol: int64_t = firsts[(table << 16 | slot) >> shift]
    while slot - ranges[2 * symbol] >= ranges[2 * symbol + 1]:
        symbol += 1
    place: uint32_t = slot - ranges[2 * symbol]
    length: uint32_t = ranges[2 * symbol + 1]
    if floor >= 0 and symbol <= floor:
        place, length = slot, ranges[2 * floor] + ranges[2 * floor + 1]
    out[0] = symbol
    return _step(state >> 16, length, place, cursor)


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
        index: cython.Py_ssize_t
        for index in range(4 * STATE_BYTES - 1, -1, -1):
            lane: cython.Py_ssize_t = index // STATE_BYTES
            self._states[lane] = self._states[lane] << 8 | data[index]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def symbols(
        self,
        tables: Tables,
        chosen: cython.pointer[cython.const[int32_t]],
        out: cython.pointer[int32_t],
        count: cython.Py_ssize_t,
    ) -> cython.void:
        """One symbol from each chosen table. The caller vouches for the tables' numbers."""
        _symbols(self, tables, chosen, False, cython.NULL, out, count)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def floored_symbols(
        self,
        tables: Tables,
        chosen: cython.pointer[cython.const[int32_t]],
        floors: cython.pointer[cython.const[int32_t]],
        out: cython.pointer[int32_t],
        count: cython.Py_ssize_t,
    ) -> cython.void:
        """`symbols`, where all of a table's symbols up to the floor share one merged interval."""
        _symbols(self, tables, chosen, True, floors, out, count)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def bits(
        self,
        widths: cython.pointer[cython.const[int32_t]],
        out: cython.pointer[int32_t],
        count: cython.Py_ssize_t,
    ) -> cython.void:
        """Uniform numbers of 0 to 16 bits. Width 0 has an interval too: all the slots."""
        index: cython.Py_ssize_t
        for index in range(count):
            spare: cython.int = 16 - widths[index]
            value: uint32_t = self.slot() >> spare
            out[index] = value
            self.advance(value << spare << 16 | (1 << spare) - 1)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def slot(self) -> uint32_t:
        """For adaptive models: find the interval that holds this slot, and `advance` by it."""
        return self._states[0] & 0xFFFF

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def advance(self, interval: uint32_t) -> cython.void:
        states: cython.pointer[uint64_t] = self._states
        start: Bytes = self._bytes + min(self._position, self._size)
        cursor: Bytes = start
        state: uint64_t = states[0] - (interval >> 16)
        state = _step(state >> 16, (interval & 0xFFFF) + 1, state & 0xFFFF, cython.address(cursor))
        self._position += cursor - start
        states[0], states[1], states[2], states[3] = states[1], states[2], states[3], state

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def overran(self) -> cython.bint:
        """Whether the data ran out, so that the latest symbols may be wrong."""
        return self._position > self._size

    def read(self, tables: Tables, chosen: cython.const[int32_t][::1]) -> np.ndarray:
        """`symbols`, for callers in Python."""
        count: cython.Py_ssize_t = chosen.shape[0]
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
@cython.exceptval(check=False)
def _symbols(
    decoder: Decoder,
    tables: Tables,
    chosen: cython.pointer[cython.const[int32_t]],
    floored: cython.bint,
    floors: cython.pointer[cython.const[int32_t]],
    out: cython.pointer[int32_t],
    count: cython.Py_ssize_t,
) -> cython.void:
    a: uint64_t = decoder._states[0]
    b: uint64_t = decoder._states[1]
    c: uint64_t = decoder._states[2]
    d: uint64_t = decoder._states[3]
    firsts: cython.pointer[cython.const[uint16_t]] = tables._symbols
    ranges: cython.pointer[cython.const[uint32_t]] = tables._ranges
    shift: cython.int = tables._shift
    index: cython.Py_ssize_t = 0
    while index < count:
        start: Bytes = decoder._bytes + min(decoder._position, decoder._size)
        cursor: Bytes = start
        end: cython.Py_ssize_t = min(index + BATCH, count)
        while index < end:
            floor: int64_t = floors[index] if floored else -1
            a, b, c, d = (
                b,
                c,
                d,
                _symbol(
                    a,
                    firsts,
                    shift,
                    ranges,
                    chosen[index],
                    floor,
                    out + index,
                    cython.address(cursor),
                ),
            )
            index += 1
        decoder._position += cursor - start
    decoder._states[0], decoder._states[1], decoder._states[2], decoder._states[3] = a, b, c, d
