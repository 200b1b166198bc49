# mypy: ignore-errors
"""The predictor's arithmetic, as vector loops over the lanes of a diagonal.

Every operation and its order is part of the file format. Constants are declared as floats, since
Cython would make a bare literal, and with it the whole expression, a double.
"""

import cython
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int16_t, int32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.codecs.exact.layout import (
    LEVEL_FEATURE,
    PITCH,
    Lanes,
    OwnFloats,
    OwnShorts,
)

Index = cython.typedef(cython.Py_ssize_t)
Inputs = cython.typedef(cython.pointer[cython.p_float])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _log(value: cython.float) -> int16_t:
    """Roughly 1024 * log2(value + 1/16), from the float's own bits."""
    bits: int32_t = 0
    value += cython.cast(cython.float, 0.0625)
    memcpy(cython.address(bits), cython.address(value), 4)
    return (bits >> 13) - (127 << 10)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def weigh(
    totals: OwnFloats,
    inputs: Inputs,
    weights: cython.pointer[cython.const[cython.float]],
    count: Index,
) -> cython.void:
    """Add eight taps of the Wiener predictor."""
    j: Index
    k: Index
    for j in range(count):
        total: cython.float = totals[j]
        for k in range(8):
            total += weights[k] * inputs[k][j]
        totals[j] = total


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def adapt(
    weights: OwnFloats,
    corrections: OwnFloats,
    typical: OwnFloats,
    feature: OwnShorts,
    gains: OwnFloats,
    inputs: Inputs,
    rate: cython.float,
    count: Index,
) -> cython.void:
    """Add a ring's four taps: each weight is averaged with the one above, corrected and applied.

    `inputs` holds the taps of these pixels, then those of the pixels to their left.
    """
    keep: cython.float = 253.0 / 512  # under a half: weights fade where nothing supports them
    j: Index
    k: Index
    for j in range(count):
        gain: cython.float = gains[j] * rate
        total: cython.float = corrections[j]
        size: cython.float = (
            fabsf(inputs[0][j]) + fabsf(inputs[1][j]) + fabsf(inputs[2][j]) + fabsf(inputs[3][j])
        )
        for k in range(4):
            weight: cython.float = (weights[k * PITCH + j] + weights[k * PITCH + j + 1]) * keep
            weight += gain * inputs[4 + k][j]
            weights[k * PITCH + j] = weight
            total += weight * inputs[k][j]
        corrections[j], feature[j] = total, _log(size)
        typical[j] += size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def describe(
    predictions: OwnFloats,
    quick: OwnFloats,
    slow: OwnFloats,
    trust: OwnFloats,
    features: OwnShorts,
    corrections: OwnFloats,
    inputs: Inputs,
    step: cython.float,
    top: cython.float,
    count: Index,
) -> cython.void:
    """Finish the predictions, and work out the features that are not the rings'."""
    north, west, north_west, north_east = inputs[0], inputs[1], inputs[2], inputs[3]
    scale: cython.float = 1 / step
    half: cython.float = 0.5
    zero: cython.float = 0
    j: Index
    for j in range(count):
        trust[j] = (trust[j] + trust[j + 1]) * half
        value: cython.float = predictions[j] + corrections[j] * trust[j] * step
        value = value if value > zero else zero
        value = value if value < top else top
        predictions[j] = value
        quick[j], slow[j] = (quick[j] + quick[j + 1]) * half, (slow[j] + slow[j + 1]) * half
        slope: cython.float = fabsf(west[j] - north_west[j]) + fabsf(north[j] - north_west[j])
        features[j], features[PITCH + j] = _log(quick[j]), _log(slow[j])
        features[2 * PITCH + j] = _log(scale * (slope + fabsf(north[j] - north_east[j])))
        features[3 * PITCH + j] = _log(scale * fabsf(value - (north[j] + west[j]) * half))
        features[LEVEL_FEATURE * PITCH + j] = _log(scale * value + half)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def update(
    pixels: OwnFloats, residuals: OwnFloats, lanes: cython.pointer[Lanes], scale: cython.float
) -> cython.void:
    """Store the decoded values and their residuals, and move the lanes' running state on."""
    quarter: cython.float = 0.25
    sixteenth: cython.float = 0.0625
    zero: cython.float = 0
    one: cython.float = 1
    recent: cython.float = 32
    share: cython.float = 5.0 / 256
    rate: cython.float = 0.03125
    least: cython.float = 1.0 / 1024
    j: Index
    for j in range(lanes.start, lanes.start + 16 * lanes.blocks):
        value: cython.float = lanes.values[j]
        residual: cython.float = (value - lanes.predictions[j]) * scale
        usual: cython.float = share * (lanes.typical[j] + recent * lanes.quick[j])
        size: cython.float = fabsf(residual) + least
        pixels[j], residuals[j] = value, residual
        gain: cython.float = residual / (usual * usual + quarter * (residual * residual + one))
        trust: cython.float = lanes.trust[j] + sixteenth * gain * lanes.corrections[j]
        trust = trust if trust > zero else zero
        lanes.gains[j], lanes.trust[j] = gain, trust if trust < one else one
        lanes.quick[j] += quarter * (size - lanes.quick[j])
        lanes.slow[j] += rate * (size - lanes.slow[j])
