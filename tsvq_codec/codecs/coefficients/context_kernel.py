# mypy: ignore-errors
# ruff: noqa: F821  (this module's .pxd file defines those names)
"""What the network is told about each coefficient, and the prediction that its outputs make.

Each open block copies eight numbers of each kind into the lanes, of which as many count as its next
diagonal is long. The next block overwrites the others. All lanes are then worked on together.
"""

import cython
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int16_t, int32_t, uint32_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tsvq_codec.arithmetic import clip, float_bits
from cython.cimports.tsvq_codec.codecs.lossless.layout import OwnFloats, OwnShorts

Index = cython.typedef(cython.Py_ssize_t)
Float = cython.typedef(cython.float)

# With constants in their place, GCC would make slower code of the comparisons.
LARGEST_SIZE = cython.declare(Float, 2047)
LARGEST_MEAN = cython.declare(Float, 32000)


@cython.cfunc
@cython.inline
@cython.nogil
def _fetch(block: cython.pointer[int16_t]) -> cython.void:
    """So many rows are open that the CPU does not foresee their next blocks by itself."""
    prefetch(block)
    prefetch(block + 32)
    prefetch(block + 63)


@cython.cfunc
@cython.inline
@cython.nogil
def _total(misses: OwnShorts) -> int16_t:
    total: int32_t = 0
    k: Index
    for k in range(32):
        pair: int16_t = misses[k] + misses[32 + k]
        total += pair
    return total >> 3


@cython.cfunc
@cython.inline
@cython.nogil
def _average(out: OwnShorts, one: OwnShorts, other: OwnShorts) -> cython.void:
    k: Index
    for k in range(64):
        out[k] = cython.cast(int16_t, one[k] + other[k] + 1) >> 1


@cython.cfunc
@cython.inline
@cython.nogil
def _requantize(
    out: OwnShorts, values: OwnShorts, scales: OwnFloats, offset: int16_t
) -> cython.void:
    k: Index
    for k in range(64):
        out[k] = cython.cast(int32_t, values[k] * scales[k])
    out[0] = cython.cast(int32_t, cython.cast(int16_t, values[0] - offset) * scales[0])


@cython.cfunc
@cython.inline
@cython.nogil
def _measure_edge(
    row: cython.pointer[Row], values: OwnFloats, diagonals: cython.pointer[Diagonal], side: Index
) -> cython.void:
    """Two measures of the neighbour's edge, for each row of coefficients or each column."""
    k: Index
    dc: Float = -row.offset
    first: Floats = load(diagonals.far[side][0]) * dc
    second: Floats = load(diagonals.far[side][1]) * dc
    for k in range(EDGE_DIAGONALS):
        some: Floats = load(values + k * (k + 1) // 2 - (7 - k) * side)
        first = first + some * load(diagonals[k].far[side][0])
        second = second + some * load(diagonals[k].far[side][1])
    store(row.edges[side][0], first)
    store(row.edges[side][1], second)


def begin_block(
    row: cython.pointer[Row],
    sources: cython.pointer[Source],
    referring: cython.bint,
    diagonals: cython.pointer[Diagonal],
    left: Index,
    above: Index,
) -> cython.void:
    """`left` and `above` are the neighbours' numbers, or -1. One stands in for the other."""
    one: Index = 64 * (left if left >= 0 else above)
    other: Index = 64 * (above if above >= 0 else left)
    neighbours = cython.declare(Float[80])  # the first values of each
    k: Index
    for k in range(3 if referring else 1):
        _fetch(sources[k].values + 64 * (row.block + 1))
        _fetch(sources[k & 1].misses + 64 * (row.block + 1))
    if one < 0:
        row.offset = 0
        memset(row.near, 0, 128)
    else:
        row.offset = (sources.values[one] + sources.values[other]) >> 1
        for k in range(40):
            neighbours[k], neighbours[40 + k] = sources.values[one + k], sources.values[other + k]
        _average(row.near, sources.misses + one, sources.misses + other)
    row.totals[0] = _total(row.near)
    for k in range(32):
        row.sums[1 + k // 8][k % 8] = 0
    if referring:
        for k in range(2):
            values: OwnShorts = sources[1 + k].values
            offset: int16_t = (values[one] + values[other]) >> 1 if one >= 0 else 0
            _requantize(row.references[k], values + 64 * row.block, sources[1 + k].scales, offset)
            slope: Float = row.products[2 * k] / (row.products[2 * k + 1] + cython.cast(Float, 64))
            row.slopes[k] = cython.cast(
                int32_t, clip(slope * cython.cast(Float, 8192), -4096, 4096)
            )
        memcpy(row.first_misses, sources[1].misses + 64 * row.block, 128)
        row.totals[1] = _total(row.first_misses)
    if min(left, above) < 0:
        memset(row.edges, 0, cython.sizeof(row.edges))
    if left >= 0:
        _measure_edge(row, neighbours, diagonals, 0)
    if above >= 0:
        _measure_edge(row, neighbours + 40, diagonals, 1)


def add_products(row: cython.pointer[Row]) -> cython.void:
    """Of a finished block, from which its neighbours have their slopes."""
    number: Index
    k: Index
    for number in range(2):
        products: int32_t = 1  # which keeps the sums clear of subnormal numbers, which are slow
        squares: int32_t = 1
        for k in range(64):
            products += row.values[k] * row.references[number][k]
            squares += row.references[number][k] * row.references[number][k]
        row.products[2 * number] += products
        row.products[2 * number + 1] += cython.cast(uint32_t, squares)


@cython.cfunc
@cython.inline
@cython.nogil
def _spread(sums: cython.pointer[int16_t], diagonal: cython.pointer[Diagonal]) -> Shorts:
    """Each coefficient takes over the mean of the sums of those above it and to its left."""
    above: Shorts = load_shorts(sums + diagonal.later - 1) * load_shorts(diagonal.from_above)
    return (above + load_shorts(sums + diagonal.later) * load_shorts(diagonal.from_left)) >> 1


@cython.cfunc
@cython.inline
@cython.nogil
def _around(misses: cython.pointer[int16_t], diagonal: cython.pointer[Diagonal]) -> Shorts:
    """A weighted sum of the misses at each place and at the next ones across and down."""
    here: Shorts = load_shorts(misses + diagonal.start)
    ahead: cython.pointer[int16_t] = misses + diagonal.start + diagonal.ahead
    return here + here + load_shorts(ahead) + load_shorts(ahead + 1)


@cython.cfunc
@cython.inline
@cython.nogil
def _fill(lanes: OwnShorts, value: int16_t) -> cython.void:
    k: Index
    for k in range(8):
        lanes[k] = value


def gather(
    lanes: cython.pointer[Lanes], row: cython.pointer[Row], diagonal: cython.pointer[Diagonal]
) -> cython.void:
    """Copy what is known of the row's diagonal to its lanes."""
    j: Index = row.lane
    start: Index = diagonal.start
    k: Index
    for k in range(PLACE_FEATURES):
        memcpy(lanes.features[k] + j, diagonal.places[k], 16)
    memcpy(lanes.values + j, row.values + start, 16)
    for k in range(3):
        store_shorts(lanes.sizes[MISS_SUM + k] + j, _spread(row.sums[1 + k], diagonal))
    # The misses lie one place later, so that a load can begin before the first.
    before: cython.pointer[int16_t] = row.misses + 8 + start - diagonal.length - diagonal.later
    store_shorts(
        lanes.sizes[MISS_ABOVE] + j, load_shorts(before) * load_shorts(diagonal.from_above)
    )
    store_shorts(
        lanes.sizes[MISS_LEFT] + j, load_shorts(before + 1) * load_shorts(diagonal.from_left)
    )
    store_shorts(lanes.sizes[NEAR_MISS] + j, _around(row.near, diagonal))
    _fill(lanes.sizes[NEAR_TOTAL] + j, row.totals[0])
    for k in range(2):
        column: Index = diagonal.column * k
        first: Floats = load(row.edges[k][0] + column) * load(diagonal.gains[k][0])
        second: Floats = load(row.edges[k][1] + column) * load(diagonal.gains[k][1])
        store(lanes.candidates[k] + j, first + second)
    if lanes.referring:
        store_shorts(lanes.sizes[CHANGE_SUM] + j, _spread(row.sums[4], diagonal))
        store_shorts(lanes.sizes[FIRST_MISS] + j, _around(row.first_misses, diagonal))
        _fill(lanes.sizes[FIRST_TOTAL] + j, row.totals[1])
        for k in range(2):
            memcpy(lanes.references[k] + j, row.references[k] + start, 16)
            _fill(lanes.features[SLOPE_FEATURES + k] + j, row.slopes[k])


@cython.cfunc
@cython.inline
@cython.nogil
def _size(steps: Float, parts: Float, most: Float) -> int32_t:
    """In so many parts of a step."""
    size: Float = fabsf(steps) * parts + cython.cast(Float, 0.5)
    return cython.cast(int32_t, size if size < most else most)


@cython.cfunc
@cython.inline
@cython.nogil
def _log(size: int16_t) -> int16_t:
    """Roughly 1024 * log2((size + 1) / 16)."""
    return (float_bits(cython.cast(int16_t, size + 1)) >> 13) - (131 << 10)


def make_features(lanes: cython.pointer[Lanes]) -> cython.void:
    """Logarithms are relative to a usual size, so that one network suits any quality."""
    count: Index = CHUNK * lanes.chunks
    most: Float = LARGEST_SIZE
    j: Index
    k: Index
    for j in range(count):  # vectorised
        usual: int16_t = lanes.sizes[MISS_SUM][j] + (lanes.sizes[NEAR_MISS][j] >> 1)
        lanes.features[PLACE_FEATURES][j] = _log(usual)
        lanes.sizes[EDGE_SIZES][j] = _size(lanes.candidates[0][j], 32, most)
        lanes.sizes[EDGE_SIZES + 1][j] = _size(lanes.candidates[1][j], 32, most)
    if lanes.referring:
        quarter: Float = 0.25
        per_slope: Float = 1.0 / 2048
        for j in range(count):  # vectorised
            first: Float = lanes.references[0][j] * quarter
            second: Float = lanes.references[1][j] * quarter
            lanes.candidates[2][j], lanes.candidates[3][j] = first, second
            lanes.candidates[4][j] = first * (lanes.features[SLOPE_FEATURES][j] * per_slope)
            lanes.candidates[5][j] = second * (lanes.features[SLOPE_FEATURES + 1][j] * per_slope)
            lanes.sizes[FIRST_SIZE][j] = _size(first, 8, most)
            lanes.sizes[DIFFERENCE][j] = _size(first - second, 8, most)
    for k in range(SIZES if lanes.referring else OWN_SIZES):
        for j in range(count):  # vectorised
            lanes.features[SIZE_FEATURES + k][j] = (
                _log(lanes.sizes[k][j]) - lanes.features[PLACE_FEATURES][j]
            )


@cython.cfunc
@cython.inline
@cython.nogil
def _within(value: int16_t, least: int16_t, most: int16_t) -> int16_t:
    return min(max(value, least), most)


@cython.cfunc
@cython.inline
@cython.nogil
def _rough_exp(log: int32_t) -> Float:
    """Roughly 2 to the power of log / 1024."""
    bits: int32_t = (log + (127 << 10)) << 13
    value = cython.declare(Float, 0)
    memcpy(cython.address(value), cython.address(bits), 4)
    return value


def predict(lanes: cython.pointer[Lanes]) -> cython.void:
    """From the network's outputs: each lane's mean, and where its values lie on its curve."""
    totals = cython.declare(Float[CHUNK])
    half: Float = 0.5
    per_weight: Float = 1.0 / 1024
    most: Float = LARGEST_MEAN
    chunk: Index
    i: Index
    k: Index
    for chunk in range(lanes.chunks):
        start: Index = CHUNK * chunk
        for i in range(CHUNK):
            totals[i] = lanes.outputs[chunk][2][i] * lanes.candidates[0][start + i]
            totals[i] += lanes.outputs[chunk][3][i] * lanes.candidates[1][start + i]
        if lanes.referring:
            for i in range(CHUNK):
                for k in range(2, 6):
                    totals[i] += lanes.outputs[chunk][2 + k][i] * lanes.candidates[k][start + i]
        for i in range(CHUNK):
            scale: int16_t = lanes.features[PLACE_FEATURES][start + i] - 1024
            scale += 4 * lanes.outputs[chunk][0][i]
            lanes.scales[start + i] = _within(scale, LEAST_SCALE, MOST_SCALE)
            lanes.shapes[start + i] = _within(lanes.outputs[chunk][1][i], 0, MOST_SHAPE)
            lanes.means[start + i] = clip(totals[i] * per_weight, -most, most)
    for i in range(CHUNK * lanes.chunks):  # vectorised
        centre: int32_t = cython.cast(int32_t, lanes.means[i])
        stride: Float = _rough_exp(14336 - lanes.scales[i])
        lanes.centres[i], lanes.strides[i] = centre, cython.cast(int32_t, stride)
        lanes.per_stride[i] = cython.cast(int32_t, cython.cast(Float, 1 << 30) / stride)
        origin: int32_t = cython.cast(int32_t, (centre - lanes.means[i] - half) * stride)
        lanes.origins[i] = origin + 512 * CURVE_POINTS


def take_values(lanes: cython.pointer[Lanes]) -> cython.void:
    """Once the lanes' values are coded: the sizes that later coefficients are told of."""
    most: Float = LARGEST_SIZE
    j: Index
    for j in range(CHUNK * lanes.chunks):  # vectorised
        lanes.exact[j] = lanes.values[j]
        lanes.misses[j] = _size(lanes.exact[j] - lanes.means[j], 8, most)
        lanes.value_sizes[j] = _size(lanes.exact[j], 8, most)
    if lanes.referring:
        for j in range(CHUNK * lanes.chunks):  # vectorised
            lanes.changes[j] = _size(lanes.exact[j] - lanes.candidates[2][j], 8, most)


@cython.cfunc
@cython.inline
@cython.nogil
def _add_to_sum(
    out: cython.pointer[int16_t], sums: cython.pointer[int16_t], sizes: cython.pointer[int16_t]
) -> cython.void:
    store_shorts(out, (load_shorts(sums) * 5 >> 3) + load_shorts(sizes))


def scatter(
    lanes: cython.pointer[Lanes], row: cython.pointer[Row], diagonal: cython.pointer[Diagonal]
) -> cython.void:
    """Copy what was learnt in the row's lanes back to the row."""
    j: Index = row.lane
    memcpy(row.misses + 8 + diagonal.start, lanes.misses + j, 16)
    _add_to_sum(row.sums[1], lanes.sizes[MISS_SUM] + j, lanes.misses + j)
    _add_to_sum(row.sums[2], lanes.sizes[VALUE_SUM] + j, lanes.value_sizes + j)
    _add_to_sum(row.sums[3], lanes.sizes[NEAR_SUM] + j, row.near + diagonal.start)
    _add_to_sum(row.sums[4], lanes.sizes[CHANGE_SUM] + j, lanes.changes + j)
    # What these values explain of the neighbours' edges is no longer expected of later ones.
    values: Floats = load(lanes.exact + j)
    side: Index
    measure: Index
    for side in range(2):
        for measure in range(2):
            edge: cython.pointer[Float] = row.edges[side][measure] + diagonal.column * side
            store(edge, load(edge) - values * load(diagonal.near[side][measure]))
