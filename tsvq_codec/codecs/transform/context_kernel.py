# mypy: ignore-errors
"""Follows the magnitudes that are already decoded, from which each coefficient's level comes.

The features are averages over the lower bands and the earlier planes, here and in the blocks
around, and for the band as a whole.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.arithmetic import float_bits, rough_log2, round_up
from cython.cimports.tsvq_codec.codecs.transform.constants import (
    BAND_OUTPUTS,
    CHUNK,
    FEATURES,
    FIRST_PLANE_FEATURES,
    UNITS,
)
from cython.cimports.tsvq_codec.codecs.transform.network_kernel import band_biases, network_levels

from tsvq_codec.vectors.rows_kernel import aligned

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.float])
Shorts = cython.typedef(cython.pointer[int16_t])

FLAG_CONTEXTS = 9


@cython.final
@cython.cclass
class Context:
    """Follows `count` blocks, in rows of `across`, through the bands of one plane after another."""

    def __init__(self, basis: object, count: Index, across: Index, planes: Index) -> None:
        size: Index = basis.size
        self._band_weights, self._weights = basis.band_networks, basis.networks
        self._size, self._count = size, count
        self._pitch = min(across, count)
        pitch: Index = round_up(count, 32) + 16
        self._trends = aligned(((4 if planes > 1 else 2) * size, pitch))
        self._history = aligned((size * size if planes > 1 else 0, pitch))
        self._guarded = aligned((5, pitch + round_up(2 * self._pitch, 16) + 32))
        self._features = aligned((FEATURES, CHUNK), np.int16)
        self._means = np.zeros((3, size, size), np.float32)  # of magnitudes, trends and history

    def _band(self, u: Index, v: Index) -> Floats:
        """The means' residuals stand for band (0, 0)."""
        return self._bands + (u * self._size + v) * self._band_pitch if u + v else self._residuals

    def _trend(self, kind: Index, u: Index, v: Index) -> Floats:
        """A running average over the bands below, of this plane (0) or of the history (1)."""
        return cython.address(self._trends[(2 * kind + (u + v) % 2) * self._size + u, 0])

    def _guard(self, row: Index) -> Floats:
        """Room for a band with a row of blocks, and one block more, on either side."""
        return cython.address(self._guarded[row, round_up(self._pitch + 1, 16)])

    def start_plane(
        self, bands: Floats, pitch: Index, residuals: Floats, depth: cython.float
    ) -> cython.void:
        self._bands, self._band_pitch, self._residuals, self._depth = bands, pitch, residuals, depth
        index: Index
        for index in range(self._count):  # vectorised
            self._trend(0, 0, 0)[index] = abs(residuals[index])
        if self._planes_done:
            memcpy(self._trend(1, 0, 0), cython.address(self._history[0, 0]), 4 * self._count)
        self.end_band(0, 0, True)
        self._means[1, 0, 0] = self._means[0, 0, 0]

    def start_band(self, u: Index, v: Index) -> cython.int:
        """Bring the averages up to this band, and give the context of its flag."""
        au: Index = u - (u > 0)  # the bands above and to the left; one stands in for the other
        av: Index = v - (u == 0)
        bu: Index = u - (v == 0)
        bv: Index = v - (v > 0)
        keep: cython.float = 0.35
        take: cython.float = 0.15
        fresh: cython.float = 0.3
        near: Floats = self._guard(0)
        above: Floats = self._band(au, av)
        left: Floats = self._band(bu, bv)
        index: Index
        for index in range(self._count):  # vectorised
            near[index] = abs(above[index]) + abs(left[index])
        _blend(
            self._trend(0, u, v),
            self._trend(0, au, av),
            self._trend(0, bu, bv),
            keep,
            near,
            take,
            self._count,
        )
        if self._planes_done:
            history: Floats = cython.address(self._history[u * self._size + v, 0])
            _blend(
                self._trend(1, u, v),
                self._trend(1, au, av),
                self._trend(1, bu, bv),
                keep,
                history,
                fresh,
                self._count,
            )

        last: Index = self._size - 1
        out: Floats = self.band_features
        out[0], out[1] = self._means[0, au, av], self._means[0, bu, bv]
        out[2] = keep * (self._means[1, au, av] + self._means[1, bu, bv]) + take * (out[0] + out[1])
        self._means[1, u, v] = out[2]
        out[3] = self._means[0, max(au - 1, 0), av] + self._means[0, bu, max(bv - 1, 0)]
        out[4] = self._means[2, u, v]
        out[5] = self._means[2, au, av] + self._means[2, bu, bv]
        out[6] = self._means[2, min(u + 1, last), v] + self._means[2, u, min(v + 1, last)]
        expected: cython.float = (out[0] + out[1] + out[4]) * self._count + 1
        floor: cython.float = 1.0 / 512
        for index in range(7):
            out[index] = rough_log2(out[index] + floor)
        out[7], out[8] = (
            cython.cast(cython.float, u) / self._size,
            cython.cast(cython.float, v) / self._size,
        )
        out[9], out[10], out[11] = u == 0, v == 0, self._depth
        return cython.cast(cython.int, rough_log2(expected)) if expected < 128 else 7

    def levels(
        self,
        u: Index,
        v: Index,
        stretch: cython.int,
        out: cython.pointer[uint8_t],
        trace: Shorts,
        trace_pitch: Index,
    ) -> cython.void:
        """The levels of the band just started. `trace`, unless null, takes their features."""
        later: cython.bint = self._planes_done > 0
        weights = cython.address(self._weights[later, 0, 0])
        biases = cython.declare(int16_t[BAND_OUTPUTS])
        features: Shorts = cython.address(self._features[0, 0])
        band_biases(cython.address(self._band_weights[later, 0]), self.band_features, biases)
        biases[UNITS] -= 9 * stretch  # a 64th of the step is about 9 128ths of a level

        count: Index = self._count
        pitch: Index = self._pitch
        size: Index = self._size
        near: Floats = self._guard(0)
        trend: Floats = self._guard(1)
        wide: Floats = self._guard(2)
        trend_rows: Floats = self._guard(3)
        wide_rows: Floats = self._guard(4)
        memcpy(trend, self._trend(0, u, v), 4 * count)
        _extend(near, count, pitch)
        _sum_threes(trend_rows, trend, count, pitch)
        corner: Floats = self._band(max(u - 1, 0), max(v - 1, 0))
        above: Floats = self._band(u - 2, v) if u > 1 else corner
        left: Floats = self._band(u, v - 2) if v > 1 else corner
        history: Floats = cython.NULL
        history_trend: Floats = cython.NULL
        if later:
            history, history_trend = (
                cython.address(self._history[u * size + v, 0]),
                self._trend(1, u, v),
            )
            below: Floats = cython.address(self._history[min(u + 1, size - 1) * size + v, 0])
            right: Floats = cython.address(self._history[u * size + min(v + 1, size - 1), 0])
            _blend(wide, below, right, 1, history, 1, count)
            _sum_threes(wide_rows, wide, count, pitch)

        large: cython.float = 0.5
        medium: cython.float = 0.125
        small: cython.float = 1.0 / 64
        chunk: Index
        x: Index
        for chunk in range((count + CHUNK - 1) // CHUNK):
            start: Index = chunk * CHUNK
            length: Index = min(CHUNK, count - start)
            for x in range(length):  # vectorised
                i: Index = start + x
                far: cython.float = abs(corner[i]) + abs(above[i]) + abs(left[i])
                cross: cython.float = near[i - pitch] + near[i - 1] + near[i + 1] + near[i + pitch]
                features[x] = _octaves(near[i] + large)
                features[CHUNK + x] = _octaves(far + large)
                features[2 * CHUNK + x] = _octaves(cross + large)
                features[3 * CHUNK + x] = _octaves(trend[i] + small)
                features[4 * CHUNK + x] = _octaves(_box(trend_rows + i, pitch) + small)
            if later:
                for x in range(length):  # vectorised
                    features[5 * CHUNK + x] = _octaves(history[start + x] + medium)
                    features[6 * CHUNK + x] = _octaves(_box(wide_rows + start + x, pitch) + medium)
                    features[7 * CHUNK + x] = _octaves(history_trend[start + x] + small)
            network_levels(weights, biases, features, later, length, out + start)
            if trace:
                for x in range(FEATURES if later else FIRST_PLANE_FEATURES):
                    memcpy(trace + x * trace_pitch + start, features + x * CHUNK, 2 * length)

    def end_band(self, u: Index, v: Index, used: cython.bint) -> cython.void:
        """Take in a decoded band. Later bands of this plane no longer need its history."""
        values: Floats = self._band(u, v)
        scale: cython.float = 4
        most: cython.float = 4096
        total: cython.longlong = 0  # in quarter steps, since a sum of integers has no order
        index: Index
        if used:
            for index in range(self._count):  # vectorised
                quarters: cython.float = abs(values[index]) * scale
                total += cython.cast(int32_t, quarters if quarters < most else most)
        self._means[0, u, v] = cython.cast(cython.float, total) / (scale * self._count)
        if self._history.shape[0]:
            history: Floats = cython.address(self._history[u * self._size + v, 0])
            if self._planes_done:
                for index in range(self._count):  # vectorised
                    history[index] = _remember(history[index], abs(values[index]))
            else:
                for index in range(self._count):  # vectorised
                    history[index] = abs(values[index])

    def end_plane(self) -> cython.void:
        means: Floats = cython.address(self._means[0, 0, 0])
        history: Floats = cython.address(self._means[2, 0, 0])
        index: Index
        for index in range(self._size * self._size):
            history[index] = (
                _remember(history[index], means[index]) if self._planes_done else means[index]
            )
        self._planes_done += 1


@cython.cfunc
@cython.inline
@cython.nogil
def _remember(history: cython.float, magnitude: cython.float) -> cython.float:
    half: cython.float = 0.5
    return (history + magnitude) * half


@cython.cfunc
@cython.inline
@cython.nogil
def _octaves(value: cython.float) -> int16_t:
    """1024 times the `rough_log2`, rounded down, in 16 bits that wrap."""
    return cython.cast(int16_t, float_bits(value) >> 13) + 1024


@cython.cfunc
@cython.inline
@cython.nogil
def _blend(
    out: Floats,
    a: Floats,
    b: Floats,
    pair: cython.float,
    c: Floats,
    own: cython.float,
    count: Index,
) -> cython.void:
    index: Index
    for index in range(count):  # vectorised
        out[index] = pair * (a[index] + b[index]) + own * c[index]


@cython.cfunc
@cython.inline
@cython.nogil
def _extend(values: Floats, count: Index, pitch: Index) -> cython.void:
    """Repeat the first and the last row of blocks outwards."""
    memcpy(values - pitch, values, 4 * pitch)
    memcpy(values + count, values + count - pitch, 4 * pitch)
    (values - pitch - 1)[0], values[count + pitch] = (values - 1)[0], values[count]


@cython.cfunc
@cython.inline
@cython.nogil
def _sum_threes(out: Floats, values: Floats, count: Index, pitch: Index) -> cython.void:
    """Extend the values, and add to each its two neighbours, in the outer rows too."""
    _extend(values, count, pitch)
    index: Index
    for index in range(-pitch, count + pitch):  # vectorised
        out[index] = values[index - 1] + values[index] + values[index + 1]


@cython.cfunc
@cython.inline
@cython.nogil
def _box(threes: Floats, pitch: Index) -> cython.float:
    """The sum over 3 x 3 blocks."""
    return (threes - pitch)[0] + threes[0] + threes[pitch]
