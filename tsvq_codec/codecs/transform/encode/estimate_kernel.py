# mypy: ignore-errors
# distutils: extra_compile_args = --param=max-completely-peel-times=8
# (GCC vectorises a loop of 16 only if it has not unrolled it first.)
"""Samples the sizes of coefficients, from which rate and distortion are estimated.

A sample falls into two bins: by its own square, and by the mean square of the 2 x 2 bands that end
with its own. A block's mean falls into a third kind, by its difference from the one before.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.arithmetic import float_bits, rough_log2, round_up
from cython.cimports.tsvq_codec.codecs.transform.walk_kernel import guess_mean

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.float])

KINDS = 3
BINS = 128  # of each kind, half an octave of magnitude each; bin 64 starts at 1


@cython.cfunc
@cython.inline
@cython.nogil
def _bin(square: cython.float) -> int32_t:
    lowest: int32_t = 1  # bare numbers would make vector loops work in 64 bits
    highest: int32_t = 127
    number: int32_t = (float_bits(square) >> 23) - 63
    return min(max(number, lowest), highest)


def spread(coefficients: cython.float[:, :, ::1], blocks: Index, step: cython.float) -> int:
    """About the sum of log(1 + 6 x²) in steps: of two transforms, the better has less of it."""
    scale: cython.float = 6 / (step * step)
    one: cython.float = 1
    total: cython.longlong = 0
    plane: Index
    band: Index
    x: Index
    with cython.nogil:
        for plane in range(coefficients.shape[0]):
            for band in range(coefficients.shape[1]):
                values: Floats = cython.address(coefficients[plane, band, 0])
                for x in range(band == 0, blocks):
                    value: cython.float = values[x] if band else values[x] - values[x - 1]
                    total += float_bits(one + value * value * scale) - (127 << 23)
    return total


def best_predictors(
    coefficients: cython.float[:, :, ::1], scales: cython.float[::1], down: Index, across: Index
) -> np.ndarray:
    """For each plane, the predictor that leaves the least of its means, judged on some rows."""
    costs: cython.float[:, ::1] = np.zeros((coefficients.shape[0], 8), np.float32)
    rows: Index = min(down, 4 + 128 // across)
    plane: Index
    choice: Index
    row: Index
    x: Index
    with cython.nogil:
        for plane in range(coefficients.shape[0]):
            means: Floats = cython.address(coefficients[plane, 0, 0])
            for row in range(rows):
                y: Index = (2 * row + 1) * down // (2 * rows)
                for x in range(across):
                    for choice in range(8):
                        guess: cython.float = guess_mean(means, x, y, across, choice)
                        miss: cython.float = means[y * across + x] - guess
                        costs[plane, choice] += rough_log2(abs(miss) * scales[plane] + 1)
    return costs.base.argmin(axis=1).astype(np.int32)


def gather_vectors(
    coefficients: cython.float[:, :, ::1], starts: cython.const[Index][::1]
) -> np.ndarray:
    """The four blocks from each of `starts`, in every band of every plane."""
    shape = coefficients.shape[0], coefficients.shape[1], 4 * starts.shape[0]
    result = np.empty(shape, np.float32)
    out: cython.float[:, :, ::1] = result
    plane: Index
    band: Index
    index: Index
    with cython.nogil:
        for plane in range(out.shape[0]):
            for band in range(out.shape[1]):
                source: Floats = cython.address(coefficients[plane, band, 0])
                target: Floats = cython.address(out[plane, band, 0])
                for index in range(starts.shape[0]):
                    memcpy(target + 4 * index, source + starts[index], 16)
    return result


@cython.final
@cython.cclass
class Sampler:
    """Takes one run of 16 blocks in every `sparsity`, a different one from band to band."""

    _coefficients: cython.float[:, :, ::1]
    _size: Index
    _sparsity: Index

    def __init__(self, coefficients: np.ndarray, size: Index, sparsity: Index) -> None:
        self._coefficients, self._size, self._sparsity = coefficients, size, sparsity

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _first_run(self, plane: Index, u: Index, v: Index, start: Index) -> Index:
        run: Index = round_up(start, 16) // 16
        return run + ((plane + u + 3 * v + (u >> 2) - run) & (self._sparsity - 1))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _run(
        self,
        plane: Index,
        u: Index,
        v: Index,
        run: Index,
        square_scale: cython.float,
        bins: cython.pointer[int32_t],
    ) -> cython.void:
        own: Floats = cython.address(self._coefficients[plane, u * self._size + v, 16 * run])
        pitch: Index = self._coefficients.shape[2]
        # Use the opposite neighbour where the usual one would be the block's mean.
        rise: Index = (-pitch if u > 1 or (u > 0 and v > 1) else pitch) * self._size
        above: Floats = own + rise
        left: Floats = own - pitch if v > 1 or (v > 0 and u > 0) else own + pitch
        corner: Floats = left + rise
        quarter: cython.float = square_scale / 4
        x: Index
        for x in range(16):  # vectorised
            square: cython.float = own[x] * own[x]
            around: cython.float = above[x] * above[x] + left[x] * left[x] + corner[x] * corner[x]
            bins[x], bins[16 + x] = (
                _bin(square * square_scale),
                128 + _bin((square + around) * quarter),
            )

    def histograms(self, first_plane: Index, end_plane: Index, end: Index) -> np.ndarray:
        """Diagonals x kinds x bins of these planes, scaled up to all of the blocks before `end`."""
        result = np.zeros((2 * self._size - 1, KINDS * BINS), np.int32)
        counts: int32_t[:, ::1] = result
        bins = cython.declare(int32_t[32])
        weight: int32_t = self._sparsity
        plane: Index
        band: Index
        x: Index
        with cython.nogil:
            for plane in range(first_plane, end_plane):
                means: Floats = cython.address(self._coefficients[plane, 0, 0])
                for x in range(1, end):
                    change: cython.float = means[x] - means[x - 1]
                    counts[0, 256 + _bin(change * change)] += 1
                for band in range(1, self._size * self._size):
                    u: Index = band // self._size
                    v: Index = band % self._size
                    row: cython.pointer[int32_t] = cython.address(counts[u + v, 0])
                    run: Index = self._first_run(plane, u, v, 0)
                    while 16 * run < end:
                        self._run(plane, u, v, run, 1, bins)
                        for x in range(16):
                            row[bins[x]] += weight
                            row[bins[16 + x]] += weight
                        run += self._sparsity
        return result.reshape(-1, KINDS, BINS)

    def pass_bits(
        self,
        order: list,
        scale: cython.float,
        weights: cython.const[cython.float][::1],
        start: Index,
        end: Index,
    ) -> np.ndarray:
        """The bits of each pass of a stripe: at a step of 1 / `scale`, and at 1.41 times that."""
        planes: int32_t[::1] = np.array(order, np.int32)
        result = np.zeros((len(order), 2 * self._size - 2, 2), np.float32)
        sums: cython.float[:, :, ::1] = result
        bins = cython.declare(int32_t[32])
        index: Index
        band: Index
        x: Index
        with cython.nogil:
            for index in range(planes.shape[0]):
                for band in range(1, self._size * self._size):
                    u: Index = band // self._size
                    v: Index = band % self._size
                    run: Index = self._first_run(planes[index], u, v, start)
                    fine: cython.float = 0
                    coarse: cython.float = 0
                    while 16 * run < end:
                        self._run(planes[index], u, v, run, scale * scale, bins)
                        for x in range(16):
                            fine += weights[bins[x]] + weights[bins[16 + x]]
                            coarse += weights[bins[x] - 1] + weights[bins[16 + x] - 1]
                        run += self._sparsity
                    sums[index, u + v - 1, 0] += fine * self._sparsity
                    sums[index, u + v - 1, 1] += coarse * self._sparsity
        return result.reshape(-1, 2)
