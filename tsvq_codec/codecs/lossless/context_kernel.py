# mypy: ignore-errors
"""Turns a diagonal's estimates into cells of the grid on which the class tree is tabulated."""

import cython
from cython.cimports.libc.stdint import int16_t, int32_t, uint32_t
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


def choose(lanes: cython.pointer[Lanes], means: Means, step: int32_t) -> cython.void:
    """Set the lanes' cells, shifts, centres and origins.

    A pixel is coded as a point of the lattice ``origin + step * n``, which passes through the
    rounded mean. The points form buckets of ``2**shift``, except that point 0 is a bucket by
    itself, and the symbol is the bucket less the `centre` one.
    """
    _choose_by_estimates(lanes)
    if step == 1:
        _choose_by_means(lanes, means, 1)  # as a constant, which spares the divisions
    else:
        _choose_by_means(lanes, means, step)


@cython.cfunc
@cython.inline
@cython.nogil
def _choose_by_estimates(lanes: cython.pointer[Lanes]) -> cython.void:
    """All of a cell but its fraction. This loop works in 16 bits, and the next in 32."""
    j: Index
    for j in range(16 * lanes.blocks):  # vectorised
        # Eight cells make an octave, and each octave beyond the last cell is one more raw bit.
        scale: int16_t = _within((lanes.scales[j] >> 4) + 48, 0, SCALE_CELLS + 8 * 13 - 1)
        shift: int16_t = _within((scale >> 3) + 1 - SCALE_CELLS // 8, 0, 13)
        shape: int16_t = _within(lanes.shapes[j] >> 4, 0, SHAPE_CELLS - 1)
        # How far the prediction lies above zero, in scales. The inner limits prevent an overflow.
        level: int16_t = lanes.features[LEVEL_FEATURE][j] >> 3
        above: int16_t = 3 * _within(level - _within(lanes.scales[j], -8192, 8192), 0, 256)
        cell: int16_t = (scale - 8 * shift) * SHAPE_CELLS + shape
        lanes.coarse_cells[j] = cell * (FRACTION_CELLS * NEARNESS_CELLS) + (above >> 8)
        lanes.shifts[lanes.start + j] = shift


@cython.cfunc
@cython.inline
@cython.nogil
def _choose_by_means(lanes: cython.pointer[Lanes], means: Means, step: int32_t) -> cython.void:
    half: cython.float = 0.5
    one: cython.float = 1
    pitch: cython.float = step
    power: cython.float = 0
    j: Index
    for j in range(lanes.start, lanes.start + 16 * lanes.blocks):  # vectorised
        origin: int32_t = 0
        if step > 1:
            rounded: int32_t = cython.cast(int32_t, means[j] + half)
            steps: int32_t = cython.cast(
                int32_t, cython.cast(cython.float, rounded + step - 1) / pitch
            )
            origin = rounded - step * steps
        bits: int32_t = (127 - lanes.shifts[j]) << 23
        memcpy(cython.address(power), cython.address(bits), 4)
        place: cython.float = ((means[j] - origin) / pitch - half) * power + one
        centre: int32_t = cython.cast(int32_t, place)
        fraction: uint32_t = cython.cast(int32_t, (place - centre) * FRACTION_CELLS)
        last_fraction: uint32_t = FRACTION_CELLS - 1
        cell: int32_t = lanes.coarse_cells[j - lanes.start]
        lanes.cells[j] = cell + min(fraction, last_fraction) * NEARNESS_CELLS
        lanes.centres[j], lanes.origins[j] = centre, origin


@cython.cfunc
@cython.inline
@cython.nogil
def _within(value: int16_t, least: int16_t, most: int16_t) -> int16_t:
    value = value if value > least else least
    return value if value < most else most
