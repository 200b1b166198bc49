# mypy: ignore-errors
"""Codes planes by context mixing, and remembers which value followed each pattern of neighbours.

docs/format/drawn.md describes it. All arithmetic is in integers. One routine serves both
directions: each step takes the value to write, and returns the value that was written or read.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, int64_t, uint16_t, uint32_t
from cython.cimports.libc.stdlib import abs
from cython.cimports.tsvq_codec.entropy.rans_kernel import Decoder

Index = cython.typedef(cython.Py_ssize_t)
Pixel = cython.typedef(cython.pointer[uint16_t])

MARGIN = 2  # of zeros, around a plane
# Rows down and columns to the right: west, north, north-west, north-east, and then further out.
NEIGHBOURS = (0, -1), (-1, 0), (-1, -1), (-1, 1), (0, -2), (-2, 0)
NEIGHBOURS += (-1, 2), (-1, -2), (-2, -1), (-2, 1), (-2, -2), (-2, 2)
HASH = cython.declare(uint32_t, 0x2F0B4C47)
MOST_LOGIT = cython.declare(cython.int, 1400)  # in steps of about 1/128
SMOOTH = cython.declare(cython.int, 20)  # a larger step between two neighbours is an edge
STREAM_BITS = cython.declare(Index, 1 << 19)  # an encoder ends a stream after about so many
MOST_PIXEL_BITS = cython.declare(Index, 34)


@cython.final
@cython.cclass
class DrawnCoder:
    """What has been learnt of a group so far."""

    _decoder: Decoder
    _intervals: uint32_t[::1]
    _count: Index
    _patterns: uint32_t[::1]  # 16 bits of the value that followed, 12 of check, and 4 of trust
    # A counter has 22 signed bits for the chance of a 1 less a half, and 10 that count its uses.
    _counters: cython.int[::1]
    _flat_counters: cython.int[4]
    _errors: cython.int[::1]  # the latest in each column, with a margin of one
    _chances: cython.int[2801]  # out of 65,536, for each logit
    _logits: int16_t[4096]  # for each chance, in steps of 16
    _rates: cython.int[256]
    _weights: cython.int[192]  # three for each mixer
    _taps: cython.int[16]
    _offsets: Index[12]
    _near: cython.int[12]  # the neighbours' values
    _contexts: uint32_t[3]

    def __init__(self, columns: Index) -> None:
        self._patterns = np.zeros(1 << 18, np.uint32)
        self._counters = np.zeros((1 << 18) + 256, np.int32)
        self._errors = np.zeros(columns + 2, np.int32)
        self._offsets = [down * (columns + 2 * MARGIN) + right for down, right in NEIGHBOURS]
        self._weights = [30000] * 192
        self._rates = [65536 // (2 * uses + 3) for uses in range(256)]
        odds: int64_t = 1 << 20
        logit: Index
        for logit in range(MOST_LOGIT + 1):
            against: cython.int = (cython.cast(int64_t, 1) << 36) // (odds + (1 << 20))
            self._chances[MOST_LOGIT - logit] = against
            self._chances[MOST_LOGIT + logit] = 65536 - against
            odds += odds >> 7
        self._logits = np.searchsorted(self._chances, np.arange(8, 65536, 16)) - MOST_LOGIT

    def code(
        self,
        plane: uint16_t[:, ::1],
        before: uint16_t[:, ::1],
        first: Index,
        stop: Index,
        decoder: Decoder | None,
    ) -> tuple[int, np.ndarray]:
        """Read the rows from `first` to `stop` or, with no decoder, list the intervals of some.

        Both planes have margins. Returns the row at which it stopped, and the intervals.
        """
        columns: Index = plane.shape[1] - 4
        room = STREAM_BITS + MOST_PIXEL_BITS * columns if decoder is None else 0
        self._intervals = intervals = np.empty(room, np.uint32)
        self._decoder, self._count = decoder, 0
        y: Index = first
        x: Index
        with cython.nogil:
            while y < stop and self._count < STREAM_BITS:
                row: Pixel = cython.address(plane[y + 2, 2])
                old_row: Pixel = cython.address(before[y + 2, 2])
                for x in range(columns):
                    self._pixel(row + x, old_row + x, cython.address(self._errors[x]))
                y += 1
                if decoder is not None and decoder.overran():
                    break
        return y, intervals[: self._count]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _pixel(self, at: Pixel, old: Pixel, errors: cython.p_int) -> cython.void:
        """`old` is its place in the slice before. `errors` start at the column to its left."""
        west: cython.int = (at - 1)[0]
        unevenness: cython.int = 0
        i: Index
        for i in range(1, 7):
            unevenness |= at[self._offsets[i]] ^ west
        if not unevenness:
            counter: cython.p_int = (
                self._flat_counters + (old[0] != (old - 1)[0]) + 2 * (old[0] != west)
            )
            same: cython.bint = self._bit(max((counter[0] >> 16) + 32768, 1), at[0] == west)
            self._learn(counter, same)
            if same:
                at[0], errors[1] = west, 0
                return
        self._busy_pixel(at, old, errors, -1 if unevenness else west)

    @cython.cfunc
    @cython.nogil
    def _busy_pixel(
        self, at: Pixel, old: Pixel, errors: cython.p_int, refused: cython.int
    ) -> cython.void:
        """Offer a guess if there is one, and else code the value, which is not `refused`."""
        near: cython.p_int = self._near
        key: uint32_t = 0
        moved: cython.int = 0
        i: Index
        for i in range(12):
            near[i] = at[self._offsets[i]]
            key = (key + near[i] + 1) * HASH
        for i in range(4):
            moved |= near[i] ^ old[self._offsets[i]]
        entry: uint32_t = self._patterns[key >> 14]
        remembered: cython.int = entry >> 16
        trust: cython.int = entry & 15 if entry >> 4 & 0xFFF == key & 0xFFF else 0
        guess: cython.int = remembered
        kind: cython.int = trust
        if not moved and old[0] | near[0] | near[1]:
            guess, kind = old[0], trust + (16 if remembered == old[0] else 32)
        likeness: cython.int = (
            (near[0] == near[1])
            + 2 * (near[0] == near[2])
            + 4 * (near[1] == near[2])
            + 8 * (near[1] == near[3])
            + 16 * (near[0] == near[4])
            + 32 * (near[1] == near[5])
        )
        activity: cython.int = _level(errors[0] + errors[1] + (errors[2] >> 1))
        found: cython.bint = False
        if kind and guess != refused:
            matches: cython.int = (guess == near[0]) + 2 * (guess == near[1])
            self._choose(0, kind, likeness + 64 * matches + 256 * activity, key + guess)
            found = self._mixed_bit(12 + kind, 0, at[0] == guess)
            refused = guess
        if found:
            at[0], errors[1] = guess, 0
        else:
            errors[1] = self._value(at, old, likeness, activity, refused)
        trust = min(trust + 1, 15) if at[0] == remembered else 1
        self._patterns[key >> 14] = cython.cast(uint32_t, at[0]) << 16 | (key & 0xFFF) << 4 | trust

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _value(
        self, at: Pixel, old: Pixel, likeness: cython.int, activity: cython.int, refused: cython.int
    ) -> cython.int:
        """Code a pixel against an adaptive linear prediction. Returns the size of its error."""
        west: cython.int = self._near[0]
        north: cython.int = self._near[1]
        corner: cython.int = self._near[2]
        base: cython.int = (west + north + 1) >> 1
        steps = cython.declare(cython.int[16])
        total: cython.int = 0
        i: Index
        for i in range(12):
            steps[i] = self._near[i] - base
        for i in range(2):
            steps[12 + i] = old[self._offsets[i]] - old[0]
            steps[14 + i] = old[-self._offsets[i]] - old[0]
        for i in range(16):
            steps[i] = min(max(steps[i], -SMOOTH), SMOOTH)
            total += steps[i] * self._taps[i]
        predicted: cython.int = base + ((total + 32768) >> 16)
        edge: cython.bint = abs(west - north) > SMOOTH
        if edge:
            predicted = west if abs(north - corner) < abs(west - corner) else north
        slope: cython.int = _level(abs(west - north) + abs(north - self._near[3]))
        self._choose(
            3,
            activity + 16 * slope + 256 * (total >> 14 & 3) + 1024 * edge,
            likeness + 64 * ((west - predicted) & 255) + 16384 * ((north - predicted) & 255),
            2 * (refused - predicted) + 1 if refused >= 0 else 32 * predicted + 2 * activity,
        )
        residual: cython.int = self._residual(cython.cast(int16_t, at[0] - predicted))
        at[0] = predicted + residual
        if not edge and abs(residual) <= SMOOTH:
            error: cython.int = min(
                max(16 * (predicted + residual - base) - (total >> 12), -32), 32
            )
            for i in range(16):
                tap: cython.int = self._taps[i] + ((error * steps[i] + 2) >> 2)
                self._taps[i] = min(max(tap, -(1 << 17)), 1 << 17)
        return abs(residual)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _residual(self, residual: cython.int) -> cython.int:
        """Whether it is zero, its sign, and its size in the Elias gamma code."""
        if self._mixed_bit(0, 0, residual == 0):
            return 0
        negative: cython.int = self._mixed_bit(1, 1, residual < 0)
        size: cython.int = abs(residual)
        width: cython.int = 0
        while width < 15 and self._mixed_bit(
            2 + min(width, 6), 4 + 2 * width + negative, size >> (width + 1) > 0
        ):
            width += 1
        known: cython.int = 1
        place: cython.int
        for place in range(width - 1, -1, -1):
            node: cython.int = 2 * (known + (1 << width)) + negative
            mixer: cython.int = 9 + min(width - 1 - place, 2)
            known = 2 * known + self._mixed_bit(
                mixer, 2 + negative if width == 1 else 34 + node % 222, size >> place & 1
            )
        return -known if negative else known

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _choose(
        self, salt: uint32_t, first: uint32_t, second: uint32_t, third: uint32_t
    ) -> cython.void:
        """Find where the counters of three contexts start."""
        self._contexts[0], self._contexts[1], self._contexts[2] = first, second, third
        i: cython.uint
        for i in range(3):
            self._contexts[i] = 16 * ((self._contexts[i] * HASH + salt + i + 1) * HASH >> 18)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _mixed_bit(self, mixer: cython.int, node: cython.int, bit: cython.bint) -> cython.bint:
        """Code a bit by a weighted sum of its three counters' logits, and learn from it."""
        weights: cython.p_int = self._weights + 3 * mixer
        counters: cython.p_int = cython.address(self._counters[node])
        logits = cython.declare(cython.int[3])
        total: int64_t = 0
        i: Index
        for i in range(3):
            logits[i] = self._logits[(counters[self._contexts[i]] >> 20) + 2048]
            total += cython.cast(int64_t, logits[i]) * weights[i]
        total = min(max(total >> 16, -MOST_LOGIT), MOST_LOGIT)
        chance: cython.int = self._chances[MOST_LOGIT + total]
        bit = self._bit(chance, bit)
        for i in range(3):
            weights[i] += (logits[i] * (65536 * bit - chance) + 4096) >> 13
            self._learn(counters + self._contexts[i], bit)
        return bit

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _learn(self, counter: cython.p_int, bit: cython.int) -> cython.void:
        uses: cython.int = counter[0] & 1023
        chance: int64_t = counter[0] >> 10
        target: cython.int = (1 << 21) - 1 if bit else -(1 << 21)
        chance += (target - chance) * self._rates[uses] >> 15
        counter[0] = 1024 * chance + min(uses + 1, 255)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _bit(self, chance: uint32_t, bit: cython.bint) -> cython.bint:
        """A 1 has the first `chance` slots."""
        if self._decoder is not None:
            bit = self._decoder.slot() < chance
        interval: uint32_t = chance - 1 if bit else chance << 16 | (65535 - chance)
        if self._decoder is not None:
            self._decoder.advance(interval)
        else:
            self._intervals[self._count] = interval
            self._count += 1
        return bit


@cython.cfunc
@cython.inline
@cython.nogil
def _level(size: cython.int) -> cython.int:
    """From 0 to 15, in two steps to an octave."""
    level: cython.int = 0
    while size >= 4:
        size, level = size >> 1, level + 2
    return min(level + size, 15)
