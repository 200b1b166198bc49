# mypy: ignore-errors
"""What the writer and the reader of coefficients share. A `Walk` drives either.

Coefficients come a pass at a time, in vectors of four. Each has a level, which is its expected
magnitude. A vector with low levels is "quiet", and gets the nearest codeword of a small codebook.
The other, "busy" coefficients use trellis-coded scalar quantization, with 32 states.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint8_t, uint32_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tsvq_codec.codecs.transform.constants import (
    ESCAPED,
    LANES,
    LEVELS,
    VECTOR_SHIFT,
)

Index = cython.typedef(cython.Py_ssize_t)

LEVEL_COUNT = LEVELS
LEVELS_A_VECTOR_CLASS = 1 << VECTOR_SHIFT


@cython.cclass
class Coder:
    def __init__(self, codebook: object, capacity: Index) -> None:
        """`capacity` is the most coefficients that a pass may hold."""
        vectors: Index = capacity // 4 + LANES
        lists: int32_t[:, ::1] = np.empty((8, vectors), np.int32)
        codewords: cython.const[cython.float][:, ::1] = codebook.codewords
        escapes: cython.const[uint8_t][::1] = codebook.escapes
        values: cython.const[cython.float][::1] = codebook.values
        ranks: cython.const[int32_t][::1] = codebook.ranks
        widths: cython.const[uint8_t][::1] = codebook.widths
        self._arrays = codebook, lists
        self._quiet_sum = codebook.vectors.count << VECTOR_SHIFT
        self._quiet, self._busy = cython.address(lists[0, 0]), cython.address(lists[1, 0])
        self._classes = cython.address(lists[2, 0])
        self._vector_symbols = cython.address(lists[3, 0])
        self._scalar_symbols = cython.address(lists[4, 0])
        self._codewords, self._escapes = cython.address(codewords[0, 0]), cython.address(escapes[0])
        self._values, self._ranks = cython.address(values[0]), cython.address(ranks[0])
        self._widths = cython.address(widths[0])

    def predictor(self, plane: Index) -> cython.int:
        """Code which of the eight predictors serves this plane's means."""

    def single(
        self, plane: Index, block: Index, guess: cython.float, level: cython.int
    ) -> cython.float:
        """Code a block's mean, and return the codeword for its difference from the guess."""

    def used(
        self, plane: Index, band: Index, start: Index, count: Index, context: cython.int
    ) -> cython.bint:
        """Code whether these blocks of a band join the coming pass. If not, they are zero."""

    def code(
        self, levels: cython.pointer[uint8_t], out: cython.pointer[cython.float], count: Index
    ) -> cython.void:
        """Code a pass, and give its codewords."""

    def change(self, stretch: cython.int, allowed: cython.bint) -> cython.int:
        """After each pass: code, if allowed, what is added to the step's stretch, from -8 to 7."""

    def stopped(self) -> cython.bint:
        """Whether the data ran out, so that what was coded last is not to be trusted."""

    def sort(self, levels: cython.pointer[cython.const[uint8_t]], count: Index) -> cython.void:
        """List the quiet vectors, with their classes, and the busy ones, by first component."""
        quiet: Index = 0
        busy: Index = 0
        quiet_firsts, busy_firsts, classes = self._quiet, self._busy, self._classes
        limit: uint32_t = self._quiet_sum
        four_levels: uint32_t = 0
        first: Index
        for first in range(0, count, 4):
            memcpy(cython.address(four_levels), levels + first, 4)
            total: uint32_t = four_levels * 0x01010101  # its top byte is the sum of the four
            total >>= 24
            quiet_firsts[quiet] = busy_firsts[busy] = first
            classes[quiet] = total >> VECTOR_SHIFT
            quiet += total < limit
            busy += total >= limit
        self._quiet_count, self._busy_count = quiet, busy

    def place_vectors(
        self, levels: cython.pointer[uint8_t], out: cython.pointer[cython.float]
    ) -> cython.void:
        """Put out the quiet vectors' codewords. Those that escape join the busy ones."""
        index: Index
        for index in range(self._quiet_count):
            symbol: Index = self._vector_symbols[index]
            first: Index = self._quiet[index]
            memcpy(out + first, self._codewords + 4 * symbol, 16)
            if self._escapes[symbol]:
                memset(levels + first, ESCAPED, 4)
                self._busy[self._busy_count] = first
                self._busy_count += 1

    def list_symbols(self, out: cython.pointer[int32_t]) -> cython.void:
        """The latest pass's symbol for each coefficient; a vector's symbol s stands as ~s."""
        index: Index
        for index in range(4 * self._quiet_count):
            out[self._quiet[index >> 2] + (index & 3)] = ~self._vector_symbols[index >> 2]
        for index in range(4 * self._busy_count):
            out[self._busy[index >> 2] + (index & 3)] = self._scalar_symbols[index]
