# mypy: ignore-errors
"""Turns a block of pixels' features into cells of the grid on which the class tree is tabulated."""

import cython
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.codecs.exact.layout import (
    BLOCK,
    FEATURES,
    FRACTION_CELLS,
    LEVEL_FEATURE,
    NEARNESS_CELLS,
    SCALE_CELLS,
    SHAPE_CELLS,
    Contexts,
)

FEATURE_COUNT = FEATURES
GRID = (SCALE_CELLS, SHAPE_CELLS, FRACTION_CELLS, NEARNESS_CELLS)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_logs(features: cython.pointer[cython.float]) -> cython.void:
    """Roughly log2(feature + 1/16), from the float's own bits."""
    least: cython.float = 0.0625
    unit: cython.float = 1.0 / (1 << 23)
    bits: int32_t = 0
    j: cython.Py_ssize_t
    for j in range(FEATURES * BLOCK):
        value: cython.float = features[j] + least
        memcpy(cython.address(bits), cython.address(value), 4)
        features[j] = cython.cast(cython.float, bits - (127 << 23)) * unit


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def choose(
    features: cython.pointer[cython.const[cython.float]],
    predictions: cython.pointer[cython.const[cython.float]],
    network: cython.pointer[cython.const[cython.float]],
    units: cython.Py_ssize_t,
    step: int32_t,
    out: Contexts,
    lane: cython.Py_ssize_t,
) -> cython.void:
    """Fill a block of `out` from `lane` on.

    A pixel is coded as a point of the lattice ``origin + step * n``, which passes through the
    rounded prediction. The points form buckets of ``2**shift``, except that point 0 is a bucket by
    itself, and the symbol is the bucket less the `centre` one.
    """
    scales = cython.declare(cython.float[BLOCK])
    shapes = cython.declare(cython.float[BLOCK])
    cells = cython.declare(int32_t[BLOCK])
    shifts = cython.declare(int32_t[BLOCK])
    centres = cython.declare(int32_t[BLOCK])
    origins = cython.declare(int32_t[BLOCK])
    _estimate(features, network, units, scales, shapes)
    half: cython.float = 0.5
    pitch: cython.float = step
    power: cython.float = 0
    j: cython.Py_ssize_t
    for j in range(BLOCK):
        scale: int32_t = _cell(8 * scales[j] + 48, SCALE_CELLS + 8 * 13)
        shift: int32_t = max((scale - SCALE_CELLS >> 3) + 1, 0)
        rounded: int32_t = cython.cast(int32_t, predictions[j] + half)
        origin: int32_t = rounded - step * cython.cast(
            int32_t, cython.cast(cython.float, rounded + step - 1) / pitch
        )
        bits: int32_t = 127 - shift << 23
        memcpy(cython.address(power), cython.address(bits), 4)
        place: cython.float = ((predictions[j] - origin) / pitch - half) * power + 1
        centre: int32_t = cython.cast(int32_t, place)
        fraction: int32_t = _cell((place - centre) * FRACTION_CELLS, FRACTION_CELLS)
        above: cython.float = features[LEVEL_FEATURE * BLOCK + j] - scales[j]
        nearness: int32_t = _cell(above + half * above, NEARNESS_CELLS)
        cell: int32_t = (scale - 8 * shift) * SHAPE_CELLS + _cell(shapes[j], SHAPE_CELLS)
        cells[j] = (cell * FRACTION_CELLS + fraction) * NEARNESS_CELLS + nearness
        shifts[j], centres[j], origins[j] = shift, centre, origin
    memcpy(out.cells + lane, cells, 4 * BLOCK)
    memcpy(out.shifts + lane, shifts, 4 * BLOCK)
    memcpy(out.centres + lane, centres, 4 * BLOCK)
    memcpy(out.origins + lane, origins, 4 * BLOCK)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _cell(value: cython.float, cells: int32_t) -> int32_t:
    """Rounded down, into 0 to cells - 1."""
    zero: cython.float = 0
    last: cython.float = cells - 1
    value = value if value > zero else zero
    return cython.cast(int32_t, value if value < last else last)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _estimate(
    features: cython.pointer[cython.const[cython.float]],
    network: cython.pointer[cython.const[cython.float]],
    units: cython.Py_ssize_t,
    scales: cython.pointer[cython.float],
    shapes: cython.pointer[cython.float],
) -> cython.void:
    """The residual's log2 scale and the weight of its tails, by one layer of rectified units.

    After the outputs' two biases come the units: a weight for each feature, a bias, and a
    weight for each output.
    """
    total = cython.declare(cython.float[BLOCK])
    zero: cython.float = 0
    index: cython.Py_ssize_t
    j: cython.Py_ssize_t
    for j in range(BLOCK):
        scales[j], shapes[j] = network[0], network[1]
    network += 2
    for _ in range(units):
        for j in range(BLOCK):
            total[j] = network[FEATURES]
        for index in range(FEATURES):
            for j in range(BLOCK):
                total[j] += network[index] * features[index * BLOCK + j]
        for j in range(BLOCK):
            active: cython.float = total[j] if total[j] > zero else zero
            scales[j] += network[FEATURES + 1] * active
            shapes[j] += network[FEATURES + 2] * active
        network += FEATURES + 3
