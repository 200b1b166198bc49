# mypy: ignore-errors
# ruff: noqa: F821  (this module's .pxd file defines those names)
"""Fits Wiener weights to samples of pixels. Sums have a fixed order, so files are repeatable.

Each source is fitted as differences from one *base* tap, so that weights do not depend on the
level of the pixels. The pixel itself is the last tap, and shares its base with its own plane.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabsf, rint, sqrt, sqrtf
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.tsvq_codec.codecs.lossless.layout import OwnFloats

Index = cython.typedef(cython.Py_ssize_t)

# Multiples of these fractions of 2**32 are evenly spread through a cube, however many are taken.
SPREAD = 3518319155, 2882110345, 2360945575
_RIDGE = cython.declare(cython.double, 1e-7)  # as a share of the mean variance
_LEAST_NOVELTY = cython.declare(cython.double, 2e-6)  # of a variance; less is rounding error


def sample(
    shape: tuple,
    hidden: cython.const[uint8_t][:, :, :] | None,
    numbers: cython.const[int64_t][::1],
    runs: Index,
) -> np.ndarray:
    """Those of `runs` places that are shown, cut down to whole batches.

    A place is an index into the planes' `numbers`, a row and the first column of a run.
    """
    places = np.empty((runs, 3), np.int64)
    view: int64_t[:, ::1] = places
    sides = cython.declare(uint64_t[3], [numbers.shape[0], shape[1], max(shape[2] + 1 - RUN, 1)])
    steps = cython.declare(uint32_t[3], SPREAD)
    kept: Index = 0
    run: uint32_t
    axis: Index
    for run in range(1, runs + 1):
        for axis in range(3):
            view[kept, axis] = (cython.cast(uint32_t, steps[axis] * run) * sides[axis]) >> 32
        kept += hidden is None or not hidden[numbers[view[kept, 0]], view[kept, 1], view[kept, 2]]
    return places[: kept - kept % (BATCH // RUN)]


def covariance(
    planes: cython.const[uint16_t][:, :, ::1],
    sources: cython.const[int64_t][:, ::1],
    places: cython.const[int64_t][:, ::1],
    taps: cython.const[int32_t][:, ::1],
    bases: cython.const[int32_t][::1],
    bound: Index,
) -> np.ndarray:
    """The lower half of the sums of products of (tap - its base), weighted by local scale.

    `sources` has the three planes that each place's first number stands for.
    """
    size: Index = taps.shape[0]
    sums = np.empty((size, size))
    view: cython.double[:, ::1] = sums
    scratch: cython.float[:, ::1] = np.empty((2 * size + 1, BATCH), np.float32)
    samples, terms = cython.address(scratch[0, 0]), cython.address(scratch[size, 0])
    factors = cython.address(scratch[2 * size, 0])
    partial: cython.float[:, ::1] = np.zeros((size * (size + 1) // 2, BLOCK), np.float32)
    weight_sum: cython.double = 0
    batch: Index
    run: Index
    a: Index
    b: Index
    j: Index
    with cython.nogil:
        for batch in range(places.shape[0] * RUN // BATCH):
            for run in range(BATCH // RUN):
                place = cython.address(places[batch * BATCH // RUN + run, 0])
                own = cython.address(sources[place[0], 0])
                _gather(samples + run * RUN, planes, own, place[1], place[2], taps)
                factor: cython.float = _importance(samples + run * RUN, size, 1 + bound)
                weight_sum += RUN * factor * factor
                for j in range(RUN):
                    factors[run * RUN + j] = factor
            for a in range(size):
                tap, base = samples + a * BATCH, samples + bases[a] * BATCH
                for j in range(BATCH):
                    terms[a * BATCH + j] = (tap[j] - base[j]) * factors[j]
            _add_products(cython.address(partial[0, 0]), terms, size)

        # Decoded neighbours carry uniform noise of their own. Without a bound: a slight ridge.
        noise: cython.double = (bound * (bound + 1) / 3.0 + 1e-3) * weight_sum
        for a in range(size):
            for b in range(a + 1):
                total: cython.double = 0
                for j in range(BLOCK):
                    total += partial[a * (a + 1) // 2 + b, j]
                view[a, b] = total + noise * ((a == b) + (bases[a] == bases[b]))
    return sums


@cython.cfunc
@cython.inline
@cython.nogil
def _gather(
    samples: cython.p_float,
    planes: cython.const[uint16_t][:, :, ::1],
    sources: cython.pointer[cython.const[int64_t]],
    row: Index,
    column: Index,
    taps: cython.const[int32_t][:, ::1],
) -> cython.void:
    """Each tap's pixels for one run."""
    rows: Index = planes.shape[1]
    columns: Index = planes.shape[2]
    index: Index
    j: Index
    for index in range(taps.shape[0]):
        out = samples + index * BATCH
        plane = cython.address(planes[sources[taps[index, 0]], 0, 0])
        y: Index = row + taps[index, 1]
        x: Index = column + taps[index, 2]
        if 0 <= y < rows and x >= 0 and max(x, column) + RUN <= columns:
            _convert(out, plane + y * columns + x)
            continue
        for j in range(RUN):
            x = min(column + j, columns - 1) + taps[index, 2]
            out[j] = _along_diagonal(plane, rows, columns, y, x)


@cython.cfunc
@cython.inline
@cython.nogil
def _convert(out: OwnFloats, run: cython.pointer[cython.const[uint16_t]]) -> cython.void:
    j: Index
    for j in range(RUN):
        out[j] = run[j]


@cython.cfunc
@cython.inline
@cython.nogil
def _along_diagonal(
    plane: cython.pointer[cython.const[uint16_t]], rows: Index, columns: Index, y: Index, x: Index
) -> uint16_t:
    """The pixel that the predictor takes for one outside the plane, if none is hidden."""
    diagonal: Index = min(max(2 * y + x, 0), columns + 2 * rows - 3)
    y = min(max(y, (diagonal - columns + 2) >> 1, 0), diagonal >> 1, rows - 1)
    return plane[y * columns + min(diagonal - 2 * y, columns - 1)]


@cython.cfunc
@cython.inline
@cython.nogil
def _importance(samples: cython.p_float, taps: Index, least: cython.float) -> cython.float:
    """A run's factor in the fit: the mean slope around it, to the power -3/4."""
    north, west, north_west = samples, samples + BATCH, samples + 2 * BATCH
    two_north, pixels = samples + 4 * BATCH, samples + (taps - 1) * BATCH
    slope: cython.float = 0
    j: Index
    for j in range(RUN):
        slope += fabsf(north[j] - north_west[j]) + fabsf(north[j] - two_north[j])
        slope += fabsf(pixels[j] - north[j]) + fabsf(pixels[j] - west[j])
    slope = slope / RUN + least
    return 1 / sqrtf(slope * sqrtf(slope))


@cython.cfunc
@cython.nogil
def _add_products(partial: OwnFloats, terms: OwnFloats, size: Index) -> cython.void:
    a: Index
    b: Index
    j: Index
    for a in range(size):
        u = terms + a * BATCH
        for b in range(a + 1):
            v = terms + b * BATCH
            for j in range(BLOCK):  # vectorised
                partial[j] += (u[j] * v[j] + u[j + BLOCK] * v[j + BLOCK]) + (
                    u[j + 2 * BLOCK] * v[j + 2 * BLOCK] + u[j + 3 * BLOCK] * v[j + 3 * BLOCK]
                )
            partial += BLOCK


def solve(
    sums: cython.double[:, ::1], bases: cython.const[int32_t][::1], one: Index, most: Index
) -> np.ndarray | None:
    """The taps' weights in units of 1 / `one`; None if one is larger than `most`.

    This overwrites the `covariance` by its Cholesky factor. Solving here, and not through NumPy,
    spares small images some twenty calls, and makes the bytes independent of the LAPACK in use.
    """
    count: Index = sums.shape[0] - 1
    a: Index
    b: Index
    k: Index
    trace: cython.double = 0
    free: Index = 0
    for a in range(count):
        if bases[a] != a:
            trace, free = trace + sums[a, a], free + 1
    for a in range(count):
        sums[a, a] += _RIDGE * trace / free + 1e-12
    for a in range(count + 1):
        for b in range(min(a + 1, count)):
            rest: cython.double = sums[a, b]
            for k in range(b):
                rest -= sums[a, k] * sums[b, k]
            if a > b:
                sums[a, b] = rest / sums[b, b]
            else:  # a base, or a tap that those before it explain, gets a weight of 0
                is_new: cython.bint = bases[a] != a and rest > _LEAST_NOVELTY * sums[a, a]
                sums[a, a] = sqrt(rest) if is_new else INFINITY

    weights = np.zeros(count, np.int64)
    view: int64_t[::1] = weights
    for a in range(count - 1, -1, -1):
        weight: cython.double = sums[count, a] / sums[a, a]
        if not -most < weight * one < most:
            return None
        # Each weight is rounded before the next is found, which then makes up for the rounding.
        rounded: int64_t = cython.cast(int64_t, rint(weight * one))
        for k in range(a):
            sums[count, k] -= rounded * sums[a, k] / one
        view[a] += rounded
        view[bases[a]] -= rounded
    view[bases[count]] += one
    for a in range(count):
        if not -most <= view[a] <= most:
            return None
    return weights
