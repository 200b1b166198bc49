# mypy: ignore-errors
"""The coding passes of JPEG 2000's code-blocks (ITU-T T.800 annex D).

Each pass lists its symbols, which the MQ coder then takes in one go. A pass works on *columns*,
the four samples that a stripe has at one place. A column's flags are bits 4, 7, 10 and 13 of a
word, so that the word has room for the columns on both sides, and for the rows above and below:

     0  1  2     the last row of the stripe above
     3  4  5
     6  7  8     Shifted down by three bits a row, the lowest nine bits
     9 10 11     are one sample and its eight neighbours.
    12 13 14
    15 16 17     the first row of the stripe below
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint32_t
from cython.cimports.libc.string import memset
from cython.cimports.tsvq_codec.codestreams.bits import leading_zeros
from cython.cimports.tsvq_codec.codestreams.mq_kernel import (
    FIRST_REFINEMENT_CONTEXT,
    FIRST_SIGN_CONTEXT,
    RUN_CONTEXT,
    UNIFORM_CONTEXT,
    SegmentWriter,
)

Index = cython.typedef(cython.Py_ssize_t)
BytePointer = cython.typedef(cython.pointer[uint8_t])
Words = cython.typedef(cython.pointer[uint32_t])

COLUMN = cython.declare(uint32_t, 0x2490)
MOST_BLOCK_BYTES = cython.declare(Index, 1 << 20)  # 32 planes of 2.5 symbols, of 15 bits, stuffed

# The bits of a code-block style.
BYPASS = cython.declare(cython.int, 1)
RESET_CONTEXTS = cython.declare(cython.int, 2)
TERMINATE_ALL = cython.declare(cython.int, 4)
CAUSAL = cython.declare(cython.int, 8)
PREDICTABLE = cython.declare(cython.int, 16)
SEGMENTATION_SYMBOLS = cython.declare(cython.int, 32)
FIRST_RAW_PASS = cython.declare(Index, 10)

PROPAGATION = cython.declare(Index, 0)
REFINEMENT = cython.declare(Index, 1)
CLEANUP = cython.declare(Index, 2)

SIGNIFICANCE_SYMBOLS = cython.declare(uint8_t[2048])  # by orientation, and a sample's nine bits
SIGN_SYMBOLS = cython.declare(uint8_t[512])  # 256 for the MQ coder, and 256 for raw passes


def _count(bits: int) -> int:
    return bits.bit_count()


@cython.cfunc
@cython.exceptval(check=True)
def _significance_context(orientation: cython.int, around: cython.int) -> cython.int:
    """Table D.1."""
    across: cython.int = _count(around & 0b000_101_000)
    down: cython.int = _count(around & 0b010_000_010)
    diagonal: cython.int = _count(around & 0b101_000_101)
    if orientation == 3:
        if diagonal >= 2:
            return 8 if diagonal > 2 else 6 + min(across + down, 1)
        return 3 * diagonal + min(across + down, 2)
    if orientation == 1:
        across, down = down, across
    if across:
        return 8 if across == 2 else 7 if down else 5 + min(diagonal, 1)
    return 2 + down if down else min(diagonal, 2)


@cython.cfunc
@cython.exceptval(check=True)
def _sign_symbol(around: cython.int) -> cython.int:
    """Tables D.2 and D.3. Two bits for each of up, left, right and down: significant, negative."""
    signs = [(0, 0, 1, -1)[(around >> shift) & 3] for shift in (0, 2, 4, 6)]
    across: cython.int = max(-1, min(signs[1] + signs[2], 1))
    down: cython.int = max(-1, min(signs[0] + signs[3], 1))
    return 2 * (FIRST_SIGN_CONTEXT + abs(3 * across + down)) + (3 * across + down < 0)


SIGNIFICANCE_SYMBOLS[:] = [2 * _significance_context(n >> 9, n & 511) for n in range(2048)]
SIGN_SYMBOLS[:] = [_sign_symbol(n) for n in range(256)] + [0] * 256


@cython.cfunc
@cython.inline
@cython.nogil
def _has_neighbour(window: uint32_t) -> uint32_t:
    """The samples of a column that have a flagged neighbour."""
    sides: uint32_t = (window << 1) | (window >> 1)
    rows: uint32_t = sides | window
    return (sides | (rows << 3) | (rows >> 3)) & COLUMN


@cython.cfunc
@cython.inline
@cython.nogil
def _code_column(
    out: BytePointer,
    window: uint32_t,
    signs: uint32_t,
    coded: uint32_t,
    new: uint32_t,
    significance_symbols: BytePointer,
    sign_symbols: BytePointer,
) -> BytePointer:
    """List whether each `coded` sample is `new`ly significant, and the signs of those that are.

    Every symbol is written, and `out` moves on only past those that count.
    """
    row: cython.int
    for row in range(4):
        around: uint32_t = ((window >> (3 * row)) & 0x1FF) | ((new >> (3 * row)) & 2)
        significant: uint32_t = (new >> (3 * row + 4)) & 1
        out[0] = significance_symbols[around] + significant
        out += (coded >> (3 * row + 4)) & 1
        negative: uint32_t = signs >> (3 * row)
        out[0] = sign_symbols[(around & 0xAA) | ((negative >> 1) & 0x55)] ^ ((negative >> 4) & 1)
        out += significant
    return out


@cython.final
@cython.cclass
class BlockCoder:
    """The state of one code-block, which has at most 4,096 samples and 1,024 a side.

    The arrays of flags have a word for each column, an empty column at both ends of a stripe, and
    an empty stripe above and below. The widest block needs most words: 3 x 1,026.
    """

    _magnitudes = cython.declare(uint32_t[4096])  # row by row, and filled up to whole stripes
    _signs = cython.declare(uint32_t[3078])  # with those of the neighbours
    _significant = cython.declare(uint32_t[3078])
    _earlier = cython.declare(uint32_t[3078])  # significant before this bit plane
    _refined = cython.declare(uint32_t[3078])
    _visited = cython.declare(uint32_t[3078])  # coded by this plane's propagation pass
    _bits = cython.declare(uint32_t[3078])  # of this plane
    _tall = cython.declare(uint32_t[1026])  # one stripe's flags, with the rows above and below
    _symbols = cython.declare(uint8_t[12288])
    _columns: Index
    _rows: Index
    _stripes: Index
    _pitch: Index
    _style: cython.int
    _significance_symbols: BytePointer
    _writer: SegmentWriter

    def __init__(self, style: int) -> None:
        self._style, self._writer = style, SegmentWriter()

    @cython.cfunc
    @cython.nogil
    def _load(
        self, first: cython.pointer[cython.const[int32_t]], pitch: Index, step: Index
    ) -> Index:
        """Take a block's coefficients, and return how many bit planes they need."""
        columns: Index = self._columns
        self._stripes, self._pitch = (self._rows + 3) // 4, columns + 2
        size: Index = 4 * (self._stripes + 2) * self._pitch
        memset(self._significant, 0, size)
        memset(self._earlier, 0, size)
        memset(self._visited, 0, size)
        memset(self._bits, 0, size)
        memset(self._magnitudes + self._rows * columns, 0, 4 * (-self._rows & 3) * columns)
        every: uint32_t = 0
        x: Index
        y: Index
        for y in range(self._rows):
            magnitudes: Words = self._magnitudes + y * columns
            negative: Words = self._bits + (y // 4 + 1) * self._pitch + 1
            for x in range(columns):
                value: int32_t = first[y * pitch + x * step]
                magnitudes[x] = max(value, -value)
                every |= magnitudes[x]
                negative[x] |= (cython.cast(uint32_t, value) >> 31) << (3 * (y & 3) + 4)
        for y in range(self._stripes):
            tall: Words = self._with_rows_around(self._bits, y)
            signs: Words = self._signs + (y + 1) * self._pitch + 1
            for x in range(columns):
                signs[x] = (tall[x - 1] >> 1) | tall[x] | (tall[x + 1] << 1)
        return 32 - leading_zeros(every) if every else 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _with_rows_around(self, flags: Words, stripe: Index) -> Words:
        pitch: Index = self._pitch
        own: Words = flags + (stripe + 1) * pitch
        tall: Words = self._tall
        below: uint32_t = 0 if self._style & CAUSAL else 1 << 16
        x: Index
        for x in range(pitch):
            tall[x] = own[x] | (own[x - pitch] >> 12) | ((own[x + pitch] << 12) & below)
        return tall + 1

    @cython.cfunc
    @cython.nogil
    def _start_plane(self, plane: cython.int) -> cython.void:
        columns: Index = self._columns
        x: Index
        stripe: Index
        for stripe in range(self._stripes):
            top: Words = self._magnitudes + 4 * stripe * columns
            bits: Words = self._bits + (stripe + 1) * self._pitch + 1
            for x in range(columns):
                bits[x] = (
                    ((top[x] >> plane) & 1) << 4
                    | ((top[x + columns] >> plane) & 1) << 7
                    | ((top[x + 2 * columns] >> plane) & 1) << 10
                    | ((top[x + 3 * columns] >> plane) & 1) << 13
                )
        for x in range((self._stripes + 1) * self._pitch):
            self._refined[x] = self._earlier[x]
            self._earlier[x] = self._significant[x]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _present(self, stripe: Index) -> uint32_t:
        """The rows that a stripe has; the last may have fewer than four."""
        return COLUMN & ((4 << (3 * min(self._rows - 4 * stripe, 4))) - 1)

    @cython.cfunc
    @cython.nogil
    def _propagate(self, raw: cython.bint) -> BytePointer:
        """The significance propagation pass. Like the others, it returns where its symbols end."""
        out: BytePointer = self._symbols
        symbols: BytePointer = self._significance_symbols
        sign_symbols: BytePointer = SIGN_SYMBOLS + 256 * raw
        columns: Index = self._columns
        x: Index
        stripe: Index
        for stripe in range(self._stripes):
            at: Index = (stripe + 1) * self._pitch + 1
            tall: Words = self._with_rows_around(self._significant, stripe)
            present: uint32_t = self._present(stripe)
            left: uint32_t = 0
            for x in range(columns):
                window: uint32_t = (left >> 1) | tall[x] | (tall[x + 1] << 1)
                left = tall[x]
                waiting: uint32_t = present & ~left
                coded: uint32_t = _has_neighbour(window) & waiting
                if coded:
                    # A sample that becomes significant draws in the one below it.
                    ones: uint32_t = self._bits[at + x] & waiting
                    new: uint32_t = coded & ones
                    new |= (new << 3) & ones
                    new |= (new << 6) & ones & (ones << 3)
                    coded |= (new << 3) & waiting
                    signs: uint32_t = self._signs[at + x]
                    out = _code_column(out, window, signs, coded, new, symbols, sign_symbols)
                    left |= new
                    self._significant[at + x] = left & COLUMN
                self._visited[at + x] = coded
        return out

    @cython.cfunc
    @cython.nogil
    def _refine(self) -> BytePointer:
        """The magnitude refinement pass."""
        out: BytePointer = self._symbols
        columns: Index = self._columns
        x: Index
        stripe: Index
        row: cython.int
        for stripe in range(self._stripes):
            at: Index = (stripe + 1) * self._pitch + 1
            tall: Words = self._with_rows_around(self._significant, stripe)
            for x in range(columns):
                coded: uint32_t = self._earlier[at + x]
                if not coded:
                    continue
                window: uint32_t = (tall[x - 1] >> 1) | tall[x] | (tall[x + 1] << 1)
                refined: uint32_t = self._refined[at + x]
                # Three bits a sample: its own bit, and above it the context, from 0 to 2.
                symbols: uint32_t = self._bits[at + x] | (refined << 2)
                symbols |= (_has_neighbour(window) & ~refined) << 1
                for row in range(4):
                    out[0] = 2 * FIRST_REFINEMENT_CONTEXT + ((symbols >> (3 * row + 4)) & 7)
                    out += (coded >> (3 * row + 4)) & 1
        return out

    @cython.cfunc
    @cython.nogil
    def _clean_up(self) -> BytePointer:
        """The cleanup pass."""
        out: BytePointer = self._symbols
        symbols: BytePointer = self._significance_symbols
        columns: Index = self._columns
        x: Index
        stripe: Index
        for stripe in range(self._stripes):
            at: Index = (stripe + 1) * self._pitch + 1
            tall: Words = self._with_rows_around(self._significant, stripe)
            present: uint32_t = self._present(stripe)
            for x in range(columns):
                coded: uint32_t = present & ~(tall[x] | self._visited[at + x])
                if not coded:
                    continue
                window: uint32_t = (tall[x - 1] >> 1) | tall[x] | (tall[x + 1] << 1)
                new: uint32_t = self._bits[at + x] & coded
                if not window and coded == COLUMN:
                    out[0] = 2 * RUN_CONTEXT + (new != 0)
                    out += 1
                    if not new:
                        continue
                    first: uint32_t = new & -new
                    row: cython.int = (27 - leading_zeros(first)) // 3
                    out[0] = 2 * UNIFORM_CONTEXT + (row >> 1)
                    out[1] = 2 * UNIFORM_CONTEXT + (row & 1)
                    out += 2
                    coded &= -2 * first
                signs: uint32_t = self._signs[at + x]
                out = _code_column(out, window, signs, coded, new, symbols, SIGN_SYMBOLS)
                tall[x] |= new
                self._significant[at + x] |= new
        if self._style & SEGMENTATION_SYMBOLS:
            for x in range(4):
                out[x] = 2 * UNIFORM_CONTEXT + 1 - (x & 1)
            out += 4
        return out

    @cython.cfunc
    @cython.nogil
    def _encode(self, planes: Index) -> cython.void:
        passes: Index = 3 * planes - 2
        ended: cython.bint = True
        number: Index
        end: BytePointer
        self._writer.reset_contexts()
        for number in range(passes):
            kind: Index = (number + 2) % 3
            bypassing: cython.bint = self._style & BYPASS and number + 1 >= FIRST_RAW_PASS
            raw: cython.bint = bypassing and kind != CLEANUP
            if number == 0 or kind == PROPAGATION:
                self._start_plane(planes - 1 - (number + 2) // 3)
            if kind == PROPAGATION:
                end = self._propagate(raw)
            else:
                end = self._refine() if kind == REFINEMENT else self._clean_up()
            if ended:
                self._writer.start(raw)
            self._writer.write(self._symbols, end)
            ended = self._style & TERMINATE_ALL or (bypassing and kind != PROPAGATION)
            if ended or number + 1 == passes:
                self._writer.finish(self._style & PREDICTABLE)
            if self._style & RESET_CONTEXTS:
                self._writer.reset_contexts()


def encode_blocks(
    plane: cython.const[int32_t][:, ::1], blocks: cython.const[int64_t][:, ::1], style: int
) -> bytes:
    """The blocks' bytes, joined. Each has a left, top, columns, rows, spacing and orientation."""
    coder: BlockCoder = BlockCoder(style)
    buffer = np.empty(2 * MOST_BLOCK_BYTES, np.uint8)
    view: uint8_t[::1] = buffer
    start: BytePointer = cython.address(view[1])
    view[0] = 0
    parts = []
    done: Index = 0
    while done < blocks.shape[0]:
        with cython.nogil:
            coder._writer.out = start
            while done < blocks.shape[0] and coder._writer.out - start < MOST_BLOCK_BYTES:
                coder._columns, coder._rows = blocks[done, 2], blocks[done, 3]
                coder._significance_symbols = SIGNIFICANCE_SYMBOLS + 512 * blocks[done, 5]
                first = cython.address(plane[blocks[done, 1], blocks[done, 0]])
                spacing: Index = blocks[done, 4]
                coder._encode(coder._load(first, spacing * plane.shape[1], spacing))
                done += 1
        parts.append(buffer[1 : 1 + coder._writer.out - start].tobytes())
    return b"".join(parts)
