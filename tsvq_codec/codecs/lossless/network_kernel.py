# mypy: ignore-errors
# distutils: extra_compile_args = -fno-ipa-cp-clone -fno-inline-functions
# (A copy of `run_layer` for a constant size would keep its sums in memory, at half the speed.)
"""Runs the network that estimates, from a pixel's features, the distribution of its residual.

It works in 16-bit integers whose sums wrap around, sixteen lanes to an instruction.
"""

import cython
from cython.cimports.libc.stdint import int16_t, int32_t
from cython.cimports.tsvq_codec.arithmetic import clip
from cython.cimports.tsvq_codec.codecs.lossless.layout import (
    DEEP_FEATURES,
    FILTER_FEATURES,
    MAX_UNITS,
    PITCH,
    PIXEL_FEATURES,
    Lanes,
    OwnShorts,
)

Index = cython.typedef(cython.Py_ssize_t)
Network = cython.typedef(cython.pointer[cython.const[int16_t]])

FEATURE_COUNTS = PIXEL_FEATURES, FILTER_FEATURES, DEEP_FEATURES
MOST_UNITS = MAX_UNITS


@cython.cfunc
@cython.inline
@cython.nogil
def _times(a: int16_t, b: int16_t) -> int16_t:
    """The high half of the product."""
    return (cython.cast(int32_t, a) * b) >> 16


def run_shallow(
    lanes: cython.pointer[Lanes], network: Network, size: Index, features: Index
) -> cython.void:
    """Set the lanes' scales and shapes, by one layer of rectified units.

    The network has `size` numbers. After the outputs' two biases come the units: a weight for each
    feature, a bias, and a weight for each output.
    """
    scales, shapes, inputs = lanes.scales, lanes.shapes, lanes.features[0]
    j: Index
    for j in range(16 * lanes.blocks):
        scales[j], shapes[j] = network[0], network[1]
    unit: Network = network + 2
    while unit < network + size:
        # With a constant number of features, the compiler keeps the weights in registers.
        if features == PIXEL_FEATURES:
            _add_unit(scales, shapes, inputs, unit, PIXEL_FEATURES, lanes.blocks)
        else:
            _add_unit(scales, shapes, inputs, unit, FILTER_FEATURES, lanes.blocks)
        unit += features + 3


@cython.cfunc
@cython.inline
@cython.nogil
def _add_unit(
    scales: OwnShorts,
    shapes: OwnShorts,
    inputs: OwnShorts,
    unit: Network,
    features: Index,
    blocks: Index,
) -> cython.void:
    zero: int16_t = 0
    index: Index
    j: Index
    for j in range(16 * blocks):  # vectorised
        total: int16_t = unit[features]
        for index in range(features):
            total += _times(inputs[index * PITCH + j], unit[index])
        total = max(total, zero)
        scales[j] += _times(total, unit[features + 1])
        shapes[j] += _times(total, unit[features + 2])


def run_deep(
    lanes: cython.pointer[Lanes],
    network: Network,
    first_units: Index,
    second_units: Index,
    step: cython.float,
    top: cython.float,
) -> cython.void:
    """Set the lanes' scales, shapes and means, by two layers of rectified units and four outputs.

    Each unit and each output has a bias, and then a weight for each of its inputs.
    """
    first, second = lanes.layers[0], lanes.layers[1]
    second_layer: Network = network + first_units * (DEEP_FEATURES + 1)
    last_layer: Network = second_layer + second_units * (first_units + 1)
    per_output: cython.float = 1.0 / 256
    j: Index
    block: Index
    for block in range((lanes.blocks + 1) >> 1):
        start: Index = lanes.start + 32 * block
        run_layer(first, lanes.features[0] + 32 * block, PITCH, DEEP_FEATURES, network, first_units)
        rectify(first, first_units)
        run_layer(second, first, 32, first_units, second_layer, second_units)
        rectify(second, second_units)
        run_layer(first, second, 32, second_units, last_layer, 4)
        for j in range(32):
            lanes.scales[32 * block + j] = first[j] >> 1
            lanes.shapes[32 * block + j] = first[32 + j] >> 4
        for j in range(32):
            change: cython.float = first[64 + j] * per_output * lanes.units[start + j] * step
            lanes.means[start + j] = clip(lanes.predictions[start + j] + change, 0, top)


def rectify(units: OwnShorts, count: Index) -> cython.void:
    """Also go from units of 1 / 256 back to those of the features."""
    zero: int16_t = 0
    most: int16_t = 8191
    j: Index
    for j in range(32 * count):  # vectorised
        value: int16_t = units[j]
        value = value if value > zero else zero
        units[j] = (value if value < most else most) * 4


def run_layer(
    outputs: OwnShorts,
    inputs: OwnShorts,
    pitch: Index,
    input_count: Index,
    weights: Network,
    output_count: Index,
) -> cython.void:
    """For 32 lanes. Four outputs are summed at once, which just fits in the registers."""
    a = cython.declare(int16_t[32])
    b = cython.declare(int16_t[32])
    c = cython.declare(int16_t[32])
    d = cython.declare(int16_t[32])
    spread = cython.declare(int16_t[128])  # Clang is slow to multiply lanes by a single number
    size: Index = input_count + 1
    output: Index
    index: Index
    j: Index
    for _ in range(output_count >> 2):
        for j in range(32):
            a[j], b[j], c[j], d[j] = weights[0], weights[size], weights[2 * size], weights[3 * size]
        for index in range(input_count):
            for j in range(32):
                for output in range(4):
                    spread[32 * output + j] = weights[output * size + index + 1]
            for j in range(32):  # vectorised
                value: int16_t = inputs[index * pitch + j]
                a[j] += _times(value, spread[j])
                b[j] += _times(value, spread[32 + j])
                c[j] += _times(value, spread[64 + j])
                d[j] += _times(value, spread[96 + j])
        for j in range(32):
            outputs[j], outputs[32 + j], outputs[64 + j], outputs[96 + j] = a[j], b[j], c[j], d[j]
        outputs += 4 * 32
        weights += 4 * size
