# mypy: ignore-errors
# distutils: extra_compile_args = --param=max-completely-peel-times=8
# (GCC vectorises a loop of 16 only if it has not unrolled it first.)
"""Reads coefficients from a stream: the mirror of `writer_kernel`."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint8_t, uint32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.codecs.transform.coder_kernel import Coder
from cython.cimports.tsvq_codec.codecs.transform.constants import (
    LANES,
    PARITY_FEEDBACK,
    STATE_FEEDBACK,
    STRETCH_FLAG,
)
from cython.cimports.tsvq_codec.entropy.rans_kernel import Decoder, Tables

Index = cython.typedef(cython.Py_ssize_t)


@cython.final
@cython.cclass
class Reader(Coder):
    _stream: Decoder
    _flags: Tables
    _vectors: Tables
    _scalars: Tables
    _busy_levels: uint8_t[::1]
    _traits: uint32_t[::1]  # of a scalar symbol: its rank's parity, and at bit LANES if it escapes

    def __init__(self, codebook: object, capacity: Index, stream: Decoder) -> None:
        super().__init__(codebook, capacity)
        self._stream, self._flags = stream, codebook.flags
        self._vectors, self._scalars = codebook.vectors, codebook.scalars
        self._busy_levels = np.zeros(capacity + 2 * LANES, np.uint8)
        self._traits = ((codebook.ranks & 1) | ((codebook.widths > 0) << LANES)).astype(np.uint32)

    @cython.cfunc
    @cython.nogil
    def _escape(self, symbol: Index, value: cython.pointer[cython.float]) -> int32_t:
        """Read the value of a symbol that stands for many ranks, and return which of them it is."""
        width: int32_t = self._widths[symbol]
        low: int32_t = self._stream.bits(min(width, 12) + 1)
        extra: int32_t = low >> 1
        if width > 12:
            extra |= self._stream.bits(width - 12) << 12
        magnitude: cython.float = self._values[symbol] + cython.cast(cython.float, 2 * extra)
        value[0] = -magnitude if low & 1 else magnitude
        return extra

    @cython.cfunc
    @cython.nogil
    def predictor(self, plane: Index) -> cython.int:
        return self._stream.bits(3)

    @cython.cfunc
    @cython.nogil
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
    def used(
        self, plane: Index, band: Index, start: Index, count: Index, context: cython.int
    ) -> cython.bint:
        symbol: int32_t = 0
        table: int32_t = context
        self._stream.symbols(self._flags, cython.address(table), cython.address(symbol), 1)
        return symbol & 1

    @cython.cfunc
    @cython.nogil
    def code(
        self, levels: cython.pointer[uint8_t], out: cython.pointer[cython.float], count: Index
    ) -> cython.void:
        self.sort(levels, count)
        self._stream.symbols(self._vectors, self._classes, self._vector_symbols, self._quiet_count)
        self.place_vectors(levels, out)
        states = cython.declare(int32_t[LANES])
        tables = cython.declare(int32_t[LANES])
        busy_levels = cython.address(self._busy_levels[0])
        values, traits = self._values, cython.address(self._traits[0])
        first: Index
        vector: Index
        lane: cython.int
        for vector in range(self._busy_count):
            memcpy(busy_levels + 4 * vector, levels + self._busy[vector], 4)
        for lane in range(LANES):
            states[lane], tables[lane] = 0, 2 * busy_levels[lane]
        for first in range(0, self._busy_count, 4):
            busy: cython.pointer[int32_t] = self._busy + first
            symbols: cython.pointer[int32_t] = self._scalar_symbols + 4 * first
            vectors: Index = min(4, self._busy_count - first)
            self._stream.symbols(self._scalars, tables, symbols, 4 * vectors)
            # No feedback reaches a state's low bit, so the next row need not wait for this one.
            next_levels = busy_levels + 4 * first + LANES
            for lane in range(LANES):  # vectorised
                tables[lane] = 2 * next_levels[lane] + ((states[lane] >> 1) & 1)
            found: uint32_t = 0  # each lane's traits, shifted left by its number
            for vector in range(vectors - 1, -1, -1):
                target: cython.pointer[cython.float] = out + busy[vector]
                for lane in range(3, -1, -1):
                    symbol: Index = symbols[4 * vector + lane]
                    target[lane] = values[symbol]
                    found = 2 * found + traits[symbol]
            lane = 0
            while found >> LANES >> lane:
                if (found >> (LANES + lane)) & 1:
                    extra: int32_t = self._escape(symbols[lane], out + busy[lane >> 2] + (lane & 3))
                    found ^= (extra & 1) << lane
                lane += 1
            for lane in range(LANES):  # vectorised
                # The trellis is a shift register, with feedback from its low bit and the parity.
                parity: int32_t = (found >> lane) & 1
                odd: int32_t = states[lane] & 1
                feedback: int32_t = (-odd & STATE_FEEDBACK) ^ (-parity & PARITY_FEEDBACK)
                states[lane] = (states[lane] >> 1) ^ feedback

    @cython.cfunc
    @cython.nogil
    def change(self, stretch: cython.int, allowed: cython.bint) -> cython.int:
        if allowed and self.used(0, 0, 0, 0, STRETCH_FLAG):
            return self._stream.bits(4) - 8
        return 0

    @cython.cfunc
    @cython.nogil
    def stopped(self) -> cython.bint:
        return self._stream.overran()
