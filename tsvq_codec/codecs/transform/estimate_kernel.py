# mypy: ignore-errors
"""Histograms of coefficients' sizes, from which rate and distortion at any step are estimated."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memcpy

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.float])

BINS = 128  # half an octave of magnitude each; bin 64 starts at 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _bin(square: cython.float) -> int32_t:
    bits: int32_t = 0
    memcpy(cython.address(bits), cython.address(square), 4)
    return min(max((bits >> 23) - 63, 0), 127)


def histogram(
    coefficients: cython.float[:, :, ::1], size: Index, first: Index, end: Index
) -> np.ndarray:
    """2 x bins, over these blocks: of the root mean square of 2 x 2 bands of a block, and of one of the four.

    The band beside the means stands in for them, since they will be predicted.
    """
    result = np.zeros((2, 2, 128), np.int32)
    counts: int32_t[:, :, ::1] = result
    bins = cython.declare(int32_t[512])
    quarter: cython.float = 0.25
    plane: Index
    u: Index
    v: Index
    start: Index
    x: Index
    with cython.nogil:
        for plane in range(coefficients.shape[0]):
            for u in range(0, size, 2):
                for v in range(0, size, 2):
                    for start in range(first, end, 256):
                        a: Floats = cython.address(
                            coefficients[plane, u * size + v + (u + v == 0), start]
                        )
                        b: Floats = cython.address(coefficients[plane, u * size + v + 1, start])
                        c: Floats = cython.address(coefficients[plane, (u + 1) * size + v, start])
                        d: Floats = cython.address(
                            coefficients[plane, (u + 1) * size + v + 1, start]
                        )
                        one: Floats = b if (u ^ v) & 2 else c
                        count: Index = min(256, end - start)
                        for x in range(count):
                            bins[x] = _bin(
                                quarter * (a[x] * a[x] + b[x] * b[x] + c[x] * c[x] + d[x] * d[x])
                            )
                            bins[256 + x] = _bin(one[x] * one[x])
                        for x in range(count):
                            counts[x & 1, 0, bins[x]] += 1
                            counts[x & 1, 1, bins[256 + x]] += 1
    return result.sum(axis=0)
