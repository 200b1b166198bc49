# mypy: ignore-errors
"""Goes from blocks to pixels and back, to make references that are shifted or smaller."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int16_t, int32_t, uint8_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.arithmetic import clip
from cython.cimports.tsvq_codec.codecs.coefficients.layout import Eight, load, store

from tsvq_codec.codecs.coefficients.planes import ACROSS, DOWN, FINE

Index = cython.typedef(cython.Py_ssize_t)
Float = cython.typedef(cython.float)
Floats = cython.typedef(cython.pointer[cython.const[Float]])

NATURAL = cython.declare(uint8_t[64], (8 * DOWN + ACROSS).tolist())  # each place's, row by row


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _multiply(out: cython.pointer[Float], left: Floats, right: Floats, rows: Index) -> cython.void:
    """The first rows of the product of two matrices of 8 x 8."""
    y: Index
    k: Index
    for y in range(rows):
        total: Eight = load(right) * left[8 * y]
        for k in range(1, 8):
            total = total + load(right + 8 * k) * left[8 * y + k]
        store(out + 8 * y, total)


def to_pixels(
    blocks: cython.const[int16_t][:, :, ::1], steps: tuple, down: np.ndarray, across: np.ndarray
) -> np.ndarray:
    """`down` and `across` have each frequency's pixels: 8, or fewer for a smaller picture."""
    height: Index = down.shape[1]
    width: Index = across.shape[1]
    matrices = np.zeros((2, 8, 8), np.float32)
    matrices[0, :height], matrices[1, :, :width] = down.T, across
    bases: Float[:, :, ::1] = matrices
    scales: Float[::1] = np.array(steps, np.float32)
    result = np.empty((blocks.shape[0] * height, blocks.shape[1] * width + 8), np.int16)
    pixels: int16_t[:, ::1] = result
    block = cython.declare(Float[64])
    other = cython.declare(Float[64])
    rounded = cython.declare(int16_t[64])
    row: Index
    column: Index
    k: Index
    with cython.nogil:
        for row in range(blocks.shape[0]):
            for column in range(blocks.shape[1]):
                for k in range(64):
                    block[k] = blocks[row, column, k] * scales[k]
                for k in range(64):
                    other[NATURAL[k]] = block[k]
                _multiply(block, other, cython.address(bases[1, 0, 0]), 8)
                _multiply(other, cython.address(bases[0, 0, 0]), block, height)
                for k in range(64):
                    rounded[k] = cython.cast(int32_t, clip(4 * other[k], -16383, 16383))
                for k in range(height):
                    memcpy(
                        cython.address(pixels[row * height + k, column * width]),
                        rounded + 8 * k,
                        16,
                    )
    return result[:, : blocks.shape[1] * width]


def to_blocks(
    pixels: cython.const[int16_t][:, ::1],
    margin: Index,
    shifts: cython.const[int8_t][:, :, ::1],
    steps: tuple,
    basis: np.ndarray,
    out: int16_t[:, :, ::1],
) -> None:
    """Each 2 x 2 blocks have a shift down and across, of at most the pixels' `margin`."""
    assert pixels.shape[0] >= 8 * out.shape[0] + 2 * margin
    assert pixels.shape[1] >= 8 * out.shape[1] + 2 * margin
    bases: Float[:, :, ::1] = np.array([basis, basis.T])
    scales: Float[::1] = np.float32(FINE / 4) / np.array(steps, np.float32)
    block = cython.declare(Float[64])
    other = cython.declare(Float[64])
    row: Index
    column: Index
    y: Index
    k: Index
    with cython.nogil:
        for row in range(out.shape[0]):
            for column in range(out.shape[1]):
                top: Index = margin + 8 * row + shifts[row >> 1, column >> 1, 0]
                left: Index = margin + 8 * column + shifts[row >> 1, column >> 1, 1]
                for y in range(8):
                    for k in range(8):
                        block[8 * y + k] = pixels[top + y, left + k]
                _multiply(other, cython.address(bases[0, 0, 0]), block, 8)
                _multiply(block, other, cython.address(bases[1, 0, 0]), 8)
                for k in range(64):
                    other[k] = block[NATURAL[k]]
                for k in range(64):
                    out[row, column, k] = cython.cast(
                        int32_t, clip(other[k] * scales[k], -32767, 32767)
                    )
