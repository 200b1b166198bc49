# mypy: ignore-errors
"""The encoder's sums over samples of pixels. Their order is fixed, so that files are repeatable."""

import cython
import numpy as np
from cython.cimports.libc.math import fabsf, sqrtf
from cython.cimports.libc.stdint import int32_t, int64_t, uint16_t
from cython.cimports.tsvq_codec.codecs.exact.layout import BLOCK


def gather(
    planes: cython.const[uint16_t][:, :, ::1],
    places: cython.const[int64_t][:, ::1],
    taps: cython.const[int32_t][:, ::1],
) -> np.ndarray:
    """Each tap's pixels, as blocks x taps x BLOCK, for runs of 8 and a whole number of blocks.

    A place is the plane of each of the three sources, then the row and the first column.
    """
    rows: cython.Py_ssize_t = planes.shape[1]
    columns: cython.Py_ssize_t = planes.shape[2]
    samples = np.empty((places.shape[0] * 8 // BLOCK, taps.shape[0], BLOCK), np.float32)
    view: cython.float[:, :, ::1] = samples
    run: cython.Py_ssize_t
    index: cython.Py_ssize_t
    j: cython.Py_ssize_t
    with cython.nogil:
        for run in range(view.shape[0] * BLOCK // 8):
            row: cython.Py_ssize_t = places[run, 3]
            column: cython.Py_ssize_t = places[run, 4]
            inside: cython.bint = 4 <= row < rows - 4 and 4 <= column <= columns - 12
            for index in range(taps.shape[0]):
                out = cython.address(view[run * 8 // BLOCK, index, run * 8 % BLOCK])
                plane = cython.address(planes[places[run, taps[index, 0]], 0, 0])
                y: cython.Py_ssize_t = row + taps[index, 1]
                if inside:
                    plane += y * columns + column + taps[index, 2]
                    for j in range(8):
                        out[j] = plane[j]
                    continue
                for j in range(8):
                    x: cython.Py_ssize_t = min(column + j, columns - 1) + taps[index, 2]
                    out[j] = _along_diagonal(plane, rows, columns, y, x)
    return samples


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _along_diagonal(
    plane: cython.pointer[cython.const[uint16_t]],
    rows: cython.Py_ssize_t,
    columns: cython.Py_ssize_t,
    y: cython.Py_ssize_t,
    x: cython.Py_ssize_t,
) -> uint16_t:
    """The pixel that the predictor takes for one outside the plane, if none is hidden."""
    diagonal: cython.Py_ssize_t = min(max(2 * y + x, 0), columns + 2 * rows - 3)
    y = min(max(y, diagonal - columns + 2 >> 1, 0), diagonal >> 1, rows - 1)
    return plane[y * columns + min(diagonal - 2 * y, columns - 1)]


def importance(samples: cython.const[cython.float][:, :, ::1], least: cython.float) -> np.ndarray:
    """Each sample's factor in the fit: the mean slope around its run, to the power -3/4."""
    factors = np.empty((samples.shape[0], BLOCK), np.float32)
    view: cython.float[:, ::1] = factors
    run: cython.Py_ssize_t
    j: cython.Py_ssize_t
    with cython.nogil:
        for run in range(samples.shape[0] * BLOCK // 8):
            north = cython.address(samples[run * 8 // BLOCK, 0, run * 8 % BLOCK])
            west, north_west, two_north = north + BLOCK, north + 2 * BLOCK, north + 4 * BLOCK
            pixels = north + (samples.shape[1] - 1) * BLOCK
            slope: cython.float = 0
            for j in range(8):
                slope += fabsf(north[j] - north_west[j]) + fabsf(north[j] - two_north[j])
                slope += fabsf(pixels[j] - north[j]) + fabsf(pixels[j] - west[j])
            slope = slope / 8 + least
            for j in range(8):
                view[run * 8 // BLOCK, run * 8 % BLOCK + j] = 1 / sqrtf(slope * sqrtf(slope))
    return factors


def covariance(
    samples: cython.const[cython.float][:, :, ::1],
    bases: cython.const[int32_t][::1],
    factors: cython.const[cython.float][:, ::1],
) -> np.ndarray:
    """The sums of products of the terms (tap - its base tap) * the sample's factor."""
    size: cython.Py_ssize_t = samples.shape[1]
    sums = np.zeros((size, size))
    view: cython.double[:, ::1] = sums
    terms: cython.float[:, :, ::1] = np.empty((size, 4, BLOCK), np.float32)
    partial: cython.float[:, :, ::1] = np.zeros((size, size, BLOCK), np.float32)
    start: cython.Py_ssize_t
    block: cython.Py_ssize_t
    a: cython.Py_ssize_t
    b: cython.Py_ssize_t
    j: cython.Py_ssize_t
    with cython.nogil:
        for start in range(0, samples.shape[0] - 3, 4):
            for a in range(size):
                for block in range(4):
                    out = cython.address(terms[a, block, 0])
                    tap = cython.address(samples[start + block, a, 0])
                    base = cython.address(samples[start + block, bases[a], 0])
                    factor = cython.address(factors[start + block, 0])
                    for j in range(BLOCK):
                        out[j] = (tap[j] - base[j]) * factor[j]
            for a in range(size):
                u = cython.address(terms[a, 0, 0])
                for b in range(a + 1):
                    v, out = cython.address(terms[b, 0, 0]), cython.address(partial[a, b, 0])
                    for j in range(BLOCK):
                        out[j] += (u[j] * v[j] + u[j + BLOCK] * v[j + BLOCK]) + (
                            u[j + 2 * BLOCK] * v[j + 2 * BLOCK]
                            + u[j + 3 * BLOCK] * v[j + 3 * BLOCK]
                        )
        for a in range(size):
            for b in range(a + 1):
                for j in range(BLOCK):
                    view[a, b] += partial[a, b, j]
                view[b, a] = view[a, b]
    return sums
