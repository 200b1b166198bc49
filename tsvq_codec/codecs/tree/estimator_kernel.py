# mypy: ignore-errors
# distutils: extra_compile_args = -fno-tree-loop-distribute-patterns --param=max-completely-peel-times=8
"""Estimates each block of a skewed plane as a weighted sum of the levels around it, its *taps*.

This is the predictor in the closed loop, and the filter after it. With a `Network`, the weights
follow the local texture. Without one they are fixed integers. docs/format/tree.md fixes the
order of every floating-point operation here.
"""

import cython
import numpy as np
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t
from cython.cimports.libc.string import memset
from cython.cimports.tsvq_codec.arithmetic import rough_log2
from cython.cimports.tsvq_codec.codecs.tree.diagonals_kernel import Diagonals
from cython.cimports.tsvq_codec.codecs.tree.estimator_kernel import (
    COORDINATES,
    LANES,
    MOST_TAPS,
    STRIP,
    VECTOR_LANES,
    Lanes,
    OwnFloats,
    Tap,
)
from cython.cimports.tsvq_codec.trees.search_kernel import list_marked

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
@cython.inline
@cython.nogil
def _multiply_rows(
    row: Constants, four_rows: cython.bint, inputs: Index, values: Constants, out: OwnFloats
) -> cython.void:
    """Two or four rows of a matrix, in one strip of lanes. The sums stay in registers."""
    first = cython.declare(cython.float[LANES])
    second = cython.declare(cython.float[LANES])
    third = cython.declare(cython.float[LANES])
    fourth = cython.declare(cython.float[LANES])
    term: Index
    lane: Index
    for lane in range(STRIP):
        first[lane] = row[0] * values[lane]
        second[lane] = row[inputs] * values[lane]
        if four_rows:
            third[lane] = row[2 * inputs] * values[lane]
            fourth[lane] = row[3 * inputs] * values[lane]
    for term in range(1, inputs):
        for lane in range(STRIP):  # vectorised
            value: cython.float = values[term * LANES + lane]
            first[lane] += row[term] * value
            second[lane] += row[inputs + term] * value
            if four_rows:
                third[lane] += row[2 * inputs + term] * value
                fourth[lane] += row[3 * inputs + term] * value
    for lane in range(STRIP):
        out[lane], out[LANES + lane] = first[lane], second[lane]
        if four_rows:
            out[2 * LANES + lane], out[3 * LANES + lane] = third[lane], fourth[lane]


@cython.cfunc
@cython.nogil
def _multiply(
    weights: Constants, outputs: Index, inputs: Index, values: Constants, count: Index, sums: Floats
) -> cython.void:
    """A matrix with an even number of rows, times a vector in each of at least `count` lanes."""
    lane: Index = 0
    while lane < count:
        done: Index = 0
        while VECTOR_LANES >= 8 and done + 4 <= outputs:
            _multiply_rows(
                weights + done * inputs, True, inputs, values + lane, sums + done * LANES + lane
            )
            done += 4
        while done < outputs:
            _multiply_rows(
                weights + done * inputs, False, inputs, values + lane, sums + done * LANES + lane
            )
            done += 2
        lane += STRIP


@cython.cfunc
@cython.inline
@cython.nogil
def _copy(values: Constants, out: OwnFloats) -> cython.void:
    """In whole registers, unlike `memcpy`, whose narrow stores would hold up the next loads."""
    lane: Index
    for lane in range(LANES):
        out[lane] = values[lane]


@cython.cfunc
@cython.inline
@cython.nogil
def _scale(
    levels: Constants, anchor: Constants, scale: cython.float, out: OwnFloats
) -> cython.void:
    lane: Index
    for lane in range(LANES):  # vectorised
        out[lane] = (levels[lane] - anchor[lane]) * scale


@cython.cfunc
@cython.inline
@cython.nogil
def _average(
    own: Constants,
    left: Constants,
    up: Constants,
    up_right: Constants,
    is_coded: cython.pointer[int32_t],
    out: OwnFloats,
    kept: OwnFloats,
) -> cython.void:
    """A running average. That of a block which is not coded is kept as zero."""
    lane: Index
    for lane in range(LANES):  # vectorised
        around: cython.float = left[lane] + up[lane] + up_right[lane]
        average: cython.float = _OWN_SHARE * own[lane] + _NEIGHBOUR_SHARE * around
        out[lane], kept[lane] = average, average * cython.cast(cython.float, is_coded[lane])


@cython.cclass
class Estimator:
    """Estimates `planes[0]`, diagonal by diagonal. The other planes are neighbouring slices.

    `weights` is a `Network` or `FixedWeights`, which have checked their own numbers. An estimator
    is `causal` if it runs while `planes[0]` is being decoded.
    """

    def __init__(
        self,
        layout: Diagonals,
        hidden_counts: np.ndarray,
        weights: object,
        planes: list,
        causal: cython.bint,
    ) -> None:
        self._layout, self._hidden_counts, self._causal = layout, hidden_counts, causal
        self._any_hidden = hidden_counts.max() >= layout.k
        self._has_network = hasattr(weights, "probes")
        # Loads are quickest where rows of lanes start on a cache line.
        products: Index = len(weights.matrices[1]) * LANES if self._has_network else 0
        memory: cython.float[::1] = np.zeros(cython.sizeof(Lanes) // 4 + products + 16, np.float32)
        address: cython.size_t = cython.cast(cython.size_t, cython.address(memory[0]))
        self._lanes = cython.cast(cython.pointer[Lanes], (address + 63) & ~63)
        self._products, self._arrays = cython.cast(Floats, self._lanes + 1), (planes, memory)
        self._list_taps(weights.taps, planes)
        rows: Index = layout.rows + LANES
        self._estimates = np.zeros((layout.k, rows), np.float32)
        self._coded_rows, self._is_coded = np.zeros((2, layout.rows + 64), np.int32)
        if not self._has_network:
            self._fixed_weights, self._fixed_offset = weights.weights, weights.offset
            return
        self._probes, self._feature_count = weights.probes, weights.features
        self._gate_count = len(weights.gated)
        self._weights, self._gated, self._hidden_layer, self._output_layer = weights.matrices
        self._averages = np.zeros((4, weights.averages, rows + 2), np.float32)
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

    def _finish_diagonal(self) -> cython.void:
        """A subclass uses the diagonal's `_estimates` here."""

    def _list_blocks(self) -> cython.void:
        """Find the diagonal's rows, and those whose blocks have a pixel that is not hidden."""
        lag: Index = self._layout.lag
        k: Index = self._layout.k
        first: Index = self._layout.first_row(self._diagonal)
        end: Index = self._layout.end_row(self._diagonal)
        counts: cython.pointer[cython.const[uint8_t]] = cython.address(self._hidden_counts[0, 0])
        counts += self._diagonal
        stride: Index = self._layout.columns - lag
        coded_rows: cython.pointer[int32_t] = cython.address(self._coded_rows[0])
        is_coded: cython.pointer[int32_t] = cython.address(self._is_coded[0])
        count: Index = 0
        row: Index
        if self._any_hidden:
            for row in range(first, end):
                is_coded[row] = counts[row * stride] < k
            count = list_marked(is_coded, first, end, coded_rows)
        else:
            count = end - first
            for row in range(first, end):
                is_coded[row] = 1
            for row in range(count):
                coded_rows[row] = first + row
        for row in range(LANES):
            is_coded[end + row] = 0
        self._first, self._end, self._coded_count = first, end, count
        self._start = self._layout.place(0, self._diagonal)
        # Rows that no lane will cover have averages of zero, and so have the two beyond the ends.
        top: Index = coded_rows[0] if count else end
        bottom: Index = coded_rows[count - 1] + 1 if count else end
        feature: Index
        for feature in range(self._averages.shape[1] if self._has_network else 0):
            averages: Floats = cython.address(self._averages[self._diagonal & 3, feature, 1])
            averages[first - 1] = averages[end] = 0
            if top > first or bottom < end:
                memset(averages + first, 0, 4 * (end - first))

    def _gather(self, top: Index, count: Index) -> cython.void:
        """Fetch the taps, in steps. With a network, each plane's level at tap 0 is taken off."""
        lanes: cython.pointer[Lanes] = self._lanes
        place: Index = self._start + top
        scale: cython.float = cython.cast(cython.float, 1) / self._step
        number: Index
        lane: Index
        for number in range(self._plane_count if self._has_network else 0):
            _copy(self._anchors[number] + place, lanes.anchors + number * LANES)
        for number in range(self._tap_count):
            anchor: Floats = lanes.anchors + min(self._tap_list[number].source, _PLANES) * LANES
            _scale(
                self._tap_list[number].levels + place, anchor, scale, lanes.taps + number * LANES
            )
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
        zeros: Floats = lanes.anchors + _PLANES * LANES
        _scale(lanes.anchors, zeros, scale, lanes.taps + self._tap_count * LANES)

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
                self._lanes.anchors[lane] = level
            self._lanes.taps[number * LANES + lane] = (level - self._lanes.anchors[lane]) * scale

    def _measure(self, top: Index) -> cython.void:
        """The features: logarithms of sums of differences between taps, and of their averages."""
        sums = cython.declare(cython.float[LANES])
        taps: Floats = self._lanes.taps
        features: Floats = self._lanes.features
        probe: cython.pointer[cython.const[int16_t]] = cython.address(self._probes[0, 0])
        last_probe: cython.pointer[cython.const[int16_t]] = probe + 5 * (self._probes.shape[0] - 1)
        count: Index = self._feature_count
        averages: Index = self._averages.shape[1]
        feature: Index
        lane: Index
        for feature in range(count):
            for lane in range(LANES):
                sums[lane] = _FEATURE_FLOOR
            while probe <= last_probe and probe[0] == feature:
                a: Floats = taps + probe[1] * LANES
                b: Floats = taps + probe[2] * LANES
                c: Floats = taps + probe[3] * LANES
                d: Floats = taps + probe[4] * LANES
                if c == d:  # which leaves the difference as it is
                    for lane in range(LANES):  # vectorised
                        sums[lane] += fabsf(a[lane] - b[lane])
                else:
                    for lane in range(LANES):  # vectorised
                        sums[lane] += fabsf((a[lane] - b[lane]) - (c[lane] - d[lane]))
                probe += 5
            for lane in range(LANES):
                features[feature * LANES + lane] = sums[lane]

        now: Index = self._diagonal
        above: Index = now - self._layout.lag
        for feature in range(averages):
            _average(
                features + feature * LANES,
                cython.address(self._averages[(now - 1) & 3, feature, top + 1]),
                cython.address(self._averages[above & 3, feature, top]),
                cython.address(self._averages[(above + 1) & 3, feature, top]),
                cython.address(self._is_coded[top]),
                features + (count + feature) * LANES,
                cython.address(self._averages[now & 3, feature, top + 1]),
            )
        for lane in range((count + averages) * LANES):  # vectorised
            features[lane] = rough_log2(features[lane])
        for lane in range(LANES):
            features[(count + averages) * LANES + lane] = 1  # for the biases

    def _estimate(self, top: Index, count: Index) -> cython.void:
        """The network turns the features into gates, which mix several sets of Wiener weights."""
        sums = cython.declare(cython.float[LANES])
        lanes: cython.pointer[Lanes] = self._lanes
        k: Index = self._layout.k
        gates: Index = self._gate_count
        units: Index = self._output_layer.shape[1] - 1
        products: Floats = self._products
        step: cython.float = self._step
        zero: cython.float = 0
        limit: cython.float = _GATE_LIMIT
        gate: Index
        j: Index
        lane: Index
        _apply(self._hidden_layer, lanes.features, count, lanes.units)
        for lane in range(units * LANES):  # vectorised
            lanes.units[lane] = max(lanes.units[lane], zero)
        for lane in range(LANES):
            lanes.units[units * LANES + lane] = 1
        _apply(self._output_layer, lanes.units, count, lanes.outputs)
        for lane in range(gates * LANES):
            lanes.outputs[lane] = min(max(lanes.outputs[lane], -limit), limit)
        for j in range(COORDINATES if self._causal else 0):
            coordinates: Floats = cython.address(self._coordinates[j, top])
            _copy(lanes.outputs + (gates + j) * LANES, coordinates)

        _apply(self._weights, lanes.taps + LANES, count, lanes.sums)
        _apply(self._gated, lanes.taps + LANES, count, products)
        limit = _FILTER_LIMIT
        for j in range(k):
            for lane in range(LANES):
                sums[lane] = lanes.sums[j * LANES + lane]
            for gate in range(gates):
                for lane in range(LANES):  # vectorised
                    product: cython.float = products[(gate * k + j) * LANES + lane]
                    sums[lane] += lanes.outputs[gate * LANES + lane] * product
            if self._causal:
                for lane in range(LANES):
                    sums[lane] = lanes.anchors[lane] + step * sums[lane]
            else:
                decoded: Floats = self._plane + j * self._layout.layer + self._start + top
                for lane in range(LANES):
                    sums[lane] = decoded[lane] + step * min(max(sums[lane], -limit), limit)
            _copy(sums, cython.address(self._estimates[j, top]))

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
                    sums[lane] += weight * cython.cast(
                        int32_t, self._lanes.taps[tap * LANES + lane]
                    )
            out: Floats = cython.address(self._estimates[j, top])
            for lane in range(LANES):
                out[lane] = (sums[lane] >> _WEIGHT_BITS) + offset


@cython.cfunc
@cython.inline
@cython.nogil
def _apply(
    matrix: cython.const[cython.float][:, ::1], values: Constants, count: Index, sums: Floats
) -> cython.void:
    _multiply(cython.address(matrix[0, 0]), matrix.shape[0], matrix.shape[1], values, count, sums)


@cython.final
@cython.cclass
class Filter(Estimator):
    """Writes the filtered levels of the coded blocks to `levels`, as rows x columns of pixels."""

    _levels: cython.float[:, ::1]

    def __init__(
        self,
        layout: Diagonals,
        hidden_counts: np.ndarray,
        network: object,
        planes: list,
        levels: np.ndarray,
    ) -> None:
        Estimator.__init__(self, layout, hidden_counts, network, planes, False)
        self._levels = levels

    @cython.cfunc
    @cython.nogil
    def _finish_diagonal(self) -> cython.void:
        self._layout.put_diagonal(
            cython.address(self._estimates[0, 0]),
            self._estimates.shape[1],
            self._diagonal,
            cython.address(self._levels[0, 0]),
        )
