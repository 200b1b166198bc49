# mypy: ignore-errors
# ruff: noqa: F821  (this module's .pxd file defines those names)
"""What the network is told about each coefficient, and the prediction that its outputs make.

Each open block copies its next diagonal into the lanes, where all are worked on together. Sizes are
dequantized until they become features. A *miss* is a residual: a value less its prediction.
"""

import cython
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int16_t, int32_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tsvq_codec.arithmetic import clip
from cython.cimports.tsvq_codec.codecs.coefficients.layout import (
    ABOVE_MISS,
    CANDIDATES,
    CHANGES,
    CHUNK,
    CURVE_POINTS,
    EDGE_DIAGONALS,
    FIRST,
    FIRST_MISS,
    FIRST_MISS_SIZE,
    FIRST_MISSES,
    LEFT_MISS,
    MAGNITUDES,
    MISSES,
    NEAR_MISS,
    NEAR_MISSES,
    NEAR_SIZE,
    NEAR_SUM,
    OWN_CANDIDATES,
    OWN_MAGNITUDES,
    OWN_SUMS,
    PADDED,
    PITCH,
    PLAIN_FEATURES,
    PRODUCTS,
    SHAPES,
    SIZES,
    SUMS,
    Eight,
    load,
    store,
)
from cython.cimports.tsvq_codec.codecs.lossless.arithmetic import rough_log
from cython.cimports.tsvq_codec.codecs.lossless.layout import OwnFloats, OwnShorts

Index = cython.typedef(cython.Py_ssize_t)
Float = cython.typedef(cython.float)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _dequantize(out: OwnFloats, block: OwnShorts, steps: OwnFloats, unit: Float) -> cython.void:
    k: Index
    for k in range(64):
        out[k] = block[k] * unit * steps[k]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _mean_size(block: OwnShorts) -> Float:
    """Of some residuals, in steps."""
    total: int32_t = 0
    k: Index
    for k in range(64):
        size: int16_t = max(block[k], -block[k])
        total += size
    return total * cython.cast(Float, 1.0 / 256)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _offset(values: OwnShorts, left: Index, above: Index) -> int16_t:
    return (values[64 * left] + values[64 * above]) >> 1 if left >= 0 else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _measure_edge(
    edges: cython.pointer[Float[16]],
    neighbour: OwnFloats,
    diagonals: cython.pointer[Diagonal],
    side: Index,
) -> cython.void:
    """Two measures of the neighbour's edge, for each row of coefficients or each column."""
    first: Eight = load(neighbour - 7 * side) * load(diagonals.far[side][0])
    second: Eight = load(neighbour - 7 * side) * load(diagonals.far[side][1])
    d: Index
    for d in range(1, EDGE_DIAGONALS):
        values: Eight = load(neighbour + d * (d + 1) // 2 - (7 - d) * side)
        first = first + values * load(diagonals[d].far[side][0])
        second = second + values * load(diagonals[d].far[side][1])
    store(edges[0], first)
    store(edges[1], second)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def begin_block(
    row: cython.pointer[Row],
    lanes: cython.pointer[Lanes],
    diagonals: cython.pointer[Diagonal],
    sources: cython.pointer[Source],
    left: Index,
    above: Index,
) -> cython.void:
    """`left` and `above` are the neighbours' numbers, or -1."""
    padded: cython.pointer[Float[PADDED]] = lanes.neighbours
    steps: cython.pointer[Float] = lanes.place_steps
    known: cython.pointer[Float[PADDED]] = row.known
    sides = cython.declare(Index[2])
    present = cython.declare(cython.bint[2])
    sides[0], sides[1] = left if left >= 0 else above, above if above >= 0 else left
    present[0], present[1] = left >= 0, above >= 0
    row.border = 1024 * (present[0] - present[1])
    row.offset = _offset(sources[0].values, sides[0], sides[1])
    row.near_total = 0
    memset(row.edges, 0, cython.sizeof(row.edges))
    memset(row.sums, 0, cython.sizeof(row.sums))
    quarter: Float = 0.25
    side: Index
    k: Index
    for side in range(2):
        if sides[side] < 0:
            memset(padded[side], 0, cython.sizeof(padded[0]))
            memset(known[LEFT_MISS + side], 0, 256)
            continue
        misses = sources[0].residuals + 64 * sides[side]
        _dequantize(known[LEFT_MISS + side], misses, steps, quarter)
        row.near_total += _mean_size(misses)
        _dequantize(padded[side] + 8, sources[0].values + 64 * sides[side], steps, 1)
        padded[side][8] -= row.offset * steps[0]
    for k in range(64):
        known[NEAR_MISS][k] = fabsf(known[LEFT_MISS][k]) + fabsf(known[ABOVE_MISS][k])
        known[NEAR_SIZE][k] = fabsf(padded[0][8 + k]) + fabsf(padded[1][8 + k])
        known[NEAR_SUM][k] = padded[0][8 + k] + padded[1][8 + k]
    for side in range(2):
        if present[side]:
            _measure_edge(row.edges[0][side], padded[side] + 8, diagonals, side)
    if not lanes.referring:
        return
    number: Index
    for number in range(2, 0, -1):
        source: Source = sources[number]
        values, misses = source.values + 64 * row.block, source.residuals + 64 * row.block
        offset: Float = _offset(source.values, sides[0], sides[1]) * source.unit * steps[0]
        _dequantize(known[FIRST + 2 * (number - 1)], values, steps, source.unit)
        known[FIRST + 2 * (number - 1)][0] -= offset
        _dequantize(known[FIRST_MISS + 2 * (number - 1)], misses, steps, quarter)
    row.first_total = _mean_size(misses)
    for k in range(64):
        known[FIRST_MISS_SIZE][k] = fabsf(known[FIRST_MISS][k])
    for side in range(2):
        if present[side]:
            _dequantize(padded[side] + 8, source.values + 64 * sides[side], steps, source.unit)
            padded[side][8] -= offset
            _measure_edge(row.edges[1][side], padded[side] + 8, diagonals, side)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _across_edge(
    row: cython.pointer[Row], diagonal: cython.pointer[Diagonal], source: Index, side: Index
) -> Eight:
    edges: cython.pointer[Float[16]] = row.edges[source][side]
    start: Index = (7 - row.diagonal) * side
    first: Eight = load(edges[0] + start) * load(diagonal.gains[side][0])
    return first + load(edges[1] + start) * load(diagonal.gains[side][1])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _spread(sums: cython.pointer[Float], diagonal: cython.pointer[Diagonal]) -> Eight:
    above: Eight = load(sums + diagonal.later - 1) * load(diagonal.from_above)
    return above + load(sums + diagonal.later) * load(diagonal.from_left)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def gather(
    lanes: cython.pointer[Lanes], row: cython.pointer[Row], diagonal: cython.pointer[Diagonal]
) -> cython.void:
    """Copy what is known of the row's diagonal to its lanes. Later rows overwrite the excess."""
    j: Index = row.lane
    place: Index = diagonal.start
    ahead: Index = place + diagonal.length - (row.diagonal >= 7)
    magnitudes: cython.pointer[Float[PITCH]] = lanes.magnitudes
    candidates: cython.pointer[Float[PITCH]] = lanes.candidates
    known: cython.pointer[Float[PADDED]] = row.known
    steps: Eight = load(lanes.place_steps + place)
    none: Eight = steps - steps
    k: Index
    for k in range(5):
        memcpy(lanes.features[k] + j, lanes.places[k] + place, 16)
    for k in range(8):
        lanes.features[4][j + k] = row.border
    memcpy(lanes.values + j, row.wanted + place, 16)
    store(lanes.steps + j, steps)
    for k in range(OWN_SUMS):
        store(lanes.sums[k] + j, _spread(row.sums[k + 1], diagonal))
    store(magnitudes[3] + j, load(row.misses + diagonal.later) * load(diagonal.from_above))
    store(magnitudes[4] + j, load(row.misses + diagonal.later + 1) * load(diagonal.from_left))
    store(magnitudes[5] + j, load(known[LEFT_MISS] + place))
    store(magnitudes[6] + j, load(known[ABOVE_MISS] + place))
    store(magnitudes[7] + j, load(known[NEAR_MISS] + ahead) + load(known[NEAR_MISS] + ahead + 1))
    store(magnitudes[8] + j, load(known[NEAR_SIZE] + place))
    store(magnitudes[9] + j, steps * row.near_total)
    store(candidates[2] + j, load(known[NEAR_SUM] + place))
    for k in range(2):
        store(
            candidates[k] + j,
            _across_edge(row, diagonal, 0, k) if row.diagonal < EDGE_DIAGONALS else none,
        )
    if not lanes.referring:
        return
    for k in range(OWN_SUMS, SUMS):
        store(lanes.sums[k] + j, _spread(row.sums[k + 1], diagonal))
    for k in range(4):
        store(candidates[3 + k] + j, load(known[FIRST + k] + place))
    if row.diagonal < EDGE_DIAGONALS:
        none = _across_edge(row, diagonal, 1, 0) + _across_edge(row, diagonal, 1, 1)
    store(lanes.first_edges + j, none)
    sizes = known[FIRST_MISS_SIZE] + ahead
    store(magnitudes[15] + j, load(sizes) + load(sizes + 1))
    store(magnitudes[16] + j, steps * row.first_total)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def make_features(lanes: cython.pointer[Lanes]) -> cython.void:
    """Logarithms are relative to a usual size, so that one network suits any quality."""
    count: Index = CHUNK * lanes.chunks
    one: Float = 1
    eighth: Float = 0.125
    j: Index
    k: Index
    for j in range(count):  # vectorised
        lanes.per_step[j] = one / lanes.steps[j]
        near: Float = fabsf(lanes.magnitudes[5][j]) + fabsf(lanes.magnitudes[6][j])
        usual: Float = 2 * lanes.sums[MISSES][j] + near + lanes.magnitudes[7][j] * (4 * eighth)
        lanes.usual[j] = rough_log(usual * eighth * lanes.per_step[j])
        lanes.features[5][j] = lanes.usual[j]
        lanes.magnitudes[0][j] = lanes.sums[MISSES][j]
        lanes.magnitudes[1][j] = lanes.sums[SIZES][j]
        lanes.magnitudes[2][j] = lanes.sums[NEAR_MISSES][j]
        lanes.magnitudes[10][j] = lanes.candidates[0][j]
        lanes.magnitudes[11][j] = lanes.candidates[1][j]
        lanes.magnitudes[12][j] = lanes.candidates[0][j] + lanes.candidates[1][j]
    if lanes.referring:
        for j in range(count):  # vectorised
            least: Float = lanes.steps[j] * lanes.steps[j]
            first: Float = lanes.sums[PRODUCTS][j] / (lanes.sums[PRODUCTS + 1][j] + least)
            second: Float = lanes.sums[PRODUCTS + 2][j] / (lanes.sums[PRODUCTS + 3][j] + least)
            first, second = clip(first, -2, 2), clip(second, -2, 2)
            lanes.features[PLAIN_FEATURES + MAGNITUDES][j] = cython.cast(int32_t, first * 2048)
            lanes.features[PLAIN_FEATURES + MAGNITUDES + 1][j] = cython.cast(int32_t, second * 2048)
            lanes.candidates[7][j] = first * lanes.candidates[3][j]
            lanes.candidates[8][j] = second * lanes.candidates[5][j]
            lanes.candidates[9][j] = first * lanes.first_edges[j]
            lanes.magnitudes[13][j] = lanes.sums[FIRST_MISSES][j]
            lanes.magnitudes[14][j] = lanes.sums[CHANGES][j]
            lanes.magnitudes[17][j] = lanes.candidates[3][j]
            lanes.magnitudes[18][j] = lanes.candidates[4][j]
            lanes.magnitudes[19][j] = lanes.candidates[5][j]
            lanes.magnitudes[20][j] = lanes.candidates[6][j]
            lanes.magnitudes[21][j] = lanes.candidates[3][j] - lanes.candidates[5][j]
    for k in range(MAGNITUDES if lanes.referring else OWN_MAGNITUDES):
        for j in range(count):  # vectorised
            size: Float = fabsf(lanes.magnitudes[k][j]) * lanes.per_step[j]
            lanes.features[PLAIN_FEATURES + k][j] = rough_log(size) - lanes.usual[j]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _rough_exp(log: int32_t) -> Float:
    """About 2 to the power of log / 1024."""
    bits: int32_t = (log + (127 << 10)) << 13
    value = cython.declare(Float, 0)
    memcpy(cython.address(value), cython.address(bits), 4)
    return value


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def predict(lanes: cython.pointer[Lanes]) -> cython.void:
    """From the network's outputs: each lane's mean, and where its values lie on its curve."""
    totals = cython.declare(Float[CHUNK])
    half: Float = 0.5
    per_weight: Float = 1.0 / 1024
    chunk: Index
    i: Index
    k: Index
    for chunk in range(lanes.chunks):
        start: Index = CHUNK * chunk
        for i in range(CHUNK):
            totals[i] = lanes.outputs[chunk][2][i] * lanes.candidates[0][start + i]
        for k in range(1, CANDIDATES if lanes.referring else OWN_CANDIDATES):
            for i in range(CHUNK):
                totals[i] += lanes.outputs[chunk][2 + k][i] * lanes.candidates[k][start + i]
        for i in range(CHUNK):
            j: Index = start + i
            scale: int32_t = lanes.usual[j] + 4 * lanes.outputs[chunk][0][i]
            scale = min(max(scale, -4096), 9216)
            lanes.scales[j] = scale
            lanes.shapes[j] = min(max(lanes.outputs[chunk][1][i], 0), 256 * (SHAPES - 1) - 1)
            mean: Float = clip(totals[i] * per_weight * lanes.per_step[j], -32000, 32000)
            centre: int32_t = cython.cast(int32_t, mean + 32768 + half) - 32768
            stride: Float = _rough_exp(14336 - scale)
            lanes.means[j], lanes.centres[j] = mean, centre
            lanes.strides[j] = cython.cast(int32_t, stride)
            lanes.per_stride[j] = cython.cast(int32_t, (1 << 30) / stride)
            origin: int32_t = cython.cast(int32_t, (centre - mean - half) * stride)
            lanes.origins[j] = origin + 512 * CURVE_POINTS


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_values(lanes: cython.pointer[Lanes]) -> cython.void:
    """Once the lanes' values are coded: their residuals, and the sums that include them."""
    keep: Float = 0.625
    j: Index
    for j in range(CHUNK * lanes.chunks):  # vectorised
        miss: Float = lanes.values[j] - lanes.means[j]
        lanes.residuals[j] = cython.cast(int32_t, clip(4 * miss, -32767, 32767))
        lanes.exact[j] = lanes.values[j] * lanes.steps[j]
        lanes.misses[j] = fabsf(miss) * lanes.steps[j]
        near: Float = fabsf(lanes.magnitudes[5][j]) + fabsf(lanes.magnitudes[6][j])
        lanes.next_sums[MISSES][j] = keep * lanes.sums[MISSES][j] + lanes.misses[j]
        lanes.next_sums[SIZES][j] = keep * lanes.sums[SIZES][j] + fabsf(lanes.exact[j])
        lanes.next_sums[NEAR_MISSES][j] = keep * lanes.sums[NEAR_MISSES][j] + near
    if not lanes.referring:
        return
    for j in range(CHUNK * lanes.chunks):  # vectorised
        exact: Float = lanes.exact[j]
        first: Float = lanes.candidates[3][j]
        second: Float = lanes.candidates[5][j]
        first_miss: Float = fabsf(lanes.candidates[4][j])
        lanes.next_sums[FIRST_MISSES][j] = keep * lanes.sums[FIRST_MISSES][j] + first_miss
        lanes.next_sums[CHANGES][j] = keep * lanes.sums[CHANGES][j] + fabsf(exact - first)
        lanes.next_sums[PRODUCTS][j] = lanes.sums[PRODUCTS][j] + exact * first
        lanes.next_sums[PRODUCTS + 1][j] = lanes.sums[PRODUCTS + 1][j] + first * first
        lanes.next_sums[PRODUCTS + 2][j] = lanes.sums[PRODUCTS + 2][j] + exact * second
        lanes.next_sums[PRODUCTS + 3][j] = lanes.sums[PRODUCTS + 3][j] + second * second


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scatter(
    lanes: cython.pointer[Lanes], row: cython.pointer[Row], diagonal: cython.pointer[Diagonal]
) -> cython.void:
    """Copy what was learnt in the row's lanes back to the row."""
    j: Index = row.lane
    memcpy(row.values + diagonal.start, lanes.values + j, 16)
    memcpy(row.residuals + diagonal.start, lanes.residuals + j, 16)
    store(row.misses + 1, load(lanes.misses + j))
    k: Index
    for k in range(OWN_SUMS):
        store(row.sums[k + 1], load(lanes.next_sums[k] + j))
    if lanes.referring:
        for k in range(OWN_SUMS, SUMS):
            store(row.sums[k + 1], load(lanes.next_sums[k] + j))
    if row.diagonal < EDGE_DIAGONALS - 1:
        _take_off_edges(row, diagonal, 0, load(lanes.exact + j))
        if lanes.referring:
            _take_off_edges(row, diagonal, 1, load(lanes.candidates[3] + j))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _take_off_edges(
    row: cython.pointer[Row], diagonal: cython.pointer[Diagonal], source: Index, values: Eight
) -> cython.void:
    """What these values explain of the neighbours' edges is no longer expected of later ones."""
    side: Index
    measure: Index
    for side in range(2):
        for measure in range(2):
            edge = row.edges[source][side][measure] + (7 - row.diagonal) * side
            store(edge, load(edge) - values * load(diagonal.near[side][measure]))
