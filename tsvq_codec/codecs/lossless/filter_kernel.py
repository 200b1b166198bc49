# mypy: ignore-errors
# distutils: extra_compile_args = -fschedule-insns -fsched-pressure
"""The predictor's arithmetic, as vector loops over blocks of 16 lanes of a diagonal.

Every operation and its order is part of the file format. Constants are declared as floats, since
Cython would make a bare literal, and with it the whole expression, a double. A flag that an inline
function is given as a constant costs nothing: the compiler makes a loop for each of its values.
"""

import cython
from cython.cimports.libc.math import fabsf
from cython.cimports.tsvq_codec.arithmetic import clip
from cython.cimports.tsvq_codec.codecs.lossless.arithmetic import rough_log, usual_size
from cython.cimports.tsvq_codec.codecs.lossless.layout import (
    BEND_FEATURE,
    LEVEL_FEATURE,
    PITCH,
    QUICK_FEATURE,
    RING_FEATURE,
    SLOPE_FEATURE,
    SLOW_FEATURE,
    Lanes,
    OwnFloats,
    OwnShorts,
)

Index = cython.typedef(cython.Py_ssize_t)
Inputs = cython.typedef(cython.pointer[cython.p_float])
Weights = cython.typedef(cython.pointer[cython.const[cython.float]])


def weigh(
    totals: cython.p_float, inputs: Inputs, weights: Weights, taps: Index, blocks: Index
) -> cython.void:
    """The Wiener prediction, from a multiple of four taps."""
    done: Index = 8 if taps % 8 == 0 else 4
    if done == 8:
        _add_taps(totals, inputs, weights, 8, True, blocks)
    else:
        _add_taps(totals, inputs, weights, 4, True, blocks)
    while done < taps:
        _add_taps(totals, inputs + done, weights + done, 8, False, blocks)
        done += 8


@cython.cfunc
@cython.inline
@cython.nogil
def _add_taps(
    totals: OwnFloats,
    inputs: Inputs,
    weights: Weights,
    taps: Index,
    is_first: cython.bint,
    blocks: Index,
) -> cython.void:
    zero: cython.float = 0
    j: Index
    k: Index
    for j in range(16 * blocks):  # vectorised
        total: cython.float = zero if is_first else totals[j]
        for k in range(taps):
            total += weights[k] * inputs[k][j]
        totals[j] = total


def adapt(
    lanes: cython.pointer[Lanes], inputs: Inputs, left_inputs: Inputs, rates: Weights, rings: Index
) -> cython.void:
    """Work out the adaptive filter's corrections, and the sizes of its rings.

    `left_inputs` are what the taps read for the pixels to the left, whose errors the gains have.
    """
    start: Index = lanes.start
    blocks: Index = lanes.blocks
    totals, sizes, gains = lanes.corrections + start, lanes.typical + start, lanes.gains + start
    ring: Index
    for ring in range(rings):
        weights, feature = lanes.weights[4 * ring] + start, lanes.features[RING_FEATURE + ring]
        own, left, rate = inputs + 4 * ring, left_inputs + 4 * ring, rates[ring]
        if ring == 0:
            _adapt(weights, totals, sizes, feature, gains, own, left, rate, True, blocks)
        else:
            _adapt(weights, totals, sizes, feature, gains, own, left, rate, False, blocks)


@cython.cfunc
@cython.inline
@cython.nogil
def _adapt(
    weights: OwnFloats,
    corrections: OwnFloats,
    typical: OwnFloats,
    feature: OwnShorts,
    gains: OwnFloats,
    inputs: Inputs,
    left_inputs: Inputs,
    rate: cython.float,
    is_first: cython.bint,
    blocks: Index,
) -> cython.void:
    """Add a ring's four taps: each weight is averaged with the one above, corrected and applied."""
    keep: cython.float = 253.0 / 512  # under a half: weights fade where nothing supports them
    zero: cython.float = 0
    j: Index
    k: Index
    for j in range(16 * blocks):  # vectorised
        gain: cython.float = gains[j] * rate
        total: cython.float = zero if is_first else corrections[j]
        size: cython.float = 0
        for k in range(4):
            value: cython.float = inputs[k][j]
            weight: cython.float = (weights[k * PITCH + j] + weights[k * PITCH + j + 1]) * keep
            weight += gain * left_inputs[k][j]
            weights[k * PITCH + j] = weight
            total += weight * value
            size = size + fabsf(value) if k else fabsf(value)
        corrections[j], feature[j] = total, rough_log(size)
        typical[j] = size if is_first else typical[j] + size


def describe(
    lanes: cython.pointer[Lanes],
    inputs: Inputs,
    step: cython.float,
    top: cython.float,
    is_filtered: cython.bint,
) -> cython.void:
    """Finish the predictions, and work out the features that every effort has.

    `inputs` are the first four Wiener taps.
    """
    start: Index = lanes.start
    half: cython.float = 0.5
    j: Index
    if is_filtered:
        for j in range(start, start + 16 * lanes.blocks):  # vectorised
            lanes.trust[j] = (lanes.trust[j] + lanes.trust[j + 1]) * half
            lanes.predictions[j] += lanes.corrections[j] * lanes.trust[j] * step
    _describe(
        lanes.predictions + start,
        lanes.quick + start,
        lanes.slow + start,
        lanes.features[0],
        inputs,
        1 / step,
        top,
        lanes.blocks,
    )


@cython.cfunc
@cython.inline
@cython.nogil
def _describe(
    predictions: OwnFloats,
    quick: OwnFloats,
    slow: OwnFloats,
    features: OwnShorts,
    inputs: Inputs,
    scale: cython.float,
    top: cython.float,
    blocks: Index,
) -> cython.void:
    north, west, north_west, north_east = inputs[0], inputs[1], inputs[2], inputs[3]
    half: cython.float = 0.5
    j: Index
    for j in range(16 * blocks):  # vectorised
        value: cython.float = clip(predictions[j], 0, top)
        predictions[j] = value
        quick[j], slow[j] = (quick[j] + quick[j + 1]) * half, (slow[j] + slow[j + 1]) * half
        slope: cython.float = fabsf(west[j] - north_west[j]) + fabsf(north[j] - north_west[j])
        slope += fabsf(north[j] - north_east[j])
        bend: cython.float = fabsf(value - (north[j] + west[j]) * half)
        features[QUICK_FEATURE * PITCH + j] = rough_log(quick[j])
        features[SLOW_FEATURE * PITCH + j] = rough_log(slow[j])
        features[SLOPE_FEATURE * PITCH + j] = rough_log(scale * slope)
        features[BEND_FEATURE * PITCH + j] = rough_log(scale * bend)
        features[LEVEL_FEATURE * PITCH + j] = rough_log(scale * value + half)


def update(
    pixels: cython.p_float,
    residuals: cython.p_float,
    lanes: cython.pointer[Lanes],
    scale: cython.float,
) -> cython.void:
    """Store the decoded values, and move the lanes' running state on.

    Only the adaptive filter has `residuals` to store.
    """
    if residuals:
        _update(pixels, residuals, lanes, scale, True)
    else:
        _update(pixels, residuals, lanes, scale, False)


@cython.cfunc
@cython.inline
@cython.nogil
def _update(
    pixels: OwnFloats,
    residuals: OwnFloats,
    lanes: cython.pointer[Lanes],
    scale: cython.float,
    is_filtered: cython.bint,
) -> cython.void:
    quick_rate: cython.float = 1.0 / 4
    slow_rate: cython.float = 1.0 / 32
    trust_rate: cython.float = 1.0 / 16
    least_size: cython.float = 1.0 / 1024
    quarter: cython.float = 0.25
    one: cython.float = 1
    j: Index
    for j in range(lanes.start, lanes.start + 16 * lanes.blocks):  # vectorised
        value: cython.float = lanes.values[j]
        residual: cython.float = (value - lanes.predictions[j]) * scale
        pixels[j] = value
        if is_filtered:
            usual: cython.float = usual_size(lanes.typical[j], lanes.quick[j])
            gain: cython.float = residual / (usual * usual + quarter * (residual * residual + one))
            residuals[j], lanes.gains[j] = residual, gain
            lanes.trust[j] = clip(lanes.trust[j] + trust_rate * gain * lanes.corrections[j], 0, 1)
        size: cython.float = fabsf(residual) + least_size
        lanes.quick[j] += quick_rate * (size - lanes.quick[j])
        lanes.slow[j] += slow_rate * (size - lanes.slow[j])
