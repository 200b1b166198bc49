# mypy: ignore-errors
"""The two small networks that turn a context's features into a level.

One runs once a band, and sets the biases of the other, which runs for every coefficient. That one
works in 16 bits that wrap: features in 1024ths of an octave, and units in 128ths of a level.
"""

import cython
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t
from cython.cimports.tsvq_codec.arithmetic import clip, round_up
from cython.cimports.tsvq_codec.codecs.transform.constants import (
    BAND_FEATURES,
    BAND_OUTPUTS,
    BAND_UNITS,
    CHUNK,
    FEATURES,
    FIRST_PLANE_FEATURES,
    LEVELS,
    RISING_UNITS,
    UNITS,
)

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.const[cython.float]])
Shorts = cython.typedef(cython.pointer[cython.const[int16_t]])

BAND_LAYERS = (BAND_FEATURES + 1, BAND_UNITS), (BAND_UNITS + 1, BAND_OUTPUTS)  # biases last
UNIT_LAYER = UNITS, FEATURES
UNIT_SIGNS = (1,) * RISING_UNITS + (-1,) * (UNITS - RISING_UNITS)


@cython.cfunc
@cython.inline
@cython.nogil
def _layer(
    weights: Floats, inputs: Floats, count: Index, sums: cython.pointer[cython.float]
) -> cython.void:
    i: Index
    j: Index
    for j in range(16):
        total: cython.float = weights[16 * count + j]
        for i in range(count):
            total += weights[16 * i + j] * inputs[i]
        sums[j] = total


def band_biases(weights: Floats, features: Floats, biases: cython.pointer[int16_t]) -> cython.void:
    """The comparisons also catch what is not a number, which only a damaged model brings."""
    units = cython.declare(cython.float[BAND_UNITS])
    sums = cython.declare(cython.float[BAND_OUTPUTS])
    zero: cython.float = 0
    most: cython.float = 32767
    index: Index
    _layer(weights, features, BAND_FEATURES, units)
    for index in range(BAND_UNITS):
        units[index] = units[index] if units[index] > zero else zero
    _layer(weights + (BAND_FEATURES + 1) * BAND_UNITS, units, BAND_UNITS, sums)
    for index in range(BAND_OUTPUTS):
        biases[index] = cython.cast(int32_t, clip(sums[index], -most, most))


@cython.cfunc
@cython.inline
@cython.nogil
def _levels(
    weights: Shorts,
    biases: Shorts,
    features: Shorts,
    inputs: Index,
    count: Index,
    levels: cython.pointer[int16_t],
) -> cython.void:
    zero: int16_t = 0
    top: int16_t = LEVELS - 1
    x: Index
    i: Index
    j: Index
    for x in range(count):  # vectorised
        level: int16_t = biases[UNITS]
        for j in range(UNITS):
            unit: int16_t = biases[j]
            for i in range(inputs):
                unit += cython.cast(
                    int16_t, (weights[j * FEATURES + i] * features[i * CHUNK + x]) >> 16
                )
            unit = max(unit, zero)
            level = level + unit if j < RISING_UNITS else level - unit
        level >>= 7
        level = max(level, zero)
        levels[x] = min(level, top)


def network_levels(
    weights: Shorts,
    biases: Shorts,
    features: Shorts,
    later: cython.bint,
    count: Index,
    levels: cython.pointer[uint8_t],
) -> cython.void:
    """`features` is one row of `CHUNK` for each; a first plane has fewer than a `later` one."""
    wide = cython.declare(int16_t[CHUNK])
    x: Index
    if later:
        _levels(weights, biases, features, FEATURES, round_up(count, 16), wide)
    else:
        _levels(weights, biases, features, FIRST_PLANE_FEATURES, round_up(count, 16), wide)
    for x in range(min(count, CHUNK)):
        levels[x] = wide[x]
