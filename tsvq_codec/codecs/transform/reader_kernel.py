# mypy: ignore-errors
"""Reads coefficients from a stream: the mirror of `writer_kernel`."""

import cython
from cython.cimports.libc.stdint import int32_t, uint8_t
from cython.cimports.tsvq_codec.codecs.transform.coder_kernel import Coder
from cython.cimports.tsvq_codec.codecs.transform.constants import (
    LANES,
    PARITY_FEEDBACK,
    STATE_FEEDBACK,
    STRETCH_FLAG,
)
from cython.cimports.tsvq_codec.entropy.rans_kernel import Decoder, Tables

Index = cython.typedef(cython.Py_ssize_t)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _next_state(state: int32_t, rank: int32_t) -> int32_t:
    """The trellis is a shift register, with feedback from its low bit and the rank's parity."""
    return state >> 1 ^ (state & 1) * STATE_FEEDBACK ^ (rank & 1) * PARITY_FEEDBACK


@cython.final
@cython.cclass
class Reader(Coder):
    _stream: Decoder
    _flags: Tables
    _vectors: Tables
    _scalars: Tables

    def __init__(self, codebook: object, capacity: Index, stream: Decoder) -> None:
        super().__init__(codebook, capacity)
        self._stream, self._flags = stream, codebook.flags
        self._vectors, self._scalars = codebook.vectors, codebook.scalars

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _bits(self, width: int32_t) -> int32_t:
        value: int32_t = 0
        self._stream.bits(cython.address(width), cython.address(value), 1)
        return value

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _escape(self, symbol: Index, value: cython.pointer[cython.float]) -> int32_t:
        """Read the value of a symbol that stands for many ranks, and return which of them it is."""
        width: int32_t = self._widths[symbol]
        low: int32_t = self._bits(min(width, 12) + 1)
        extra: int32_t = low >> 1
        if width > 12:
            extra |= self._bits(width - 12) << 12
        magnitude: cython.float = self._values[symbol] + cython.cast(cython.float, 2 * extra)
        value[0] = -magnitude if low & 1 else magnitude
        return extra

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def predictor(self, plane: Index) -> cython.int:
        return self._bits(3)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def single(
        self, plane: Index, block: Index, guess: cython.float, level: cython.int
    ) -> cython.float:
        table: int32_t = 2 * level
        symbol: int32_t = 0
        self._stream.symbols(self._scalars, cython.address(table), cython.address(symbol), 1)
        self._scalar_symbols[0] = symbol
        value: cython.float = self._values[symbol]
        if self._widths[symbol]:
            self._escape(symbol, cython.address(value))
        return 0 if self._stream.overran() else value

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def used(
        self, plane: Index, band: Index, start: Index, count: Index, context: cython.int
    ) -> cython.bint:
        symbol: int32_t = 0
        table: int32_t = context
        self._stream.symbols(self._flags, cython.address(table), cython.address(symbol), 1)
        return symbol & 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def code(
        self, levels: cython.pointer[uint8_t], out: cython.pointer[cython.float], count: Index
    ) -> cython.void:
        self.sort(levels, count)
        self._stream.symbols(self._vectors, self._classes, self._vector_symbols, self._quiet_count)
        self.place_vectors(levels, out)
        states = cython.declare(int32_t[LANES])
        tables = cython.declare(int32_t[LANES])
        values, ranks, widths = self._values, self._ranks, self._widths
        first: Index
        vector: Index
        part: Index
        for part in range(LANES):
            states[part] = 0
        for first in range(0, self._busy_count, 4):
            busy: cython.pointer[int32_t] = self._busy + first
            symbols: cython.pointer[int32_t] = self._scalar_symbols + 4 * first
            vectors: Index = min(4, self._busy_count - first)
            for vector in range(vectors):
                own_levels: cython.pointer[uint8_t] = levels + busy[vector]
                for part in range(4):
                    lane: Index = 4 * vector + part
                    tables[lane] = 2 * own_levels[part] | states[lane] & 1
            self._stream.symbols(self._scalars, tables, symbols, 4 * vectors)
            for vector in range(vectors):
                target: cython.pointer[cython.float] = out + busy[vector]
                for part in range(4):
                    lane = 4 * vector + part
                    symbol: Index = symbols[lane]
                    rank: int32_t = ranks[symbol]
                    target[part] = values[symbol]
                    if widths[symbol]:
                        rank += self._escape(symbol, target + part)
                    states[lane] = _next_state(states[lane], rank)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def change(self, stretch: cython.int, allowed: cython.bint) -> cython.int:
        return self._bits(4) - 8 if allowed and self.used(0, 0, 0, 0, STRETCH_FLAG) else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def stopped(self) -> cython.bint:
        return self._stream.overran()
