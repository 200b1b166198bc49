# mypy: ignore-errors
"""Estimates each block of a skewed plane as a weighted sum of the levels around it, its *taps*.

This is the predictor in the closed loop, and the filter after it. With a `Network`, the weights
follow the local texture. Without one they are fixed integers. docs/format/blocks.md fixes the
order of every floating-point operation here.
"""

import cython
import numpy as np
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int32_t, uint8_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tsvq_codec.codecs.blocks.diagonals_kernel import Diagonals
from cython.cimports.tsvq_codec.codecs.blocks.estimator_kernel import (
    COORDINATES,
    LANES,
    MOST_TAPS,
    Tap,
)

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.float])
Constants = cython.typedef(cython.pointer[cython.const[cython.float]])

_PLANES = cython.declare(Index, 3)  # a tap's source is a plane's levels, or this more for its sizes
_WEIGHT_BITS = cython.declare(cython.int, 10)  # of fixed weights
_FEATURE_FLOOR = cython.declare(cython.float, 0.125)  # in steps; keeps a logarithm finite
_OWN_SHARE = cython.declare(cython.float, 0.15625)  # of a block in its running average
_NEIGHBOUR_SHARE = cython.declare(cython.float, 0.28125)  # of each of three neighbours' averages
_GATE_LIMIT = cython.declare(cython.float, 2)
_FILTER_LIMIT = cython.declare(cython.float, 0.5)  # in steps; bounds its harm on a strange image


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _multiply(
    weights: Constants, outputs: Index, inputs: Index, values: Constants, sums: Floats
) -> cython.void:
    """A matrix times a vector in each lane, two rows at a time. `outputs` must be even."""
    first = cython.declare(cython.float[LANES])
    second = cython.declare(cython.float[LANES])
    pair: Index
    term: Index
    lane: Index
    for pair in range(outputs >> 1):
        row: Constants = weights + 2 * pair * inputs
        for lane in range(LANES):
            first[lane] = row[0] * values[lane]
            second[lane] = row[inputs] * values[lane]
        for term in range(1, inputs):
            for lane in range(LANES):
                first[lane] += row[term] * values[term * LANES + lane]
                second[lane] += row[inputs + term] * values[term * LANES + lane]
        for lane in range(LANES):
            sums[2 * pair * LANES + lane] = first[lane]
            sums[(2 * pair + 1) * LANES + lane] = second[lane]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _rough_log2(value: cython.float) -> cython.float:
    """Exact at powers of two and straight between them, from the number's own bits."""
    bits: int32_t = 0
    scale: cython.float = 1.0 / (1 << 23)
    memcpy(cython.address(bits), cython.address(value), 4)
    return cython.cast(cython.float, bits - (127 << 23)) * scale


@cython.cclass
class Estimator:
    """Writes its estimates of `planes[0]` to `out`. The other planes are neighbouring slices.

    `weights` is a `Network` or `FixedWeights`, which have checked their own numbers. An estimator
    is `causal` if it runs while `planes[0]` is being decoded.
    """

    def __init__(
        self,
        layout: Diagonals,
        hidden_counts: np.ndarray,
        weights: object,
        planes: list,
        out: cython.float[::1],
        causal: cython.bint,
    ) -> None:
        self._layout, self._hidden_counts, self._causal = layout, hidden_counts, causal
        self._arrays, self._out = (planes, out), cython.address(out[0])
        self._list_taps(weights.taps, planes)
        rows: Index = layout.rows + LANES
        self._coded_rows, self._is_coded = np.zeros((2, rows), np.int32)
        self._has_network = hasattr(weights, "probes")
        if not self._has_network:
            self._fixed_weights, self._fixed_offset = weights.weights, weights.offset
            return
        self._probes, self._feature_count = weights.probes, weights.features
        self._gate_count = len(weights.gated)
        self._weights, self._gated, self._hidden_layer, self._output_layer = weights.matrices
        self._averages = np.zeros((4, weights.averages, rows + 2), np.float32)
        self._products = np.empty((self._gated.shape[0], LANES), np.float32)
        self._coordinates = np.zeros((COORDINATES, rows), np.float32)

    def _list_taps(self, taps: cython.const[int32_t][:, ::1], planes: list) -> None:
        layout: Diagonals = self._layout
        starts = cython.declare(Floats[3])
        plane: cython.float[::1]
        number: Index
        assert taps.shape[0] <= MOST_TAPS and len(planes) <= _PLANES
        self._plane_count, self._tap_count = len(planes), taps.shape[0]
        for number in range(self._plane_count):
            plane = planes[number]
            starts[number] = cython.address(plane[0])
        self._plane = starts[0]
        for number in range(self._tap_count):
            tap: cython.pointer[Tap] = self._tap_list + number
            tap.source, tap.y, tap.x = taps[number, 0], taps[number, 1], taps[number, 2]
            if tap.source >= _PLANES:
                offset: Index = layout.k * layout.layer + layout.place(tap.y, tap.x)
            else:
                # Adding eight blocks first makes the divisions round down.
                down: Index = (tap.y + 8 * layout.height) // layout.height - 8
                across: Index = (tap.x + 8 * layout.width) // layout.width - 8
                line: Index = (tap.y - down * layout.height) * layout.width
                pixel: Index = line + tap.x - across * layout.width
                offset = pixel * layout.layer + layout.place(down, across)
                tap.edge = (line + layout.width - 1) * layout.layer + layout.place(down, 0)
                tap.edge -= layout.origin
                if tap.source == 0:
                    self._reach_up = max(self._reach_up, -down)
                    self._reach_left = max(self._reach_left, -across)
                    self._reach_right = max(self._reach_right, across)
            tap.levels = starts[tap.source % _PLANES] + (offset - layout.origin)
        for number in range(self._plane_count if self._tap_count else 0):
            self._anchors[number] = starts[number] + (self._tap_list[0].levels - starts[0])

    def run(self, start: Index, end: Index, step: cython.float) -> None:
        """Work through these diagonals, which must follow those of the call before."""
        diagonal: Index
        self._step = step
        with cython.nogil:
            for diagonal in range(start, end):
                self._diagonal = diagonal
                self._list_blocks()
                first: Index = self._first
                last: Index = self._end - 1
                if self._has_network:  # then hidden blocks need no estimate
                    first = self._coded_rows[0] if self._coded_count else self._end
                    last = self._coded_rows[max(self._coded_count - 1, 0)]
                top: Index = first
                while top <= last:
                    count: Index = min(LANES, last + 1 - top)
                    self._gather(top, count)
                    if self._has_network:
                        self._measure(top)
                        self._estimate(top, count)
                    else:
                        self._estimate_fixed(top, count)
                    top += LANES
                self._finish_diagonal()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _finish_diagonal(self) -> cython.void:
        """The closed loop adds the coded vectors here."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _list_blocks(self) -> cython.void:
        """Find the diagonal's rows, and those whose blocks have a pixel that is not hidden."""
        lag: Index = self._layout.lag
        k: Index = self._layout.k
        first: Index = max(self._diagonal - self._layout.columns + lag, 0) // lag
        end: Index = min(self._layout.rows, self._diagonal // lag + 1)
        counts: cython.pointer[cython.const[uint8_t]] = cython.address(self._hidden_counts[0, 0])
        counts += self._diagonal
        stride: Index = self._layout.columns - lag
        coded_rows: cython.pointer[int32_t] = cython.address(self._coded_rows[0])
        is_coded: cython.pointer[int32_t] = cython.address(self._is_coded[0])
        count: Index = 0
        row: Index
        for row in range(first, end):
            coded: int32_t = counts[row * stride] < k
            is_coded[row], coded_rows[count] = coded, row
            count += coded
        memset(is_coded + end, 0, 4 * LANES)
        self._first, self._end, self._coded_count = first, end, count
        self._start = self._layout.place(0, self._diagonal)
        feature: Index
        for feature in range(self._averages.shape[1] if self._has_network else 0):
            averages: Floats = cython.address(self._averages[self._diagonal & 3, feature, first])
            memset(averages, 0, 4 * (end - first + 2))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _gather(self, top: Index, count: Index) -> cython.void:
        """Fetch the taps, in steps. With a network, each plane's level at tap 0 is taken off."""
        line = cython.declare(cython.float[LANES])
        place: Index = self._start + top
        scale: cython.float = cython.cast(cython.float, 1) / self._step
        number: Index
        lane: Index
        for number in range(self._plane_count if self._has_network else 0):
            memcpy(self._anchor + number * LANES, self._anchors[number] + place, 4 * LANES)
        for number in range(self._tap_count):
            source: Index = self._tap_list[number].source
            levels: Constants = self._tap_list[number].levels + place
            if source < _PLANES:
                for lane in range(LANES):
                    line[lane] = (levels[lane] - self._anchor[source * LANES + lane]) * scale
            else:
                for lane in range(LANES):
                    line[lane] = levels[lane] * scale
            for lane in range(LANES):
                self._taps[number * LANES + lane] = line[lane]
        if self._causal and self._tap_count:
            # The blocks near an edge are at the two ends of a diagonal.
            lag: Index = self._layout.lag
            near_right: Index = self._diagonal - self._layout.columns + self._reach_right + lag
            near_left: Index = self._diagonal - self._reach_left + lag
            inside: Index = min(max(self._reach_up, near_right // lag, top), top + count)
            for lane in range(inside - top):
                self._gather_at_edge(top + lane, lane)
            for lane in range(max(near_left // lag, inside) - top, count):
                self._gather_at_edge(top + lane, lane)
        for lane in range(LANES):
            self._taps[self._tap_count * LANES + lane] = self._anchor[lane] * scale

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _gather_at_edge(self, row: Index, lane: Index) -> cython.void:
        """A tap above or left of the plane takes the nearest pixel that comes before its block."""
        height: Index = self._layout.height
        width: Index = self._layout.width
        column: Index = self._diagonal - self._layout.lag * row
        scale: cython.float = cython.cast(cython.float, 1) / self._step
        last_block: Index = self._layout.place(row, self._layout.columns - 1)
        before: cython.float = 0  # the corner of a scan is mostly air
        if column:
            before = self._plane[
                (width - 1) * self._layout.layer + self._layout.place(row, column - 1)
            ]
        elif row:
            before = self._plane[
                (height - 1) * width * self._layout.layer + self._layout.place(row - 1, 0)
            ]
        number: Index
        for number in range(self._tap_count):
            tap: cython.pointer[Tap] = self._tap_list + number
            if tap.source:
                continue
            level: cython.float = tap.levels[self._start + row]
            if row * height + tap.y < 0 or column * width + tap.x < 0:
                level = before
            elif tap.x >= (self._layout.columns - column) * width:
                level = self._plane[last_block + tap.edge]
            if self._has_network and number == 0:
                self._anchor[lane] = level
            self._taps[number * LANES + lane] = (level - self._anchor[lane]) * scale

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _measure(self, top: Index) -> cython.void:
        """The features: logarithms of sums of differences between taps, and of their averages."""
        sums = cython.declare(cython.float[LANES])
        total: Index = self._feature_count + self._averages.shape[1]
        probe: Index = 0
        feature: Index
        lane: Index
        for feature in range(self._feature_count):
            for lane in range(LANES):
                sums[lane] = _FEATURE_FLOOR
            while probe < self._probes.shape[0] and self._probes[probe, 0] == feature:
                a: Floats = self._taps + self._probes[probe, 1] * LANES
                b: Floats = self._taps + self._probes[probe, 2] * LANES
                c: Floats = self._taps + self._probes[probe, 3] * LANES
                d: Floats = self._taps + self._probes[probe, 4] * LANES
                for lane in range(LANES):
                    sums[lane] += fabsf((a[lane] - b[lane]) - (c[lane] - d[lane]))
                probe += 1
            for lane in range(LANES):
                self._features[feature * LANES + lane] = sums[lane]

        now: Index = self._diagonal
        above: Index = now - self._layout.lag
        is_coded: cython.pointer[int32_t] = cython.address(self._is_coded[top])
        for feature in range(self._averages.shape[1]):
            left: Floats = cython.address(self._averages[(now - 1) & 3, feature, top + 1])
            up: Floats = cython.address(self._averages[above & 3, feature, top])
            up_right: Floats = cython.address(self._averages[(above + 1) & 3, feature, top])
            kept: Floats = cython.address(self._averages[now & 3, feature, top + 1])
            for lane in range(LANES):
                sums[lane] = _OWN_SHARE * self._features[feature * LANES + lane] + (
                    _NEIGHBOUR_SHARE * (left[lane] + up[lane] + up_right[lane])
                )
                self._features[(self._feature_count + feature) * LANES + lane] = sums[lane]
            for lane in range(LANES):
                sums[lane] *= cython.cast(cython.float, is_coded[lane])
            for lane in range(LANES):
                kept[lane] = sums[lane]
        for lane in range(total * LANES):
            self._features[lane] = _rough_log2(self._features[lane])
        for lane in range(LANES):
            self._features[total * LANES + lane] = 1  # for the biases

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _estimate(self, top: Index, count: Index) -> cython.void:
        """The network turns the features into gates, which mix several sets of Wiener weights."""
        sums = cython.declare(cython.float[LANES])
        k: Index = self._layout.k
        units: Index = self._output_layer.shape[1] - 1
        products: Floats = cython.address(self._products[0, 0])
        step: cython.float = self._step
        zero: cython.float = 0
        gate: Index
        j: Index
        lane: Index
        _apply(self._hidden_layer, self._features, self._units)
        for lane in range(units * LANES):
            self._units[lane] = max(self._units[lane], zero)
        for lane in range(LANES):
            self._units[units * LANES + lane] = 1
        _apply(self._output_layer, self._units, self._outputs)
        for lane in range(self._gate_count * LANES):
            self._outputs[lane] = min(max(self._outputs[lane], -_GATE_LIMIT), _GATE_LIMIT)
        for j in range(COORDINATES if self._causal else 0):
            coordinates: Floats = cython.address(self._coordinates[j, top])
            memcpy(coordinates, self._outputs + (self._gate_count + j) * LANES, 4 * LANES)

        _apply(self._weights, self._taps + LANES, self._sums)
        _apply(self._gated, self._taps + LANES, products)
        for j in range(k):
            for lane in range(LANES):
                sums[lane] = self._sums[j * LANES + lane]
            for gate in range(self._gate_count):
                for lane in range(LANES):
                    product: cython.float = products[(gate * k + j) * LANES + lane]
                    sums[lane] += self._outputs[gate * LANES + lane] * product
            place: Index = j * self._layout.layer + self._start + top
            if self._causal:
                for lane in range(LANES):
                    sums[lane] = self._anchor[lane] + step * sums[lane]
            else:
                decoded: Floats = self._plane + place
                for lane in range(LANES):
                    change: cython.float = min(max(sums[lane], -_FILTER_LIMIT), _FILTER_LIMIT)
                    sums[lane] = decoded[lane] + step * change
            out: Floats = self._out + place
            if count == LANES:  # a fixed length is copied much faster
                memcpy(out, sums, 4 * LANES)
            else:
                memcpy(out, sums, 4 * count)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _estimate_fixed(self, top: Index, count: Index) -> cython.void:
        sums = cython.declare(int32_t[LANES])
        offset: int32_t = self._fixed_offset
        tap: Index
        j: Index
        lane: Index
        for j in range(self._layout.k):
            for lane in range(LANES):
                sums[lane] = 1 << (_WEIGHT_BITS - 1)
            for tap in range(self._tap_count):
                weight: int32_t = self._fixed_weights[tap, j]
                for lane in range(LANES):
                    sums[lane] += weight * cython.cast(int32_t, self._taps[tap * LANES + lane])
            out: Floats = self._out + j * self._layout.layer + self._start + top
            for lane in range(count):
                out[lane] = (sums[lane] >> _WEIGHT_BITS) + offset


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _apply(
    matrix: cython.const[cython.float][:, ::1], values: Constants, sums: Floats
) -> cython.void:
    _multiply(cython.address(matrix[0, 0]), matrix.shape[0], matrix.shape[1], values, sums)
