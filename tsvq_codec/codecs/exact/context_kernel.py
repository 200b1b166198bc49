# mypy: ignore-errors
"""Turns a diagonal's features into cells of the grid on which the class tree is tabulated."""

import cython
from cython.cimports.libc.stdint import int16_t, int32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.codecs.exact.layout import (
    FEATURES,
    FRACTION_CELLS,
    LEVEL_FEATURE,
    NEARNESS_CELLS,
    PITCH,
    SCALE_CELLS,
    SHAPE_CELLS,
    Lanes,
    OwnShorts,
)

Index = cython.typedef(cython.Py_ssize_t)
Network = cython.typedef(cython.pointer[cython.const[int16_t]])

FEATURE_COUNT = FEATURES
GRID = (SCALE_CELLS, SHAPE_CELLS, FRACTION_CELLS, NEARNESS_CELLS)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def choose(
    lanes: cython.pointer[Lanes], network: Network, units: Index, step: int32_t
) -> cython.void:
    """Set the lanes' cells, shifts, centres and origins.

    A pixel is coded as a point of the lattice ``origin + step * n``, which passes through the
    rounded prediction. The points form buckets of ``2**shift``, except that point 0 is a bucket by
    itself, and the symbol is the bucket less the `centre` one.
    """
    start: Index = lanes.start
    count: Index = 16 * lanes.blocks
    scales, shapes = lanes.scales + start, lanes.shapes + start
    _estimate(scales, shapes, lanes.features[0] + start, network, units, count)
    half: cython.float = 0.5
    one: cython.float = 1
    pitch: cython.float = step
    power: cython.float = 0
    j: Index
    for j in range(start, start + count):
        scale: int32_t = _cell((lanes.scales[j] >> 4) + 48, SCALE_CELLS + 8 * 13)
        shift: int32_t = max((scale - SCALE_CELLS >> 3) + 1, 0)
        rounded: int32_t = cython.cast(int32_t, lanes.predictions[j] + half)
        origin: int32_t = rounded - step * cython.cast(
            int32_t, cython.cast(cython.float, rounded + step - 1) / pitch
        )
        bits: int32_t = 127 - shift << 23
        memcpy(cython.address(power), cython.address(bits), 4)
        place: cython.float = ((lanes.predictions[j] - origin) / pitch - half) * power + one
        centre: int32_t = cython.cast(int32_t, place)
        fraction: int32_t = cython.cast(int32_t, (place - centre) * FRACTION_CELLS)
        above: int32_t = (lanes.features[LEVEL_FEATURE][j] >> 3) - lanes.scales[j]
        cell: int32_t = (scale - 8 * shift) * SHAPE_CELLS + _cell(lanes.shapes[j] >> 4, SHAPE_CELLS)
        cell = cell * FRACTION_CELLS + _cell(fraction, FRACTION_CELLS)
        lanes.cells[j] = cell * NEARNESS_CELLS + _cell(3 * above >> 8, NEARNESS_CELLS)
        lanes.shifts[j], lanes.centres[j], lanes.origins[j] = shift, centre, origin


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _cell(value: int32_t, cells: int32_t) -> int32_t:
    last: int32_t = cells - 1
    value = value if value > 0 else 0
    return value if value < last else last


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _times(a: int16_t, b: int16_t) -> int16_t:
    """The high half of the product, which is one instruction for sixteen lanes."""
    return cython.cast(int32_t, a) * b >> 16


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _estimate(
    scales: OwnShorts,
    shapes: OwnShorts,
    features: OwnShorts,
    network: Network,
    units: Index,
    count: Index,
) -> cython.void:
    """The residual's log2 scale and the weight of its tails, by one layer of rectified units.

    After the outputs' two biases come the units: a weight for each feature, a bias, and a
    weight for each output. Sums wrap around at 16 bits.
    """
    zero: int16_t = 0
    index: Index
    j: Index
    for j in range(count):
        scales[j], shapes[j] = network[0], network[1]
    network += 2
    while units:
        for j in range(count):
            total: int16_t = network[FEATURES]
            for index in range(FEATURES):
                total += _times(features[index * PITCH + j], network[index])
            total = max(total, zero)
            scales[j] += _times(total, network[FEATURES + 1])
            shapes[j] += _times(total, network[FEATURES + 2])
        network += FEATURES + 3
        units -= 1
