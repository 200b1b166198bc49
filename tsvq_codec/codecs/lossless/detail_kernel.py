# mypy: ignore-errors
"""The features that only the deep network has. Every operation is part of the file format.

Sizes are logarithms. Signed features are in units of the residuals nearby, so that one network
serves every level of noise.
"""

import cython
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int16_t, int32_t
from cython.cimports.tsvq_codec.arithmetic import clip
from cython.cimports.tsvq_codec.codecs.lossless.arithmetic import rough_log, usual_size
from cython.cimports.tsvq_codec.codecs.lossless.layout import (
    FILTER_FEATURES,
    OWN_DETAIL_PIXELS,
    OWN_DETAIL_RESIDUALS,
    PITCH,
    Lanes,
    OwnFloats,
    OwnShorts,
)

Index = cython.typedef(cython.Py_ssize_t)
Inputs = cython.typedef(cython.pointer[cython.p_float])
Feature = cython.typedef(cython.pointer[int16_t])

# As a variable, since the compiler makes slow code of clipping to a constant before a cast.
LARGEST_DIFFERENCE = cython.declare(cython.float, 8192)


def describe_details(
    lanes: cython.pointer[Lanes],
    pixels: Inputs,
    residuals: Inputs,
    step: cython.float,
    has_reference: cython.bint,
) -> cython.void:
    """Set the lanes' units, and their features from `FILTER_FEATURES` on.

    `pixels` and `residuals` are the runs of the detail taps. Without a reference, the features
    that would come from it are left at zero.
    """
    start: Index = lanes.start
    blocks: Index = lanes.blocks
    per_step = cython.declare(cython.float[PITCH])
    per_index = cython.declare(cython.float[PITCH])
    zeros = cython.declare(cython.float[PITCH])
    least_unit: cython.float = 0.5
    resolution: cython.float = 512  # a difference of two units makes a feature of 1.0
    scale: cython.float = 1 / step
    j: Index
    for j in range(16 * blocks):  # vectorised
        unit: cython.float = (
            usual_size(lanes.typical[start + j], lanes.quick[start + j]) + least_unit
        )
        lanes.units[start + j], zeros[j] = unit, 0
        per_step[j] = resolution / unit
        per_index[j] = per_step[j] * scale
    predictions, local = lanes.predictions + start, lanes.local + start
    k: Index
    out = lanes.features[FILTER_FEATURES]  # each call fills in the next feature
    for k in range(4):
        out = _size(out, residuals[k], blocks)
    out = _size(out, local, blocks)
    out = _difference(out, local, zeros, per_step, blocks)
    out = _difference(out, lanes.corrections + start, zeros, per_step, blocks)
    for k in range(OWN_DETAIL_RESIDUALS):
        out = _difference(out, residuals[k], zeros, per_step, blocks)
    for k in range(OWN_DETAIL_PIXELS):
        out = _difference(out, pixels[k], predictions, per_index, blocks)
    if not has_reference:
        return

    # In the reference, tap 0 is the pixel's own place, and tap 4 the one below it.
    residuals += OWN_DETAIL_RESIDUALS
    pixels += OWN_DETAIL_PIXELS
    out = _size(out, residuals[0], blocks)
    out = _ring_size(out, residuals + 5, blocks)
    out = _ring_size(out, residuals + 9, blocks)
    out = _difference(out, residuals[0], zeros, per_step, blocks)
    out = _difference(out, residuals[4], zeros, per_step, blocks)
    out = _difference(out, pixels[0], predictions, per_index, blocks)
    for k in range(1, 5):
        out = _difference(out, pixels[k], pixels[0], per_index, blocks)


@cython.cfunc
@cython.inline
@cython.nogil
def _size(feature: OwnShorts, values: OwnFloats, blocks: Index) -> Feature:
    j: Index
    for j in range(16 * blocks):  # vectorised
        feature[j] = rough_log(fabsf(values[j]))
    return feature + PITCH


@cython.cfunc
@cython.inline
@cython.nogil
def _ring_size(feature: OwnShorts, ring: Inputs, blocks: Index) -> Feature:
    j: Index
    for j in range(16 * blocks):  # vectorised
        feature[j] = rough_log(
            fabsf(ring[0][j]) + fabsf(ring[1][j]) + fabsf(ring[2][j]) + fabsf(ring[3][j])
        )
    return feature + PITCH


@cython.cfunc
@cython.inline
@cython.nogil
def _difference(
    feature: OwnShorts, values: OwnFloats, bases: OwnFloats, factors: OwnFloats, blocks: Index
) -> Feature:
    most: cython.float = LARGEST_DIFFERENCE
    j: Index
    for j in range(16 * blocks):  # vectorised
        feature[j] = cython.cast(int32_t, clip((values[j] - bases[j]) * factors[j], -most, most))
    return feature + PITCH
