# mypy: ignore-errors
"""Codes planes of 0 and 1 with adaptive contexts, and skips the stretches where nothing changes.

One routine serves both directions: each step takes the value to write and returns the value read.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import uint8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memchr, memcpy, memset
from cython.cimports.tsvq_codec.entropy.rans_kernel import Decoder
from cython.cimports.tsvq_codec.entropy.rans_steps import raw_interval

Index = cython.typedef(cython.Py_ssize_t)
Marks = cython.typedef(cython.pointer[uint8_t])

# A pixel's context: bits 0-1 from its own row, 2-6 and 8-12 from the two rows above, and 7, 13 and
# 14 from the plane before. The low eight bits are a coarse context, which fine ones start from.
THIS_PLANE = cython.declare(cython.int, 0x1F7F)
COARSE = cython.declare(cython.int, 1 << 15)
BROKEN = cython.declare(cython.int, (1 << 15) + 256)
DISTANCE = cython.declare(cython.int, (1 << 15) + 256 + 64)
CONTEXTS = cython.declare(cython.int, (1 << 15) + 256 + 64 + 64)
LONGEST_STRETCH = cython.declare(cython.Py_ssize_t, (1 << 15) - 1)


@cython.final
@cython.cclass
class MaskCoder:
    """Reads planes from a rANS decoder or, without one, lists their intervals."""

    _decoder: Decoder
    _reading: cython.bint
    _count: Index
    _intervals: uint32_t[::1]
    _states: uint32_t[::1]  # the chance of a 1 out of 65,536, then 16 bits that count the uses

    def __init__(self, decoder: Decoder | None) -> None:
        self._decoder, self._reading = decoder, decoder is not None
        self._intervals = np.empty(4096, np.uint32)
        self._states = np.full(CONTEXTS, 1 << 31, np.uint32)

    def intervals(self) -> np.ndarray:
        if self._count > self._intervals.shape[0]:
            raise MemoryError
        return np.asarray(self._intervals[: self._count])

    def code(
        self,
        plane: uint8_t[:, ::1],
        before: cython.const[uint8_t][:, :],
        rows: Index,
        columns: Index,
    ) -> None:
        """Code the top left rows x columns of a plane; when reading, mirror them into the rest."""
        # Three rows with margins of two: the two rows above, and the previous plane's own.
        margined: uint8_t[:, ::1] = np.zeros((3, columns + 4), np.uint8)
        contexts: uint16_t[::1] = np.zeros(columns + 4, np.uint16)
        y: Index
        with cython.nogil:
            for y in range(rows):
                above: Marks = cython.address(margined[y & 1, 2])
                higher: Marks = cython.address(margined[1 - (y & 1), 2])
                behind: Marks = cython.address(margined[2, 2])
                _copy_with_margins(behind, cython.address(before[y, 0]), columns)
                below = cython.address(before[min(y + 1, rows - 1), 0])
                _row_contexts(cython.address(contexts[0]), above, higher, behind, below, columns)
                row: Marks = cython.address(plane[y, 0])
                self._row(row, cython.address(contexts[0]), columns, 3 * above[0])
                _copy_with_margins(higher, row, columns)
                if self._reading:
                    if self._decoder.overran():
                        break
                    _mirror(row, columns, plane.shape[1])
                    if plane.shape[0] - 1 - y >= rows:
                        memcpy(
                            cython.address(plane[plane.shape[0] - 1 - y, 0]), row, plane.shape[1]
                        )

    @cython.cfunc
    @cython.nogil
    def _row(
        self, row: Marks, contexts: cython.pointer[uint16_t], columns: Index, left: cython.int
    ) -> cython.void:
        x: Index = 0
        same_until: Index = 0
        while x < columns:
            context: cython.int = contexts[x] | left
            bit: cython.int = left & 1
            if (context & THIS_PLANE) == THIS_PLANE * bit:
                if same_until <= x:
                    same_until = _end_of_run(contexts, x, columns)
                length: Index = min(same_until - x, LONGEST_STRETCH)
                run: Index = self._stretch(row + x, length, context)
                x += run
                if run == length:
                    continue
                bit ^= 1
            else:
                bit = self._pixel(context, row[x])
            if self._reading:
                row[x] = bit
            left = (left << 1 | bit) & 3
            x += 1

    @cython.cfunc
    @cython.nogil
    def _stretch(self, start: Marks, length: Index, context: cython.int) -> Index:
        """How many of `length` pixels in uniform surroundings are like those surroundings."""
        bit: cython.int = context & 1
        distance: Index = 0  # from the first unlike pixel to the end
        if not self._reading:
            found = cython.cast(Marks, memchr(start, bit ^ 1, length))
            distance = start + length - found if found else 0
        most: cython.int = 0
        while length >> (most + 1):
            most += 1
        if self._bit(BROKEN + 4 * most + 2 * ((context >> 7) & 1) + bit, distance > 0):
            width: cython.int = 0
            while width < most and self._bit(
                DISTANCE + 4 * width + min(most - width - 1, 3), distance >> (width + 1) > 0
            ):
                width += 1
            distance = min(self._raw(width, distance - (1 << width)) + (1 << width), length)
        if self._reading:
            memset(start, bit, length - distance)
        return length - distance

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _pixel(self, context: cython.int, bit: cython.int) -> cython.int:
        coarse: cython.pointer[uint32_t] = cython.address(self._states[COARSE + (context & 255)])
        uses: cython.int = self._states[context] & 0xFFFF
        if uses == 0:
            self._states[context] = coarse[0] >> 16 << 16 | min(coarse[0] & 0xFFFF, 4)
        bit = self._bit(context, bit)
        if uses < 32:
            _adapt(coarse, bit)
        return bit

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _bit(self, context: cython.int, bit: cython.int) -> cython.int:
        chance: uint32_t = self._states[context] >> 16
        if self._reading:
            bit = self._decoder.slot() < chance
        self._put(chance - 1 if bit else (chance << 16) | (65535 - chance))
        _adapt(cython.address(self._states[context]), bit)
        return bit

    @cython.cfunc
    @cython.nogil
    def _raw(self, width: cython.int, value: uint32_t) -> uint32_t:
        if self._reading:
            return self._decoder.bits(width)
        self._put(raw_interval(value, width))
        return value

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _put(self, interval: uint32_t) -> cython.void:
        if self._reading:
            self._decoder.advance(interval)
            return
        if self._count == self._intervals.shape[0]:
            self._grow()
        if self._count < self._intervals.shape[0]:
            self._intervals[self._count] = interval
        self._count += 1

    @cython.cfunc
    @cython.with_gil
    @cython.exceptval(check=False)
    def _grow(self) -> cython.void:
        """If memory runs out, `_put` goes on counting and `intervals` reports it."""
        try:
            self._intervals = np.resize(self._intervals, 2 * self._count)
        except MemoryError:
            return


@cython.cfunc
@cython.inline
@cython.nogil
def _adapt(state: cython.pointer[uint32_t], bit: cython.int) -> cython.void:
    """Move the chance toward the bit, ever more slowly. It stays within 1 to 65,535."""
    chance: uint32_t = state[0] >> 16
    uses: uint32_t = state[0] & 0xFFFF
    move: uint32_t = 2 * (65536 - chance if bit else chance) // (2 * uses + 3)
    state[0] = (chance + move if bit else chance - move) << 16 | min(uses + 1, 255)


@cython.cfunc
@cython.nogil
def _row_contexts(
    contexts: cython.pointer[uint16_t],
    above: Marks,
    higher: Marks,
    behind: Marks,
    below: cython.pointer[cython.const[uint8_t]],
    columns: Index,
) -> cython.void:
    x: Index
    for x in range(columns):
        low: uint8_t = _five(above + x) + (behind[x] << 5)
        high: uint8_t = _five(higher + x) + (behind[x + 1] << 5) + (below[x] << 6)
        contexts[x] = low << 2 | high << 8


@cython.cfunc
@cython.inline
@cython.nogil
def _five(middle: Marks) -> uint8_t:
    five = middle - 2
    return five[0] + 2 * (five[1] + 2 * (five[2] + 2 * (five[3] + 2 * five[4])))


@cython.cfunc
@cython.inline
@cython.nogil
def _end_of_run(contexts: cython.pointer[uint16_t], x: Index, columns: Index) -> Index:
    """The first column after x with another context. Compares four at a time while it can."""
    context: uint16_t = contexts[x]
    four: uint64_t = 0
    while x + 4 <= columns:
        memcpy(cython.address(four), contexts + x, 8)
        if four != context * cython.cast(uint64_t, 0x0001000100010001):
            break
        x += 4
    while x < columns and contexts[x] == context:
        x += 1
    return x


@cython.cfunc
@cython.inline
@cython.nogil
def _copy_with_margins(
    to: Marks, row: cython.pointer[cython.const[uint8_t]], columns: Index
) -> cython.void:
    memcpy(to, row, columns)
    (to - 2)[0] = (to - 1)[0] = row[0]
    to[columns] = to[columns + 1] = row[columns - 1]


@cython.cfunc
@cython.inline
@cython.nogil
def _mirror(row: Marks, known: Index, columns: Index) -> cython.void:
    x: Index
    for x in range(columns - known):
        row[columns - 1 - x] = row[x]


def symmetric(plane: cython.const[uint8_t][:, ::1]) -> tuple[bool, bool]:
    """Whether a plane is its own mirror image from top to bottom, and from left to right."""
    rows: Index = plane.shape[0]
    columns: Index = plane.shape[1]
    vertical: uint8_t = 0
    horizontal: uint8_t = 0
    x: Index
    y: Index
    for y in range(rows):
        row = cython.address(plane[y, 0])
        opposite = cython.address(plane[rows - 1 - y, 0])
        if not vertical:
            for x in range(columns):
                vertical |= row[x] ^ opposite[x]
        if not horizontal:
            for x in range(columns // 2):
                horizontal |= row[x] ^ row[columns - 1 - x]
    return not vertical, not horizontal
