# mypy: ignore-errors
"""The decoder's filter against quantization noise, and its rounding to pixels."""

import cython
from cython.cimports.libc.stdint import int8_t, int16_t, uint8_t, uint16_t
from cython.cimports.libc.string import memcpy

sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)
Index = cython.typedef(cython.Py_ssize_t)

MARGIN = 2
TAPS = ((0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0))  # each with its opposite


def restore(
    raster: cython.const[cython.float][:, ::1],
    weights: cython.const[cython.float][:, ::1],
    gains: cython.const[cython.float][::1],
    step: cython.float,
    low: cython.int,
    high: cython.int,
    pixels: sample[:, ::1],
) -> None:
    """`raster` is in steps, with a margin. `weights` is 10 x 6.

    Its rows are four filters of the taps' curvatures, two of their slopes, and then for each of
    the first four the weights by which the six responses' squares hold it back.
    """
    w = cython.declare(cython.float[60])
    g = cython.declare(cython.float[4])
    curves = cython.declare(cython.float[6])
    slopes = cython.declare(cython.float[6])
    responses = cython.declare(cython.float[6])
    memcpy(w, cython.address(weights[0, 0]), cython.sizeof(w))
    memcpy(g, cython.address(gains[0]), cython.sizeof(g))
    pitch: Index = raster.shape[1]
    offsets = cython.declare(Index[6], [1, pitch, pitch + 1, pitch - 1, 2, 2 * pitch])
    span: cython.float = high - low
    shift: cython.float = 0.5 - low
    zero: cython.float = 0
    rounded = cython.declare(cython.int[256])
    start: Index
    y: Index
    x: Index
    i: Index
    j: Index
    with cython.nogil:
        for y in range(pixels.shape[0]):
            for start in range(0, pixels.shape[1], 256):
                row = cython.address(raster[y + 2, start + 2])
                count: Index = min(256, pixels.shape[1] - start)
                for x in range(count):
                    value: cython.float = row[x]
                    for i in range(6):
                        curves[i] = row[x + offsets[i]] + row[x - offsets[i]] - (value + value)
                        slopes[i] = row[x + offsets[i]] - row[x - offsets[i]]
                    for j in range(6):
                        responses[j] = w[6 * j] * (curves[0] if j < 4 else slopes[0])
                        for i in range(1, 6):
                            responses[j] += w[6 * j + i] * (curves[i] if j < 4 else slopes[i])
                    for j in range(4):
                        damping: cython.float = 1
                        for i in range(6):
                            damping += w[36 + 6 * j + i] * (responses[i] * responses[i])
                        value += g[j] * responses[j] / damping
                    value = value * step + shift
                    value = value if value > zero else zero  # also where it is not a number
                    rounded[x] = cython.cast(cython.int, value if value < span else span)
                out: cython.pointer[sample] = cython.address(pixels[y, start])
                for x in range(count):
                    out[x] = rounded[x] + low
