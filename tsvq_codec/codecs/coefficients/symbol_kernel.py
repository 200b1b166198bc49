# mypy: ignore-errors
# ruff: noqa: F821  (this module's .pxd file defines those names)
# distutils: extra_compile_args = -fno-tree-slp-vectorize
"""Writes or reads flags and coefficients, given their distributions.

A coefficient's interval is cut from a *curve*: the slots below each point, times 65,536, plus the
slots up to the next point. A value whose interval is empty is escaped.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint8_t, uint64_t
from cython.cimports.tsvq_codec.arithmetic import clip
from cython.cimports.tsvq_codec.entropy.rans_steps import refill, without

from tsvq_codec.entropy.rans_kernel import encode
from tsvq_codec.errors import FormatError

Index = cython.typedef(cython.Py_ssize_t)
Float = cython.typedef(cython.float)
Curve = cython.typedef(cython.pointer[cython.const[uint32_t]])
Bytes = cython.typedef(cython.pointer[cython.const[uint8_t]])

ESCAPE = cython.declare(uint32_t, 65532)  # the slots from here on
CURVE_SLOTS = ESCAPE


def curve_tables(below: np.ndarray) -> tuple:
    """The curves, and for each span of slots the point at which a search should start."""
    spans = (np.arange(GUESSES) * 2 + 1) * (32768 // GUESSES)
    guesses = [np.interp(spans, each, 16 * np.arange(CURVE_POINTS)) for each in below]
    rises = np.diff(below.astype(np.int64), append=ESCAPE)
    if below.shape != (SHAPES, CURVE_POINTS) or rises.min() < 0 or below[:, 0].any():
        raise FormatError("damaged model: a curve does not rise from 0")
    return (below.astype(np.uint32) << 16) + rises.astype(np.uint32), np.array(guesses, np.uint16)


@cython.cfunc
@cython.inline
@cython.nogil
def _on_curve(position: int64_t) -> uint64_t:
    return min(max(position, 0), 1024 * CURVE_POINTS - 1)


@cython.cfunc
@cython.inline
@cython.nogil
def _below(curve: Curve, position: int64_t) -> uint32_t:
    inside: uint64_t = position
    if cython.unlikely(inside >= 1024 * CURVE_POINTS):
        return 0 if position < 0 else ESCAPE
    point: uint32_t = curve[inside >> 10]
    return (point >> 16) + ((point & 0xFFFF) * (inside & 1023) >> 10)


@cython.cfunc
@cython.inline
@cython.nogil
def _start_of(lanes: cython.pointer[Lanes], j: Index) -> int64_t:
    """Where the share of the lane's value begins."""
    distance: int64_t = cython.cast(int16_t, lanes.values[j] - lanes.centres[j])
    return lanes.origins[j] + distance * lanes.strides[j]


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def _cut_short() -> cython.int:
    raise FormatError("truncated: a coded stream ends early")


@cython.final
@cython.cclass
class Symbols:
    """Lists intervals for the encoder until `start_reading` is called."""

    def __init__(self, curves: np.ndarray, guesses: np.ndarray) -> None:
        self._curves, self._guesses = curves, guesses
        self._intervals = np.empty(0, np.uint32)

    def start_reading(self, stream: object) -> None:
        self.finish_reading()
        self._decoder, self.decoding = Decoder(stream), True

    def finish_reading(self) -> None:
        if self.decoding:
            self._decoder.finish()

    def take_stream(self) -> bytes:
        stream, self.count = encode(self._intervals[: self.count]), 0
        return stream

    def make_room(self, more: Index) -> cython.int:
        """For so many intervals. A decoder checks instead that its stream has not run out."""
        if self.decoding:
            return _cut_short() if self._decoder.overran() else 0
        return self._grow(more) if self.count + more > self._intervals.shape[0] else 0

    def _grow(self, more: Index) -> cython.int:
        larger = np.empty(max(self.count + more, 2 * self.count, 1 << 21), np.uint32)
        larger[: self.count] = self._intervals[: self.count]
        self._intervals = larger
        return 0

    def flag(self, chance: cython.pointer[int32_t], value: cython.bint) -> cython.bint:
        """`chance` is that of a set flag, in units of 2**-24, and follows the flags."""
        slots: uint32_t = min(max(chance[0] >> 8, 4), 65532)
        if self.decoding:
            value = self._decoder.slot() < slots
        interval: uint32_t = slots - 1 if value else slots << 16 | 65535 - slots
        if self.decoding:
            self._decoder.advance(interval)
        else:
            self._intervals[self.count] = interval
            self.count += 1
        chance[0] += ((value << 24) - chance[0]) >> 7
        return value

    def values(self, lanes: cython.pointer[Lanes]) -> cython.void:
        if self.decoding:
            self._read(lanes)
        else:
            self._write(lanes)

    def _write(self, lanes: cython.pointer[Lanes]) -> cython.void:
        first = cython.address(self._intervals[0])
        out, curves = first + self.count, cython.address(self._curves[0, 0])
        j: Index
        for j in range(lanes.count):
            curve: Curve = curves + CURVE_POINTS * ((lanes.shapes[j] + 128) >> 8)
            start: int64_t = _start_of(lanes, j)
            low: uint32_t = _below(curve, start)
            high: uint32_t = _below(curve, start + lanes.strides[j])
            out[0] = low << 16 | high - low - 1
            if cython.unlikely(high == low):
                out[0] = ESCAPE << 16 | 65535 - ESCAPE
                out += 1
                out[0] = cython.cast(uint32_t, lanes.values[j]) << 16
            out += 1
        self.count = out - first

    def _read(self, lanes: cython.pointer[Lanes]) -> cython.void:
        states: cython.pointer[uint64_t] = self._decoder._states
        a: uint64_t = states[0]
        b: uint64_t = states[1]
        c: uint64_t = states[2]
        d: uint64_t = states[3]
        first: Bytes = self._decoder._bytes + min(self._decoder._position, self._decoder._size)
        cursor: Bytes = first
        curves, guesses = cython.address(self._curves[0, 0]), cython.address(self._guesses[0, 0])
        j: Index
        for j in range(lanes.count):
            slot: uint32_t = a & 0xFFFF
            if cython.unlikely(slot >= ESCAPE):
                a = refill(without(a, ESCAPE, 65536 - ESCAPE), cython.address(cursor))
                lanes.values[j] = b & 0xFFFF
                a, b, c, d = c, d, a, refill(b >> 16, cython.address(cursor))
                continue
            shape: Index = (lanes.shapes[j] + 128) >> 8
            curve: Curve = curves + CURVE_POINTS * shape
            guess: int64_t = 64 * guesses[GUESSES * shape + slot // (65536 // GUESSES)]
            distance: int64_t = (guess - lanes.origins[j]) * lanes.per_stride[j] >> 30
            stride: int64_t = lanes.strides[j]
            start: int64_t = lanes.origins[j] + distance * stride
            low: uint32_t = _below(curve, start)
            high: uint32_t = _below(curve, start + stride)
            while slot - low >= high - low:
                change: int64_t = -1 if slot < low else 1
                distance, start = distance + change, start + change * stride
                low, high = _below(curve, start), _below(curve, start + stride)
            lanes.values[j] = lanes.centres[j] + distance
            a, b, c, d = b, c, d, refill(without(a, low, high - low), cython.address(cursor))
        self._decoder._position += cursor - first
        states[0], states[1], states[2], states[3] = a, b, c, d

    def slopes(
        self, lanes: cython.pointer[Lanes], chunk: Index, out: cython.pointer[int16_t]
    ) -> cython.void:
        """How each output would lengthen a chunk's codes: rows of `LESSON`, in 1 / 2048 nats."""
        by_mean = cython.declare(Float[CHUNK])
        first: Index = CHUNK * chunk
        i: Index
        k: Index
        for i in range(CHUNK):
            j: Index = first + i
            by_mean[i], out[i], out[LESSON + i] = 0, 0, 0
            if j >= lanes.count:
                continue
            curve: Curve = cython.address(self._curves[lanes.shapes[j] >> 8, 0])
            start: int64_t = _start_of(lanes, j)
            end: int64_t = start + lanes.strides[j]
            lighter: int32_t = _below(curve, end) - _below(curve, start)
            heavier: int32_t = _below(curve + CURVE_POINTS, end) - _below(
                curve + CURVE_POINTS, start
            )
            share: Float = cython.cast(Float, 1) / (lighter + heavier + 1)
            low: int64_t = _on_curve(start)
            high: int64_t = _on_curve(end)
            at_low: int64_t = (curve[low >> 10] + curve[CURVE_POINTS + (low >> 10)]) & 0xFFFF
            at_high: int64_t = (curve[high >> 10] + curve[CURVE_POINTS + (high >> 10)]) & 0xFFFF
            middle: int64_t = 512 * CURVE_POINTS
            by_scale: Float = ((high - middle) * at_high - (low - middle) * at_low) * share
            by_scale *= cython.cast(Float, 1.375)
            by_shape: Float = 4096 * (lighter - heavier) * share
            by_mean[i] = (at_high - at_low) * lanes.strides[j] * share
            if lighter + heavier < 16:  # too far out for the curves to tell
                by_scale, by_shape, by_mean[i] = -4096, -1024, 0
            # An output at its limit is not pushed further.
            if lanes.scales[j] == (LEAST_SCALE if by_scale > 0 else MOST_SCALE):
                by_scale = 0
            if lanes.shapes[j] == (0 if by_shape > 0 else MOST_SHAPE):
                by_shape = 0
            out[i] = cython.cast(int32_t, clip(by_scale, -16384, 16384))
            out[LESSON + i] = cython.cast(int32_t, by_shape)
        half: Float = 0.5
        for k in range((OUTPUTS if lanes.referring else OWN_OUTPUTS) - 2):
            for i in range(CHUNK):
                slope: Float = by_mean[i] * half * lanes.candidates[k][first + i]
                out[LESSON * (2 + k) + i] = cython.cast(int32_t, clip(slope, -16384, 16384))
