# mypy: ignore-errors
"""Turns a diagonal's estimates into cells of the grid on which the class tree is tabulated."""

import cython
from cython.cimports.libc.stdint import int16_t, int32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.codecs.lossless.layout import (
    FRACTION_CELLS,
    LEVEL_FEATURE,
    NEARNESS_CELLS,
    SCALE_CELLS,
    SHAPE_CELLS,
    Lanes,
)

Index = cython.typedef(cython.Py_ssize_t)
Means = cython.typedef(cython.pointer[cython.const[cython.float]])

GRID = (SCALE_CELLS, SHAPE_CELLS, FRACTION_CELLS, NEARNESS_CELLS)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def choose(lanes: cython.pointer[Lanes], means: Means, step: int32_t) -> cython.void:
    """Set the lanes' cells, shifts, centres and origins.

    A pixel is coded as a point of the lattice ``origin + step * n``, which passes through the
    rounded mean. The points form buckets of ``2**shift``, except that point 0 is a bucket by
    itself, and the symbol is the bucket less the `centre` one.
    """
    if step == 1:
        _choose(lanes, means, 1)  # as a constant, which spares the divisions
    else:
        _choose(lanes, means, step)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _choose(lanes: cython.pointer[Lanes], means: Means, step: int32_t) -> cython.void:
    half: cython.float = 0.5
    one: cython.float = 1
    pitch: cython.float = step
    power: cython.float = 0
    j: Index
    for j in range(lanes.start, lanes.start + 16 * lanes.blocks):
        # Eight cells make an octave, and each octave beyond the last cell is one more raw bit.
        scale: int16_t = _cell((lanes.scales[j] >> 4) + 48, SCALE_CELLS + 8 * 13)
        shift: int16_t = _cell((scale >> 3) + 1 - SCALE_CELLS // 8, 14)
        origin: int32_t = 0
        if step > 1:
            rounded: int32_t = cython.cast(int32_t, means[j] + half)
            steps: int32_t = cython.cast(
                int32_t, cython.cast(cython.float, rounded + step - 1) / pitch
            )
            origin = rounded - step * steps
        bits: int32_t = (127 - shift) << 23
        memcpy(cython.address(power), cython.address(bits), 4)
        place: cython.float = ((means[j] - origin) / pitch - half) * power + one
        centre: int32_t = cython.cast(int32_t, place)
        fraction: int16_t = cython.cast(int32_t, (place - centre) * FRACTION_CELLS)
        # How far the prediction lies above zero, in scales.
        above: int32_t = (lanes.features[LEVEL_FEATURE][j] >> 3) - lanes.scales[j]
        nearness: int16_t = (3 * above) >> 8
        cell: int16_t = (scale - 8 * shift) * SHAPE_CELLS + _cell(lanes.shapes[j] >> 4, SHAPE_CELLS)
        cell = cell * FRACTION_CELLS + _cell(fraction, FRACTION_CELLS)
        cell = cell * NEARNESS_CELLS + _cell(nearness, NEARNESS_CELLS)
        lanes.cells[j] = cell
        lanes.shifts[j], lanes.centres[j], lanes.origins[j] = shift, centre, origin


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _cell(value: int16_t, cells: int16_t) -> int16_t:
    zero: int16_t = 0
    last: int16_t = cells - 1
    value = value if value > zero else zero
    return value if value < last else last
